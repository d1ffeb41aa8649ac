"""The further programs in a thread that claim a failure, each with a claim of its own."""

from dataclasses import dataclass, field, replace

from repro_runner.records.base import MAX_FURTHER_CASES, Symptom
from triagebot.report.claims.claim import Evidence, read_claim
from triagebot.report.claims.passages import share_out
from triagebot.report.claims.shown import Shown, reported_failure
from triagebot.report.claims.symptom import ENDS_THE_PROGRAM, read_symptom
from triagebot.report.prose.cues import named_in
from triagebot.report.prose.refusals import misses_an_error
from triagebot.report.prose.subjects import is_called, read_subjects, words
from triagebot.report.repro.candidates import Candidate, find_candidates
from triagebot.report.repro.drafts import Draft
from triagebot.report.repro.page import Page
from triagebot.report.repro.program import Program, repaired
from triagebot.report.repro.topic import Topic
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
    """`pages` are the whole thread in its order, the body first."""
    if first.draft is None:
        return FurtherPrograms(first)
    reporter, age = pages[0].document.author, {page: number for number, page in enumerate(pages)}
    candidates = find_candidates(pages, first.draft, topic)
    candidates.sort(key=lambda each: (each.is_doubtful, not _is_by(reporter, each.page), -age[each.page]))
    whole = [each for each in candidates if each.is_whole][:_MOST_READ]
    fragments = [each for each in candidates if not each.is_whole][:_MOST_READ]
    preferred = [each for each in candidates if each in whole or each in fragments]
    own_page, narrowed = _narrow_pages(preferred, first.draft)
    further = FurtherPrograms(first, unread=len(candidates) - len(preferred), pages=pages)
    seen = {_identity(first)}
    for candidate, page in zip(preferred, narrowed, strict=True):
        program = repaired(candidate.draft(page, first.draft), topic)
        if _is_a_program(candidate, program) and (program.source is None or _identity(program) not in seen):
            further.programs.append((candidate, program))
            seen.add(_identity(program))
    if any(candidate.page is first.draft.page for candidate, _ in further.programs):
        further.first = replace(first, draft=replace(first.draft, page=own_page))
    return further


def with_cases(spec: ReproSpec, further: FurtherPrograms) -> ReproSpec:
    """`spec` is the first program's, on which a case falls back where nothing is said of it."""
    if not further.programs:
        return spec
    runnable = [candidate for candidate, program in further.programs if program.runnable]
    cases, omitted = [], []
    in_order = sorted(further.programs, key=lambda each: (further.pages.index(each[0].page), each[0].position))
    for candidate, program in in_order:
        label = _label(candidate, program, spec)
        if candidate in runnable[:MAX_FURTHER_CASES]:
            page = program.draft.page if program.draft else candidate.page
            cases.append(_read_case(label, page, program, spec))
        else:
            omitted.append(OmittedCase(label=label, reason=_why_not_run(program)[:_LONGEST_REASON]))
    update = {"cases": cases, "omitted_cases": _bounded(omitted, further.unread)}
    sources = {name: "the other code in the thread" for name, value in update.items() if value}
    return spec.model_copy(update=update | {"sources": spec.sources | sources})


def _is_by(reporter: str | None, page: Page) -> bool:
    return page.document.is_file or page.document.author == reporter


def _narrow_pages(candidates: list[Candidate], first: Draft) -> tuple[Page, list[Page]]:
    """The first program's share of its page, and each candidate's share of its own."""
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
    """A fragment that has no sign of a run is a quotation, such as the line in torch that someone suspects."""
    if program.runnable or candidate.is_whole:
        return True
    own = candidate.steps[-1]
    shows_a_run = own.uses_mps or "torch" in own.modules or own.failure is not None or own.fails_too
    return shows_a_run and not candidate.is_doubtful


def _label(candidate: Candidate, program: Program, first: ReproSpec) -> str:
    """Such as "snippet 2 in the issue's body (cumprod)"."""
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
        inherited |= first.model_dump(include={"wants_error", "out_of_memory", "counter"})
        if shown is None:
            inherited |= _failure_of(first, program)
    fields = inherited | own | {"subjects": list(dict.fromkeys(subjects)), "repairs": program.repairs}
    url = None if page.document.url == first.url else page.document.url
    return ReportedCase.model_validate(fields | {"label": label, "url": url, "symptom": symptom})


def _symptom_of(said: list[str], shown: Shown | None, program: Program, first: ReproSpec) -> Symptom:
    """The report's, unless the case shows or names another. "It fails too" names none."""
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
    can_be_judged = program.draft is not None and (program.draft.uses_mps or program.draft.is_blamed)
    return "wrong_result" if ran_to_its_end and (can_be_judged or program.steps[-1].fails_too) else first.symptom


def _failure_of(first: ReproSpec, program: Program) -> dict[str, object]:
    """The report's error, as far as this program could give it."""
    if first.symptom == "wrong_result" and "assert" not in program.code.text:
        return {}
    failure: dict[str, object] = {"error_type": first.error_type, "signal": first.signal}
    in_message = words(first.error_message or "")
    named = [name for name in first.subjects if name.replace("_", "") in in_message]
    if all(is_called(name, program.code) for name in named):
        failure["error_message"] = first.error_message
    return failure
