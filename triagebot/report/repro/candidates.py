"""Which code in a thread, besides the chosen program, claims a failure.

Code that is missed can lead to a false "fixed", and a control that is taken only costs a run. So code that can run is
taken unless its writer says otherwise. In a comment, only a plain statement that it passes does that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from triagebot.report.patterns import phrase
from triagebot.report.prose.cues import GOES_THROUGH
from triagebot.report.prose.wording import (
    ASIDE,
    MPS,
    OTHER_FRAMEWORK,
    clauses,
    names_another_device,
    states_a_pass,
    tone,
)
from triagebot.report.repairs.device import can_define
from triagebot.report.repro.chains import Chain, chains
from triagebot.report.repro.page import Page, Step, Topic, is_idle
from triagebot.report.repro.variants import FirstProgram, borrowed_set_up, is_loose, loose_steps, patched, substituted

_MOST_LENDERS = 20  # blocks; it keeps a report of thousands of them linear
_DISOWNS = phrase(
    rf"{ASIDE}|(?:not|n't|unable to) (?:\w+ )?repro|\byou (?:can|could)\b", "I can't reproduce it", "I can reproduce it"
)


@dataclass(frozen=True, eq=False)
class Candidate:
    page: Page
    steps: list[Step]
    position: int
    """Of its last step among the page's steps. Code that is none of them comes after them all."""
    is_whole: bool
    is_doubtful: bool = False
    """It may well be a workaround, a request or an illustration, so it gives way to the others."""

    def chain(self, page: Page, first: Chain) -> Chain:
        """Join the steps into a chain.

        A fragment carries on from the blocks above it, or else from the chosen program.
        """
        variant = patched(self.steps[0], first.steps) or substituted(self.steps[0], first.steps)
        if variant and len(self.steps) == 1:
            return Chain(page, [variant], resolves=True)
        if self.is_whole or self.steps[0].snippet.source is None:
            return Chain(page, self.steps, resolves=True)
        above = self.page.steps[max(0, self.position - _MOST_LENDERS) : self.position]
        controls = [step for step in above if step.is_control]
        others = [step for step in above if not step.is_control]
        chosen = [step for step in first.steps[-_MOST_LENDERS:] if step not in above]
        set_up = borrowed_set_up(self.steps[0], [*chosen, *controls, *others])
        return Chain(page, [*set_up, *self.steps], resolves=True)


def find_candidates(pages: list[Page], first: Chain, topic: Topic) -> list[Candidate]:
    """List the code that may claim a failure, in the thread's order and without copies. The body is the first page."""
    base = FirstProgram(first.steps)
    found: dict[tuple[str, ...], Candidate] = {}
    chosen = _fingerprints(first.steps)
    known_lines = {line for step in first.steps for line in step.lines}
    titled_elsewhere = topic.words - {name for step in first.steps for name in step.operations}
    for page in pages:
        is_a_comment = page is not pages[0] and not page.document.is_file
        for candidate in sorted(_on_page(page, first, base, topic), key=lambda each: each.position):
            code, last = _fingerprints(candidate.steps), candidate.steps[-1]
            lines = {line for step in candidate.steps for line in step.lines}
            is_a_copy = code == chosen or (code in found and not found[code].is_doubtful)
            is_an_excerpt = not candidate.is_whole and lines <= known_lines
            if is_a_copy or is_an_excerpt or _is_for_another_device(candidate, base, topic):
                continue
            if topic.is_done_right_in(last):
                continue
            is_titled = bool(last.operations & titled_elsewhere) and last.shows_something and not last.is_control
            is_blamed = any(_is_blamed(step, topic) for step in candidate.steps) or (is_titled and page is first.page)
            if _is_a_mention(candidate, base, is_a_comment):
                continue
            is_a_request = page.document.author != pages[0].document.author and _only_asks(last)
            if (is_blamed or _is_offered(candidate, first)) and not is_a_request:
                found[code] = candidate
                known_lines |= lines
            elif _is_worth_a_run(candidate, first, base, is_a_comment):
                found.setdefault(code, replace(candidate, is_doubtful=True))
    return list(found.values())


def _fingerprints(steps: list[Step]) -> tuple[str, ...]:
    snippets = [step.snippet for step in steps]
    return tuple(each.source.fingerprint if each.source else each.block.text for each in snippets)


def _on_page(page: Page, first: Chain, base: FirstProgram, topic: Topic) -> Iterator[Candidate]:
    """Yield each program that resolves, and then each piece of code that none of them holds."""
    for step in loose_steps(page, base):
        yield Candidate(page, [step], len(page.steps), is_whole=False)
    chosen = set(first.steps)
    if chosen.issuperset(page.steps):
        return
    positions = {step: position for position, step in enumerate(page.steps)}
    placed = chosen | {step for step in page.steps if is_loose(step, base)}
    for chain in chains(page, topic):
        if chain.resolves and chain.does_work and not chain.is_only_set_up and chain.steps[-1] not in placed:
            placed.update(chain.steps)
            yield Candidate(page, chain.steps, positions.get(chain.steps[-1], 0), is_whole=True)
    for step, position in positions.items():
        if step not in placed and Chain(page, [step], resolves=False).does_work:
            yield Candidate(page, [step], position, is_whole=False)


