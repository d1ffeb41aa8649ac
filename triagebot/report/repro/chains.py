"""The programs that a document's blocks could make. Each block stands alone, or carries on from earlier ones."""

from dataclasses import dataclass
from functools import cached_property

from triagebot.report.python.source import Source
from triagebot.report.repairs.device import can_define
from triagebot.report.repairs.imports import is_importable
from triagebot.report.repro.page import Page, Step, Topic, is_idle

_MOST_BORROWED = 20  # blocks; it keeps a report of thousands of them linear


@dataclass(eq=False)
class Chain:
    page: Page
    steps: list[Step]
    resolves: bool
    is_only_set_up: bool = False
    """The bug is in a later block, which carries on from this one but needs names that nothing defines."""

    @cached_property
    def sources(self) -> list[Source]:
        return [step.snippet.source for step in self.steps if step.snippet.source]

    @property
    def uses_mps(self) -> bool:
        return any(step.uses_mps for step in self.steps)

    @property
    def imports_torch(self) -> bool:
        return any("torch" in step.modules for step in self.steps)

    @property
    def is_control(self) -> bool:
        active = [step for step in self.steps if not step.only_declares] or self.steps
        return all(step.is_control for step in active)

    @property
    def is_blamed(self) -> bool:
        return any(step.tone == "fails" or step.remarks_a_failure for step in self.steps)

    @property
    def does_work(self) -> bool:
        """Whether it computes something. Asking whether MPS is available does not, nor does reading a counter."""
        names = [name for source in self.sources for name, call in source.calls if not is_idle(call)]
        if not self.imports_torch:
            names = [name for name in names if not name.startswith(("torch.mps.", "torch.cuda.", "gc."))]
        return bool(names) or any(step.snippet.broken for step in self.steps)

    def holds(self, statement: str) -> bool:
        return any(statement in step.snippet.block.text for step in self.steps)


class _Session:
    """Blocks that share their names, as a notebook's cells do."""

    def __init__(self) -> None:
        self.steps: dict[Step, list[Step]] = {}
        """Each with the steps whose names it uses."""
        self.providers: dict[str, Step] = {}
        self.only_declares = True
        self._used: set[str] = set()
        self._lines: set[str] = set()
        self._calls = 0
        self._continued = False

    def add(self, step: Step) -> None:
        source = step.source
        if step in self.steps:
            return
        self.steps[step] = self.providers_of(step)
        self.providers.update(dict.fromkeys(step.defines, step))
        self.only_declares &= step.only_declares
        self._used |= source.loaded
        self._lines |= step.lines
        self._calls += sum(not is_idle(call) for _, call in source.calls)
        self._continued = False

    def providers_of(self, step: Step) -> list[Step]:
        return list(dict.fromkeys(self.providers[name] for name in step.uses if name in self.providers))

    def is_quoted_by(self, step: Step) -> bool:
        """Say whether the step only repeats earlier lines. One that now fails because of the block between does not."""
        if not self.steps or not step.lines <= self._lines:
            return False
        return not (step.failure and next(reversed(self.steps)).only_changes_state)

    def note_fragment(self, step: Step) -> None:
        shared = [name for name in step.needs if name in self.providers]
        is_slight = self._calls <= 1  # such as printing one tensor to see that the device works
        has_an_unused_name = not self._used.issuperset(shared)
        if shared and not step.is_control and (is_slight or has_an_unused_name):
            self._continued = True

    def chain(self, page: Page, topic: Topic) -> Chain:
        """Join the steps up to the first failure, without the controls that nothing else needs."""
        steps = _first_claim(list(self.steps), topic)
        wanted = {step for step in steps if not step.is_control or (step.only_declares and step is steps[0])}
        if steps[-1].failure:
            wanted |= {step for step in steps if step.only_changes_state}
        if all(step.only_declares for step in wanted):
            wanted = set(steps)
        for step in reversed(steps):
            if step in wanted:
                wanted.update(self.steps[step])
        kept = [step for step in steps if step in wanted]
        is_only_set_up = self._continued and not steps[-1].failure
        return Chain(page, kept, resolves=True, is_only_set_up=is_only_set_up)


