"""The further programs in a thread that claim a failure. Each has a claim of its own, from its share of the text."""

from dataclasses import dataclass, field, replace

from repro_runner.records.base import MAX_FURTHER_CASES, Symptom
from triagebot.report.blocks.document import Block
from triagebot.report.claims.claim import Evidence, read_claim
from triagebot.report.claims.quotes import as_many_as_fit
from triagebot.report.claims.symptom import ENDS_THE_PROGRAM, Shown, read_symptom, reported_failure
from triagebot.report.prose.cues import misses_an_error, named_in
from triagebot.report.prose.wording import is_called, read_subjects, words
from triagebot.report.repro.candidates import Candidate, find_candidates
from triagebot.report.repro.chains import Chain
from triagebot.report.repro.page import Page, Step, Topic
from triagebot.report.repro.program import Program, repaired
from triagebot.report.spec import OmittedCase, ReportedCase, ReproSpec

_MOST_READ = 8  # of whole programs, and again of fragments: repairing is the costly step
_MOST_OMITTED = 5
_LONGEST_LABEL, _LONGEST_REASON = 100, 200
_OVER_THE_CAP = f"at most {MAX_FURTHER_CASES} further programs are run"


@dataclass
class FurtherPrograms:
    first: Program
    """The chosen program, on a page that no longer holds the others."""
    programs: list[tuple[Candidate, Program]] = field(default_factory=list)
    """Those that claim a failure come first, then the reporter's, and of equals the newest."""
    unread: int = 0
    pages: list[Page] = field(default_factory=list)


def find_further(pages: list[Page], first: Program, topic: Topic) -> FurtherPrograms:
    """Find and repair the thread's other programs that claim a failure. `pages` are in order, the body first."""
    if first.chain is None:
        return FurtherPrograms(first)
    reporter, age = pages[0].document.author, {page: number for number, page in enumerate(pages)}
    candidates = find_candidates(pages, first.chain, topic)
    candidates.sort(key=lambda each: (each.is_doubtful, not _is_by(reporter, each.page), -age[each.page]))
    whole = [each for each in candidates if each.is_whole][:_MOST_READ]
    fragments = [each for each in candidates if not each.is_whole][:_MOST_READ]
    preferred = [each for each in candidates if each in whole or each in fragments]
    own_page, narrowed = _narrow_pages(preferred, first.chain)
    further = FurtherPrograms(first, unread=len(candidates) - len(preferred), pages=pages)
    seen = {_identity(first)}
    for candidate, page in zip(preferred, narrowed, strict=True):
        program = repaired(candidate.chain(page, first.chain), topic)
        if _is_a_program(candidate, program) and (program.source is None or _identity(program) not in seen):
            further.programs.append((candidate, program))
            seen.add(_identity(program))
    if any(candidate.page is first.chain.page for candidate, _ in further.programs):
        further.first = replace(first, chain=replace(first.chain, page=own_page))
    return further


def with_cases(spec: ReproSpec, further: FurtherPrograms) -> ReproSpec:
    """Add the further programs to the first one's spec. A case inherits from it what is not said of the case."""
    if not further.programs:
        return spec
    runnable = [candidate for candidate, program in further.programs if program.runnable]
    cases, omitted = [], []
    in_order = sorted(further.programs, key=lambda each: (further.pages.index(each[0].page), each[0].position))
    for candidate, program in in_order:
        label = _label(candidate, program, spec)
        if candidate in runnable[:MAX_FURTHER_CASES]:
            page = program.chain.page if program.chain else candidate.page
            case = _read_case(label, page, program, spec)
            cases.append(case.model_copy(update={"is_doubtful": candidate.is_doubtful}))
        else:
            omitted.append(OmittedCase(label=label, reason=_why_not_run(program)[:_LONGEST_REASON]))
    update = {"cases": cases, "omitted_cases": _bounded(omitted, further.unread)}
    sources = {name: "the other code in the thread" for name, value in update.items() if value}
    return spec.model_copy(update=update | {"sources": spec.sources | sources})


