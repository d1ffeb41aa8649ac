"""From a thread to its spec."""

import unicodedata

from repro_runner.records.base import MAX_ALTERNATIVES, Symptom
from repro_runner.records.claims import DisabledTest
from triagebot.errors import BadInput
from triagebot.report.blocks.document import Document, inline_blocks, read_file, read_markdown
from triagebot.report.blocks.markdown import plain
from triagebot.report.claims.cases import find_further, with_cases
from triagebot.report.claims.claim import Evidence, read_claim
from triagebot.report.claims.codeless import without_own_code
from triagebot.report.claims.disabled import disabled_test, disabled_test_scope
from triagebot.report.claims.scope import why_not_a_bug, why_not_mps
from triagebot.report.claims.symptom import SymptomReading, pasted_failure, read_symptom, reported_failure
from triagebot.report.claims.versions import read_versions
from triagebot.report.prose.cues import misses_an_error
from triagebot.report.prose.wording import STRAIGHT_QUOTES, sentences
from triagebot.report.repro.page import Page, Topic, read_page
from triagebot.report.repro.program import Program, choose_program
from triagebot.report.spec import ReportedCase, ReproSpec
from triagebot.report.thread import Thread, check_size

_MOST_FROM_A_DOCSTRING = 30  # sentences


def parse(thread: Thread, *, code_from: str | None = None, symptom: Symptom | None = None) -> ReproSpec:
    """Read a thread as a maintainer would.

    `code_from` is the URL of the comment, or the issue, whose code comes first. `symptom` is a maintainer's correction:
    the claim is read for it, and no other reading is offered.
    """
    check_size(thread)
    title = " ".join(unicodedata.normalize("NFC", plain(thread.title)).translate(STRAIGHT_QUOTES).split())
    body = read_markdown("the issue's body", thread.body, thread.author, thread.url)
    test = disabled_test(title, body.text)
    if test and code_from in (None, thread.url) and symptom in (None, "disabled_test"):
        return _disabled_spec(title, thread, test)
    if not any("torch" in block.text for block in body.blocks):
        body.blocks += inline_blocks("the title", [title[:1000]])

    files = [read_file(file) for file in thread.attachments]
    comments = _comments(thread)
    pages = {document: read_page(document) for document in [body, *files, *comments]}
    chosen = _chosen(code_from, body, comments, files)
    own = [body, *files, *(comment for comment in comments if comment.author == body.author)]
    not_mps = why_not_mps(title, thread.labels, [pages[document] for document in own + chosen])

    pasted = pasted_failure(pages[body])
    topic = Topic(title, not_mps is None, pasted.failure if pasted else None, body.sentences)
    program = choose_program([pages[document] for document in chosen or pages], topic)
    further = find_further(list(pages.values()), program, topic)
    body_page = pages[body]
    if program.chain and further.first.chain and program.chain.page is body_page:
        body_page = further.first.chain.page  # its share, without what is said of the other programs

    spec = _first_spec(title, thread, own, body_page, further.first, not_mps, symptom)
    spec = without_own_code(with_cases(spec, further), body.text)
    if symptom == "disabled_test" and not spec.test:
        raise BadInput("the report names no test of PyTorch's, so its symptom cannot be disabled_test")
    return spec


def _comments(thread: Thread) -> list[Document]:
    documents = []
    for number, comment in enumerate(thread.comments, 1):
        if comment.is_by_a_bot:
            continue
        name = plain(comment.url or f"comment {number}")
        label = plain(f"comment {number}, by {comment.author}") if comment.author else f"comment {number}"
        documents.append(read_markdown(name, comment.body, comment.author, comment.url, label))
    return documents


def _chosen(url: str | None, body: Document, comments: list[Document], files: list[Document]) -> list[Document]:
    """Return the body or comment at that URL, and the files that it links to."""
    if url is None:
        return []
    if url == body.url:
        return [body, *files]
    anchor = url.rpartition("#")[2].lower()
    for comment in comments:
        if comment.url and comment.url.rpartition("#")[2].lower() == anchor:
            return [comment, *(file for file in files if file.url and file.url in comment.text)]
    raise BadInput(f"this issue has no comment by a person at {' '.join(plain(url).split())[:200]}")


def _disabled_spec(title: str, thread: Thread, test: DisabledTest) -> ReproSpec:
    in_scope, reason = disabled_test_scope(test)
    sources = {"symptom": "the title", "test": "the title and the body", "in_scope": "the title and the body"}
    fields = {"in_scope": in_scope, "scope_reason": reason, "symptom": "disabled_test", "test": test}
    return ReproSpec.model_validate(fields | {"title": title, "url": thread.url, "sources": sources})


def _first_spec(
    title: str,
    thread: Thread,
    own: list[Document],
    body: Page,
    program: Program,
    not_mps: str | None,
    given: Symptom | None,
) -> ReproSpec:
    """Make the spec of the first program, with no further cases yet."""
    said = [title[:1000], *body.document.sentences]
    if program.chain and program.chain.page.document is not body.document:
        said += program.chain.page.document.sentences
    said += sentences(program.docstring)[:_MOST_FROM_A_DOCSTRING]
    misses_one = given in (None, "wrong_result") and (program.fails_on_the_cpu or misses_an_error(said))
    reported, version_places = read_versions(title, own)
    shown = reported_failure(title, body, program, misses_one, reported.torch)
    if given:
        reading = SymptomReading(given, "a maintainer", is_stated=True)
    else:
        reading = read_symptom(said, shown, program, misses_one)

    evidence = Evidence(said, program, shown, reported.torch, misses_one and not shown)
    findings = read_claim(evidence, reading.symptom)
    if given and given != "exception":
        findings.fields.pop("quotes", None)  # no run overrules a maintainer
    findings.note("symptom", reading.symptom, reading.place)
    if program.runnable:
        alternatives = [_read_as(other, evidence) for other in reading.alternatives[:MAX_ALTERNATIVES]]
        findings.note("alternatives", alternatives, "the title and the prose")

    is_a_file = program.chain is not None and program.chain.page.document.is_file
    shows_a_bug = (shown is not None and shown.is_pasted) or (program.runnable and (reading.is_stated or is_a_file))
    shows_a_bug |= shown is not None and reading.symptom == "unsupported_op" and bool(shown.failure.message)
    has_code = program.chain is not None
    reason = not_mps or why_not_a_bug(
        title, thread.labels, own[0], shows_a_bug=shows_a_bug, has_code=has_code, complains=reading.is_stated
    )
    return ReproSpec(
        title=title,
        url=thread.url,
        in_scope=reason is None,
        scope_reason=reason or "It reports a bug on MPS.",
        runnable=program.runnable,
        missing=program.missing,
        repairs=program.repairs,
        reported=reported,
        sources={"in_scope": "the title and the body", **findings.sources, **version_places},
        **findings.fields,
    )


def _read_as(symptom: Symptom, evidence: Evidence) -> ReportedCase:
    label = f"the same program, read as {symptom}"
    fields = read_claim(evidence, symptom).of_a_case()
    fields.pop("quotes", None)  # the first reading looks them up
    return ReportedCase(label=label, symptom=symptom, **fields)