def _first_claim(steps: list[Step], topic: Topic) -> list[Step]:
    """Cut the steps after the first that fails, or before one that is given as a second failure."""
    is_on_mps, claim = False, None
    for index, step in enumerate(steps):
        if claim and step.shows_something and _is_a_second_claim(step, claim, topic):
            return steps[:index]
        if step.failure:
            return steps[: index + 1]
        is_on_mps |= step.uses_mps
        if step.shows_something and not step.is_control and (is_on_mps or not step.beside_mps):
            claim = step
    return steps


def _is_a_second_claim(step: Step, claim: Step, topic: Topic) -> bool:
    """Say whether the step is said to fail too, or is independent of the claim and listed or titled beside it."""
    if step.fails_too:
        return True
    if step.only_declares or claim.defines.intersection(step.uses):
        return False
    is_listed = step.snippet.block.is_numbered and claim.snippet.block.is_numbered
    is_listed &= step.has_output == claim.has_output  # the steps of a recipe have only one result
    titled, titled_before = topic.words & step.operations, topic.words & claim.operations
    return is_listed or bool(titled - titled_before and titled_before - titled)


class _Grouping:
    def __init__(self, page: Page, steps: list[Step]) -> None:
        self._page, self._steps = page, steps
        self._sessions: list[_Session] = []
        self._fragments: list[Chain] = []
        self._owners: dict[str, _Session] = {}
        self._wanted = {name for step in steps for name in step.uses}
        self._defined = {name for step in steps for name in step.defines}
        self._files = {step.snippet.module: step for step in steps if step.snippet.module}
        settings = [Step(each, []) for each in page.snippets if each.source and not each.is_code]
        declarations = [step for step in reversed(steps) if step.only_declares and self._may_resolve(step)]
        self._spare = {name: step for step in settings + declarations for name in step.defines}
        """Definitions that may be taken from anywhere, even from further down."""

    def chains(self, topic: Topic) -> list[Chain]:
        for step in self._steps:
            self._place(step)
        return [*(session.chain(self._page, topic) for session in self._sessions), *self._fragments]

    def _place(self, step: Step) -> None:
        session = self._session_for(step)
        if session.is_quoted_by(step):
            return
        lacking = [name for name in step.needs if name not in session.providers]
        is_resolved = all(name in self._spare or can_define(name) for name in lacking)
        if step.snippet.broken or not (is_resolved or (step.only_declares and self._may_resolve(step))):
            self._fragments.append(Chain(self._page, [*session.providers_of(step)[:_MOST_BORROWED], step], False))
            session.note_fragment(step)
            return
        if not session.steps:
            self._sessions.append(session)
        wanted = [name for name in step.uses if name not in session.providers and not is_importable(name)]
        borrowed = [self._spare[name] for name in wanted if name in self._spare]
        borrowed += [self._files[name] for name in sorted(step.modules) if name in self._files]
        others = [each for each in dict.fromkeys(borrowed) if each is not step]
        for each in [*others[:_MOST_BORROWED], step]:
            session.add(each)
        self._owners.update(dict.fromkeys(step.defines, session))

    def _may_resolve(self, step: Step) -> bool:
        """Say whether some block defines each name that the step needs. A function may use a later block's."""
        return not step.snippet.broken and all(name in self._defined or can_define(name) for name in step.needs)

    def _session_for(self, step: Step) -> _Session:
        stands_alone = "torch" in step.modules
        needs = [name for name in step.uses if name in self._owners and not (stands_alone and can_define(name))]
        if needs:
            return self._owners[needs[0]]
        if not self._sessions or stands_alone:
            return _Session()
        last = self._sessions[-1]
        adds_names = not any(name in last.providers for name in step.defines) and step.defines & self._wanted
        return last if last.only_declares or adds_names else _Session()


def chains(page: Page, topic: Topic) -> list[Chain]:
    steps = [step for step in page.steps if not step.snippet.block.inline]
    inline = [step for step in page.steps if step.snippet.block.inline and not step.needs and not step.snippet.broken]
    return [*_Grouping(page, steps).chains(topic), *(Chain(page, [step], True) for step in inline)]