def _is_by(reporter: str | None, page: Page) -> bool:
    return page.document.is_file or page.document.author == reporter


def _narrow_pages(candidates: list[Candidate], first: Chain) -> tuple[Page, list[Page]]:
    """Return the first program's share of its page, and each candidate's share of its own."""
    position = first.page.steps.index(first.steps[-1]) if first.steps[-1] in first.page.steps else 0
    chosen = Candidate(first.page, first.steps, position, is_whole=True)
    shares: dict[Candidate, Page] = {}
    for page in {candidate.page for candidate in [chosen, *candidates]}:
        here = sorted((each for each in [chosen, *candidates] if each.page is page), key=lambda each: each.position)
        main = here.index(chosen) if page is first.page else 0
        shares.update(zip(here, share_out(page, [each.steps for each in here], main), strict=True))
    return shares[chosen], [shares[candidate] for candidate in candidates]


def _identity(program: Program) -> object:
    return program.code.fingerprint, tuple(program.invocation.arguments), tuple(program.invocation.environment.items())


def _is_a_program(candidate: Candidate, program: Program) -> bool:
    """Say whether the code is meant to run. A fragment with no sign of a run is a quotation, as from torch's source."""
    if program.runnable or candidate.is_whole:
        return True
    own = candidate.steps[-1]
    shows_a_run = own.uses_mps or "torch" in own.modules or own.failure is not None or own.fails_too
    return shows_a_run and not candidate.is_doubtful


def _label(candidate: Candidate, program: Program, first: ReproSpec) -> str:
    """Name the program for a reader, as in "snippet 2 in the issue's body (cumprod)"."""
    page = candidate.page
    label = f"the code in {page.document.label}"
    if len(page.steps) > 1 and candidate.position < len(page.steps):
        label = f"snippet {candidate.position + 1} in {page.document.label}"
    named = read_subjects([first.title, *candidate.steps[-1].snippet.block.before], program.code)
    telling = [name for name in named if is_called(name, program.code) and name not in first.code.lower()]
    if telling:
        label += f" ({telling[0]})"
    return " ".join(label.split())[:_LONGEST_LABEL]


def _why_not_run(program: Program) -> str:
    if program.missing:
        return f"it lacks {'; '.join(program.missing)}"
    if program.obstacle:
        return "it downloads a model or data, and runs have no network"
    return _OVER_THE_CAP


def _bounded(omitted: list[OmittedCase], unread: int) -> list[OmittedCase]:
    if len(omitted) <= _MOST_OMITTED and not unread:
        return omitted
    named = omitted[: _MOST_OMITTED - 1]
    rest = len(omitted) - len(named) + unread
    label = "1 more program" if rest == 1 else f"{rest:,} more programs"
    return [*named, OmittedCase(label=label, reason="the thread has more programs than are run or listed")]


def _read_case(label: str, page: Page, program: Program, first: ReproSpec) -> ReportedCase:
    said = page.document.sentences
    misses_one = program.fails_on_the_cpu or misses_an_error([first.title[:1000], *said])
    shown = reported_failure("", page, program, misses_one)
    symptom = _symptom_of(said, shown, program, first)
    evidence = Evidence([*said, "", first.title[:1000]], program, shown, first.reported.torch, misses_one and not shown)
    own = read_claim(evidence, symptom).of_a_case()
    subjects = [name for name in [*own.get("subjects", []), *first.subjects] if is_called(name, program.code)]
    inherited = {"environment": first.environment, "warns_of_system_hang": first.warns_of_system_hang}
    if symptom == first.symptom:
        inherited |= first.model_dump(
            include={"wants_error", "wants_result", "blames_input", "out_of_memory", "counter"}
        )
        if shown is None:
            inherited |= _failure_of(first, program)
    fields = inherited | own | {"subjects": list(dict.fromkeys(subjects)), "repairs": program.repairs}
    if shown is None and symptom == first.symptom and "output" not in own and not first.output:
        # Only a run can tell which program the report's words are about.
        fields["quotes"] = as_many_as_fit([*own.get("quotes", []), *first.quotes])
    url = None if page.document.url == first.url else page.document.url
    return ReportedCase.model_validate(fields | {"label": label, "url": url, "symptom": symptom})