def _is_blamed(step: Step, topic: Topic) -> bool:
    """Say whether the output after the code, or the words beside it, say that it fails."""
    block = step.snippet.block
    if step.failure or step.fails_too or (step.remarks_a_failure and not step.is_control):
        return True
    if step.shows_something and block.is_numbered and not step.is_control:
        return True
    if topic.misses_an_error and GOES_THROUGH.search(f"{block.lead}\n{block.trail}"):
        return True
    ending = clauses(block.lead)[-1].strip()
    is_turned = ending.startswith("not ") or (tone(ending) == "fails" and not names_another_device(ending))
    return is_turned or (step.tone == "fails" and not _DISOWNS.search(block.lead))


def _only_asks(step: Step) -> bool:
    """Say whether the code follows a question, such as "does this run for you?", and shows no result."""
    is_a_question = step.snippet.block.lead.endswith("?") and step.tone != "fails"
    return is_a_question and not step.has_output and not step.fails_too


def _is_for_another_device(candidate: Candidate, base: FirstProgram, topic: Topic) -> bool:
    """Say whether the code is a comparison: for another framework, or without MPS beside code that has it."""
    step = candidate.steps[-1]
    modules = {module for each in candidate.steps for module in each.modules}
    if any(map(OTHER_FRAMEWORK.match, modules)) and "torch" not in modules and not step.uses_mps:
        return True
    lead = step.snippet.block.lead
    if not topic.is_mps or MPS.search(lead) or any(each.uses_mps for each in candidate.steps):
        return False
    stands_alone = candidate.is_whole and not base.is_changed_by(step)
    return names_another_device(lead) or (stands_alone and step.beside_mps and not step.fails_too)


def _only_tries_the_device(chain: Chain) -> bool:
    """Say whether the code only tests that the device works, as by printing `is_available()` and one tensor."""
    calls = [call for source in chain.sources for _, call in source.calls if not is_idle(call)]
    return len(calls) <= 1 and any("isavailable" in source.identifiers for source in chain.sources)


def _is_offered(candidate: Candidate, first: Chain) -> bool:
    """Say whether unblamed code is one more repro: a whole program, or a fragment that prints an MPS tensor."""
    step = candidate.steps[-1]
    if step.snippet.block.inline or _is_disowned(candidate):
        return False
    if not candidate.is_whole:
        return any("mps:0" in each.printed for each in [step.snippet, *step.outputs])
    return _is_a_program_for_the_device(candidate, first)


def _is_worth_a_run(candidate: Candidate, first: Chain, base: FirstProgram, is_a_comment: bool) -> bool:
    """Say whether code that nothing blames can run, alone or with the first program's help."""
    step = candidate.steps[-1]
    if not is_a_comment:
        # What follows the set-up there, unblamed, is most often a workaround that is not called one.
        return base.is_changed_by(step) and not _is_disowned(candidate)
    if _is_said_to_pass(step):
        return False
    is_a_program = candidate.is_whole and _is_a_program_for_the_device(candidate, first)
    is_a_fragment_for_mps = not candidate.is_whole and step.uses_mps
    return is_a_program or is_a_fragment_for_mps or base.is_changed_by(step) or base.sets_up(step)


def _is_a_mention(candidate: Candidate, base: FirstProgram, is_a_comment: bool) -> bool:
    """Say whether inline code only names a call. In the body it does, unless it is said to fail."""
    step = candidate.steps[-1]
    if not step.snippet.block.inline or candidate.position < len(candidate.page.steps):
        return False
    can_run = base.is_changed_by(step) or base.sets_up(step)
    if is_a_comment:
        return not can_run and not (step.fails_too and step.tone == "fails")
    return not can_run or not (step.fails_too or step.tone == "fails")


def _is_said_to_pass(step: Step) -> bool:
    """Say whether the words that lead into the code, or look back at it, say that it passes."""
    block = step.snippet.block
    leads_in = block.inline or not block.lead.endswith((".", "!"))
    is_stated = (leads_in and states_a_pass(block.lead)) or states_a_pass(block.trail)
    return is_stated and not any(tone(sentence) == "fails" for sentence in block.after)


def _is_disowned(candidate: Candidate) -> bool:
    block = candidate.steps[-1].snippet.block
    is_control = Chain(candidate.page, candidate.steps, candidate.is_whole).is_control
    return is_control or any(map(_DISOWNS.search, [block.lead, *block.before, *block.after[:1]]))


def _is_a_program_for_the_device(candidate: Candidate, first: Chain) -> bool:
    chain = Chain(candidate.page, candidate.steps, candidate.is_whole)
    leaves_the_device_open = any(map(can_define, candidate.steps[-1].needs))
    is_on_the_device = chain.uses_mps or leaves_the_device_open or (chain.imports_torch and not first.uses_mps)
    return is_on_the_device and not _only_tries_the_device(chain)
