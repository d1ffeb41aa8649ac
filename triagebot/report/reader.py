"""From a thread to its spec."""

import re
from dataclasses import dataclass
from typing import Any

from repro_runner.contract import Symptom
from triagebot.errors import BadInput
from triagebot.report import expectations, needs, quantities
from triagebot.report.disabled import disabled_test
from triagebot.report.document import Document, read_markdown
from triagebot.report.drafts import Page, read_page
from triagebot.report.failure import OUT_OF_MEMORY, Failure, failure_in_output, failure_in_prose, signal_in
from triagebot.report.fences import plain
from triagebot.report.limits import check_size
from triagebot.report.notebook import read_file
from triagebot.report.program import Program, Topic, choose_program
from triagebot.report.scope import disabled_test_scope, is_about_mps, report_scope
from triagebot.report.spec import ReproSpec
from triagebot.report.subjects import read_subjects, words
from triagebot.report.symptom import read_symptom, symptom_of, warns_of_system_hang
from triagebot.report.thread import Comment, Thread
from triagebot.report.versions import read_versions
from triagebot.report.wording import clause_around

_BODY = "the issue's body"


def parse(thread: Thread, *, code_from: str | None = None) -> ReproSpec:
    """What a maintainer would read. `code_from` is the URL of a comment whose code must be taken."""
    check_size(thread)
    title = " ".join(plain(thread.title).split())
    body = read_markdown(_BODY, thread.body, thread.author, thread.url)
    comments = [_read_comment(n, comment) for n, comment in enumerate(thread.comments, 1) if not _is_bot(comment)]
    files = [read_file(file) for file in thread.attachments]
    chosen = _chosen(code_from, comments, files) if code_from else None
    if not chosen and (test := disabled_test(title, body.text)):
        in_scope, reason = disabled_test_scope(test)
        sources = {"symptom": "the title", "in_scope": "the title and the Platforms line", "test": "the title"}
        return ReproSpec(
            title=title,
            url=thread.url,
            in_scope=in_scope,
            scope_reason=reason,
            symptom="disabled_test",
            test=test,
            sources=sources,
        )
    own = [body, *files, *(each for each in comments if each.author == body.author)]
    pages = {document: read_page(document) for document in [body, *files, *comments]}
    is_mps = is_about_mps(title, thread.labels, [*own, *(chosen or [])])
    first = _failure_on(pages[body])
    topic = Topic(title, is_mps, words(title), first.failure.statement if first else None)
    program = choose_program([pages[each] for each in chosen or pages], topic)
    return _Reading(thread, topic, own, pages[body], program).spec()


def _is_bot(comment: Comment) -> bool:
    return (comment.author or "").endswith("[bot]")


def _read_comment(number: int, comment: Comment) -> Document:
    return read_markdown(plain(comment.url or f"comment {number}"), comment.body, comment.author, comment.url)


def _chosen(url: str, comments: list[Document], files: list[Document]) -> list[Document]:
    """The comment, and the files that it links to."""
    anchor = url.rpartition("#")[2].lower()
    for comment in comments:
        if comment.url and comment.url.rpartition("#")[2].lower() == anchor:
            return [comment, *(file for file in files if file.url and file.url in comment.text)]
    raise BadInput(f"this issue has no comment by a person at {' '.join(plain(url).split())[:200]}")


@dataclass(frozen=True)
class _Shown:
    failure: Failure
    place: str
    is_pasted: bool = True


def _failure_on(page: Page) -> _Shown | None:
    """Not one that follows a workaround, or that an older release gave."""
    aside = {each for step in page.steps if step.snippet.tone == "works" for each in (step.snippet, *step.outputs)}
    for snippet in sorted(page.snippets, key=lambda each: each in aside or each.tone == "works"):
        if not snippet.block.inline and (failure := failure_in_output(snippet.printed)):
            return _Shown(failure, snippet.block.place, snippet not in aside and snippet.tone != "works")
    return None


