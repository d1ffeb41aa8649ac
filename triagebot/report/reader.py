"""From a thread to its spec."""

import unicodedata

from repro_runner.contract import DisabledTest
from triagebot.errors import BadInput
from triagebot.report.blocks.document import Document, read_markdown
from triagebot.report.blocks.fences import plain
from triagebot.report.blocks.notebook import read_file
from triagebot.report.claims.cases import find_further, with_cases
from triagebot.report.claims.claim import Evidence, Findings, read_claim, read_program
from triagebot.report.claims.disabled import disabled_test, disabled_test_scope
from triagebot.report.claims.scope import Grounds, why_not_a_bug, why_not_mps
from triagebot.report.claims.shown import pasted_failure, reported_failure
from triagebot.report.claims.symptom import read_symptom
from triagebot.report.claims.versions import read_versions
from triagebot.report.limits import check_size
from triagebot.report.prose.refusals import misses_an_error
from triagebot.report.prose.wording import sentences
from triagebot.report.repro.choice import choose_program
from triagebot.report.repro.page import Page, read_page
from triagebot.report.repro.program import Program
from triagebot.report.repro.topic import Topic
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread

_MOST_FROM_A_DOCSTRING = 30  # sentences


def parse(thread: Thread, *, code_from: str | None = None) -> ReproSpec:
    """What a maintainer would read. `code_from` is the URL of the comment, or the issue, whose code comes first."""
    check_size(thread)
    title = " ".join(unicodedata.normalize("NFC", plain(thread.title)).split())
    body = read_markdown("the issue's body", thread.body, thread.author, thread.url)
    if code_from in (None, thread.url) and (test := disabled_test(title, body.text)):
        return _disabled_spec(title, thread, test)
    files, comments = [read_file(file) for file in thread.attachments], _comments(thread)
    pages = {document: read_page(document) for document in [body, *files, *comments]}
    chosen: list[Document] = []
    if code_from is not None:
        chosen = [body, *files] if code_from == thread.url else _chosen(code_from, comments, files)
    own = [body, *files, *(each for each in comments if each.author == body.author)]
    not_mps = why_not_mps(title, thread.labels, [pages[each] for each in own + chosen])
    pasted = pasted_failure(pages[body])
    topic = Topic(title, not_mps is None, pasted.failure if pasted else None, body.sentences)
    program = choose_program([pages[each] for each in chosen or pages], topic)
    further = find_further(list(pages.values()), program, topic)
    first, body_page = further.first, pages[body]
    if program.draft and first.draft and program.draft.page is body_page:
        body_page = first.draft.page
    return with_cases(_spec(title, thread, own, body_page, first, not_mps), further)


def _comments(thread: Thread) -> list[Document]:
    documents = []
    for number, comment in enumerate(thread.comments, 1):
        if comment.is_by_a_bot:
            continue
        name = plain(comment.url or f"comment {number}")
        label = plain(f"comment {number}, by {comment.author}") if comment.author else f"comment {number}"
        documents.append(read_markdown(name, comment.body, comment.author, comment.url, label))
    return documents


def _chosen(url: str, comments: list[Document], files: list[Document]) -> list[Document]:
    """The comment, and the files that it links to."""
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


def _spec(
    title: str, thread: Thread, own: list[Document], body: Page, program: Program, not_mps: str | None
) -> ReproSpec:
    documents = dict.fromkeys([body.document, (program.draft.page if program.draft else body).document])
    said = [title[:1000], *(sentence for document in documents for sentence in document.sentences)]
    said += sentences(program.docstring)[:_MOST_FROM_A_DOCSTRING]
    misses_one = program.fails_on_the_cpu or misses_an_error(said)
    shown, (reported, places) = reported_failure(title, body, program, misses_one), read_versions(title, own)
    reading, findings = read_symptom(said, shown, program, misses_one), Findings()
    findings.note("symptom", reading.symptom, reading.place)
    read_program(program, findings)
    read_claim(Evidence(said, program, shown, reported.torch), reading.symptom, findings)
    shows_a_bug = (shown is not None and shown.is_pasted) or (program.runnable and reading.is_stated)
    grounds = Grounds(shows_a_bug, has_code=program.draft is not None, complains=reading.is_stated)
    reason = not_mps or why_not_a_bug(title, thread.labels, own[0], grounds)
    return ReproSpec(
        title=title,
        url=thread.url,
        in_scope=reason is None,
        scope_reason=reason or "It reports a bug on MPS.",
        runnable=program.runnable,
        missing=program.missing,
        repairs=program.repairs,
        reported=reported,
        sources={"in_scope": "the title and the body", **findings.sources, **places},
        **findings.fields,
    )
