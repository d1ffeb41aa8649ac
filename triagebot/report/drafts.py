"""The programs that a document's blocks could make: each stands alone, or carries on from earlier ones."""

import ast
from dataclasses import dataclass
from functools import cached_property

from triagebot.report.document import Document
from triagebot.report.failure import Failure, failure_in_output
from triagebot.report.repairs.device import is_device_name, uses_mps
from triagebot.report.repairs.imports import is_importable
from triagebot.report.snippet import Snippet, read_snippet
from triagebot.report.source import Source, dotted

_IDLE_CALLS = {
    "print",
    "displayhook",
    "device",
    "is_available",
    "is_built",
    "manual_seed",
    "set_default_device",
    "platform",
    "version",
    "mac_ver",
}


@dataclass(eq=False)
class Step:
    """A block of code, and the blocks of output that follow it."""

    snippet: Snippet
    outputs: list[Snippet]

    @cached_property
    def failure(self) -> Failure | None:
        texts = (each.printed for each in [self.snippet, *self.outputs] if each is self.snippet or each.tone != "works")
        return next(filter(None, map(failure_in_output, texts)), None)

    @cached_property
    def is_control(self) -> bool:
        return self.snippet.tone == "works" and not self.failure

    @cached_property
    def needs(self) -> list[str]:
        source = self.snippet.source
        return [name for name in source.undefined if not is_importable(name)] if source else []

    @property
    def defines(self) -> set[str]:
        return self.snippet.source.defined if self.snippet.source else set()


@dataclass(eq=False)
class Page:
    """A document with its blocks read."""

    document: Document
    snippets: list[Snippet]
    steps: list[Step]


@dataclass(eq=False)
class Draft:
    page: Page
    steps: list[Step]
    resolves: bool
    continued_by: Step | None = None
    """A later block that uses this one's names and does not resolve, where this one never uses them itself."""

    @cached_property
    def sources(self) -> list[Source]:
        return [step.snippet.source for step in self.steps if step.snippet.source]

    @cached_property
    def text(self) -> str:
        return "\n".join(step.snippet.block.text for step in self.steps)

    @cached_property
    def uses_mps(self) -> bool:
        return any(map(uses_mps, self.sources))

    @cached_property
    def imports_torch(self) -> bool:
        return any("torch" in source.modules for source in self.sources)

    @cached_property
    def does_work(self) -> bool:
        """Asking whether MPS is available is no repro, and nor is a stray line that reads a counter."""
        names = [name for source in self.sources for name, call in source.calls if not is_idle(call)]
        if not self.imports_torch:
            names = [name for name in names if not name.startswith(("torch.mps.", "torch.cuda.", "gc.", "os."))]
        return bool(names) or not self.sources


def read_page(document: Document) -> Page:
    snippets = [
        read_snippet(block) for block in document.blocks if not block.is_environment or "import torch" in block.text
    ]
    steps: list[Step] = []
    for snippet in snippets:
        if snippet.is_code:
            steps.append(Step(snippet, []))
        elif steps and not snippet.block.inline:
            steps[-1].outputs.append(snippet)
    return Page(document, snippets, steps)


def drafts(page: Page) -> list[Draft]:
    steps = [step for step in page.steps if not step.snippet.block.inline]
    inline = [
        Draft(page, [step], True)
        for step in page.steps
        if step.snippet.block.inline and not step.needs and not step.snippet.broken
    ]
    return [*_sessions(page, steps), *inline]


def _sessions(page: Page, steps: list[Step]) -> list[Draft]:
    sessions: list[_Session] = []
    strays, owners = [], dict[str, _Session]()
    constants = {
        name: Step(each, [])
        for each in page.snippets
        if each.source and not each.is_code
        for name in each.source.defined
    }
    spare = {
        **constants,
        **{name: step for step in reversed(steps) if not step.needs and _only_declares(step) for name in step.defines},
    }
    modules = {step.snippet.module: step for step in steps if step.snippet.module}
    for step in steps:
        session = _session_for(step, sessions, owners)
        wanted = [name for name in step.needs if name not in session.providers]
        borrowed = [spare[name] for name in wanted if name in spare] + _imported_steps(step, modules)
        if step.snippet.broken or any(
            name not in spare and not is_device_name(name) and name not in ("mps", "cpu") for name in wanted
        ):
            strays.append(Draft(page, [*session.kept_for(step), step], resolves=False))
            session.note_stray(step)
            continue
        if not session.steps:
            sessions.append(session)
        for each in [*borrowed, step]:
            session.add(each)
        owners.update(dict.fromkeys(step.defines, session))
    return [*(Draft(page, session.kept(), True, session.continued_by) for session in sessions), *strays]


class _Session:
    """Blocks that share their names, as a notebook's cells do."""

    def __init__(self) -> None:
        self.steps: dict[Step, list[Step]] = {}
        self.providers: dict[str, Step] = {}
        self.continued_by: Step | None = None
        self.used: set[str] = set()
        self.is_set_up = True
        """So far it holds only imports, definitions and settings."""

    def add(self, step: Step) -> None:
        if step not in self.steps:
            self.steps[step] = [self.providers[name] for name in step.needs if name in self.providers]
            self.providers.update(dict.fromkeys(step.defines, step))
            self.is_set_up &= _only_declares(step)
            self.used |= step.snippet.source.loaded if step.snippet.source else set()
            self.continued_by = None

    def note_stray(self, step: Step) -> None:
        if not step.is_control and any(name in self.providers and name not in self.used for name in step.needs):
            self.continued_by = step

    def kept_for(self, step: Step) -> list[Step]:
        return list(dict.fromkeys(self.providers[name] for name in step.needs if name in self.providers))

    def kept(self) -> list[Step]:
        """Up to the first failure, without the controls that nothing else needs."""
        steps = list(self.steps)
        steps = steps[: next((n + 1 for n, step in enumerate(steps) if step.failure), len(steps))]
        wanted = {step for step in steps if not step.is_control}
        if all(map(_only_declares, wanted)):
            return steps
        for step in reversed(steps):
            if step in wanted:
                wanted.update(self.steps[step])
        return [step for step in steps if step in wanted]


def _session_for(step: Step, sessions: list[_Session], owners: dict[str, _Session]) -> _Session:
    source = step.snippet.source
    stands_alone = source is not None and "torch" in source.modules
    shared = [owners[name] for name in step.needs if name in owners and not (stands_alone and is_device_name(name))]
    if shared:
        return next((each for each in shared if all(name in each.providers for name in step.needs)), shared[0])
    if (
        sessions
        and not stands_alone
        and (
            sessions[-1].is_set_up
            or (_only_declares(step) and not step.is_control and step.defines.isdisjoint(sessions[-1].providers))
        )
    ):
        return sessions[-1]
    return _Session()


def _imported_steps(step: Step, modules: dict[str, Step]) -> list[Step]:
    imported = sorted(step.snippet.source.modules) if step.snippet.source else []
    return [modules[name] for name in imported if name in modules and modules[name] is not step]


def _only_declares(step: Step) -> bool:
    body = step.snippet.source.tree.body if step.snippet.source else []
    rest = (node for node in body if not isinstance(node, ast.FunctionDef | ast.ClassDef))
    calls = (each for node in rest for each in ast.walk(node) if isinstance(each, ast.Call))
    return all(map(is_idle, calls))


def is_idle(call: ast.Call) -> bool:
    return dotted(call.func).rpartition(".")[2] in _IDLE_CALLS