@dataclass
class _Reading:
    thread: Thread
    topic: Topic
    own: list[Document]
    """What the reporter wrote: the body, the files, and their comments."""
    body: Page
    program: Program

    def __post_init__(self) -> None:
        self.fields: dict[str, Any] = {}
        self.sources: dict[str, str] = {}
        self.page = self.program.draft.page if self.program.draft else self.body
        documents = dict.fromkeys([self.body.document, self.page.document])
        self.sentences = [sentence for document in documents for sentence in document.sentences]
        self.prose = "\n".join(document.prose for document in documents)

    def spec(self) -> ReproSpec:
        title, shown = self.topic.title, self._shown()
        failure, is_pasted = (shown.failure, shown.is_pasted) if shown else (None, False)
        symptom, place = read_symptom(title, self.sentences, failure, is_pasted, self.program.source) or (None, "")
        self._note("symptom", symptom, place)
        shows_a_bug = is_pasted or (self.program.runnable and place != "the code" and symptom is not None)
        in_scope, reason = report_scope(
            title, self.thread.labels, [*self.own, self.page.document], shows_a_bug, symptom is not None
        )
        self._read_program(symptom)
        self._read_failure(shown, symptom)
        self._read_claim(symptom, failure)
        reported, places = read_versions(title, self.own)
        sources = {"in_scope": "the title and the body", **self.sources, **places}
        return ReproSpec(
            title=title,
            url=self.thread.url,
            in_scope=in_scope,
            scope_reason=reason,
            reported=reported,
            sources=sources,
            **self.fields,
        )

    def _note(self, field: str, value: object, place: str) -> None:
        if value:
            self.fields[field], self.sources[field] = value, place

    def _shown(self) -> _Shown | None:
        steps = self.program.draft.steps if self.program.draft else []
        after_code = (
            _Shown(step.failure, f"the output of {step.snippet.block.place}") for step in steps if step.failure
        )
        pasted = next(after_code, None) or _failure_on(self.body) or _failure_on(self.page)
        return pasted or self._quoted()

    def _quoted(self) -> _Shown | None:
        remarks = re.findall(r"#(.*)", self.program.source.text) if self.program.source else []
        texts = [
            (self.topic.title, "the title"),
            *((each, "a sentence") for each in self.sentences[:300]),
            *((each[:1000], "a comment in the code") for each in remarks[:300]),
        ]
        quoted = [
            _Shown(failure, place, False)
            for text, place in texts
            if (failure := failure_in_prose(text)) and not _is_hypothetical(text, failure)
        ]
        return max(quoted, key=lambda each: bool(each.failure.message), default=None)

    def _read_program(self, symptom: Symptom | None) -> None:
        program, invocation = self.program, self.program.invocation
        missing = program.missing or (
            [] if symptom else ["what goes wrong: the error, or the output and what was expected"]
        )
        self.fields |= {"runnable": program.runnable and not missing, "missing": missing, "repairs": program.repairs}
        if program.draft and program.source:
            places = "; ".join(step.snippet.block.place for step in program.draft.steps[:20])
            self._note("code", program.source.text.strip("\n") + "\n", places)
            self._note("packages", needs.packages(program.source), "the code")
            self._note("obstacle", program.obstacle, "the code")
        self._note("arguments", invocation.arguments, invocation.sources.get("arguments", ""))
        self._note("environment", invocation.environment, invocation.sources.get("environment", ""))

    def _read_failure(self, shown: _Shown | None, symptom: Symptom | None) -> None:
        if shown and symptom_of(shown.failure) == symptom and symptom != "hang":
            failure = shown.failure
            self._note("error_type", failure.error_type, shown.place)
            self._note("error_message", failure.message, shown.place)
            self._note("signal", failure.signal, shown.place)
        if shown and symptom_of(shown.failure) == symptom:
            self._note("failing_statement", shown.failure.statement, shown.place)
        said = "\n".join([self.topic.title, *self.sentences[:300]])
        if symptom == "crash" and "signal" not in self.fields:
            self._note("signal", signal_in(said), "a sentence")
        if symptom == "unsupported_op" and "error_type" not in self.fields:
            self._note("error_type", "NotImplementedError", "the wording of the error")

    def _read_claim(self, symptom: Symptom | None, failure: Failure | None) -> None:
        title, draft = self.topic.title, self.program.draft
        said, words_place = [title, *self.sentences[:300]], "the title and the prose"
        self._note("subjects", read_subjects(title, self.sentences, self.program.source), words_place)
        self._note("wants_error", expectations.wants_error(title, self.prose, self.sentences), words_place)
        self._note("warns_of_system_hang", warns_of_system_hang(said), words_place)
        if draft:
            pasted = expectations.pasted_output(
                draft, self.program.invocation.output, symptom == "slow", self.topic.is_mps
            )
            self._note("output", *(pasted or (None, "")))
            self._note("expected", expectations.expected_values(draft, self.topic.is_mps), draft.page.document.name)
        if symptom == "slow":
            self._note("slowdown", quantities.slowdown(said), words_place)
        if symptom == "leak":
            self._read_growth(said, failure)

    def _read_growth(self, said: list[str], failure: Failure | None) -> None:
        ran_out = (failure is not None and failure.is_out_of_memory) or any(map(OUT_OF_MEMORY.search, said))
        self._note("out_of_memory", ran_out, "the error" if failure else "the title and the prose")
        counter = quantities.counter(said, self.fields.get("code", ""), self.fields.get("error_message", ""))
        self._note("counter", counter, "the error, the prose and the code")
        self._note("bytes_per_iteration", quantities.stated_rate(said), "a sentence")
        if "bytes_per_iteration" not in self.fields:
            self._note(
                "bytes_per_iteration", quantities.printed_rate(self.fields.get("output", "")), "the pasted output"
            )


def _is_hypothetical(text: str, failure: Failure) -> bool:
    """ "It should raise ValueError", "the CPU raises IndexError" and "2.7 raised RuntimeError" are not the bug."""
    before = text.partition(failure.error_type or "\0")[0] if failure.error_type else ""
    clause = clause_around(text, failure.error_type or "\0")
    elsewhere = re.search(r"(?i)\b(?:cpu|cuda)\b", clause) and not re.search(r"(?i)mps", text)
    return bool(
        re.search(r"(?i)\b(?:should|expect\w*|used to|raised|would|instead of|if that|catch\w*|except)\b", before)
        or elsewhere
    )