def _symptom_of(said: list[str], shown: Shown | None, program: Program, first: ReproSpec) -> Symptom:
    """Choose a case's symptom. It is the report's, unless the case shows or names another."""
    if program.fails_on_the_cpu and shown is None:
        return "wrong_result"
    own = read_symptom(["", *said], shown, program).symptom or "wrong_result"
    if shown is not None or first.symptom is None:
        return own
    if own != "exception" and any(own in named_in(sentence) for sentence in said):
        return own
    outputs = program.steps[-1].outputs
    ran_to_its_end = first.symptom in ENDS_THE_PROGRAM and any("tensor(" in each.printed for each in outputs)
    # On the CPU, values that nobody calls wrong cannot be judged, so such a program is only held to running through.
    can_be_judged = program.chain is not None and (program.chain.uses_mps or program.chain.is_blamed)
    return "wrong_result" if ran_to_its_end and (can_be_judged or program.steps[-1].fails_too) else first.symptom


def _failure_of(first: ReproSpec, program: Program) -> dict[str, object]:
    """Return those fields of the report's error that this program could give too."""
    if first.symptom == "wrong_result" and "assert" not in program.code.text:
        return {}
    failure: dict[str, object] = {"error_type": first.error_type, "signal": first.signal}
    in_message = words(first.error_message or "")
    named = [name for name in first.subjects if name.replace("_", "") in in_message]
    if all(is_called(name, program.code) for name in named):
        failure["error_message"] = first.error_message
    return failure


def share_out(page: Page, programs: list[list[Step]], main: int) -> list[Page]:
    """Give each program the page as if it held no other. `programs` are in the order of the page.

    A program gets its blocks, their outputs, and the sentences beside them. The program at index `main` also gets all
    that stands beside none.
    """
    if len(programs) == 1:
        return [page]
    blocks = [_blocks_of(steps) for steps in programs]
    beside_one = set().union(*blocks)
    blocks[main] |= {block for block in page.document.blocks if block not in beside_one}
    sentences = _sentences_of_each(page, programs, blocks, main)
    return [_narrowed(page, own, said) for own, said in zip(blocks, sentences, strict=True)]


def _blocks_of(steps: list[Step]) -> set[Block]:
    return {snippet.block for step in steps for snippet in [step.snippet, *step.outputs]}


def _sentences_of_each(page: Page, programs: list[list[Step]], blocks: list[set[Block]], main: int) -> list[list[str]]:
    beside = [{sentence for block in own for sentence in [*block.before, *block.after]} for own in blocks]
    names = [{name for step in steps for name in step.operations} for steps in programs]
    shares: list[list[str]] = [[] for _ in programs]
    for sentence in page.document.sentences:
        owners = _named_in(sentence, names) or [index for index, said in enumerate(beside) if sentence in said]
        for index in owners or [main]:
            shares[index].append(sentence)
    return shares


def _named_in(sentence: str, names: list[set[str]]) -> list[int]:
    """List the programs that call something which the sentence names, and which not all of them call."""
    telling = words(sentence) - set.intersection(*names)
    return [index for index, own in enumerate(names) if telling & own]


def _narrowed(page: Page, blocks: set[Block], sentences: list[str]) -> Page:
    own_blocks = [block for block in page.document.blocks if block in blocks]
    document = replace(page.document, blocks=own_blocks, prose="\n".join(sentences))
    return Page(document, [snippet for snippet in page.snippets if snippet.block in blocks], page.steps)
