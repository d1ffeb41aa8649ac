"""Sentences that know which of their words are ours, so that each medium can make the others safe."""

import re
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, LiteralString

from markupsafe import Markup, escape

from repro_runner.terminal import printable
from triagebot.answer import inert, units

NAMED_IN_A_LIST = 3
LONGEST_PROSE = 400

_UNITS: dict[str, Callable[[float], str]] = {
    "size": units.size,
    "duration": units.duration,
    "figure": units.figure,
    "factor": units.factor,
}
_ADDRESS = re.compile(r"https://[\w./?=&%+:-]+", re.ASCII)
_HASH = re.compile(r"[0-9a-f]{7,40}")


@dataclass(frozen=True)
class Span:
    kind: Literal["ours", "quoted", "link"]
    words: str
    url: str = ""

    def plain(self) -> str:
        if self.kind == "link":
            return f"{self.words}: {self.url}" if self.words else self.url
        return printable(self.words) if self.kind == "quoted" else self.words

    def markdown(self) -> str:
        if self.kind == "link":
            return f"[{self.words}]({self.url})" if self.words else self.url
        return inert.code(self.words) if self.kind == "quoted" else self.words

    def html(self) -> Markup:
        if self.kind == "link":
            return Markup('<a href="{}">{}</a>').format(self.url, self.words or self.url)
        return Markup("<code>{}</code>").format(self.words) if self.kind == "quoted" else escape(self.words)


class Text:
    """A sentence, or a part of one, written as for `str.format`: `Text("{op} keeps {rate:size}.", op=op, rate=rate)`.

    The template is ours, and has to be a literal. Backticks in it mark code. What fills it is treated by its type:

    - A string is anybody's, and is quoted. With `:prose`, its ordinary words stay as they are.
    - A number takes Python's formats, or `:size`, `:duration`, `:figure` or `:factor`.
    - A Text stays as it is.

    `str()` gives it for the terminal and JSON, `markdown()` for a comment, and Jinja's autoescaping gives HTML.
    """

    def __init__(self, template: LiteralString = "", /, *values: "Value", **named: "Value") -> None:
        spans: list[Span] = []
        unnamed = iter(values)
        for words, field, form, _ in string.Formatter().parse(template):
            for position, piece in enumerate(words.split("`")):
                if piece:
                    spans.append(Span("quoted" if position % 2 else "ours", piece))
            if field is not None:
                spans += _spans_of(named[field] if field else next(unnamed), form or "")
        self.spans = tuple(spans)

    def __str__(self) -> str:
        return "".join(span.plain() for span in self.spans)

    def markdown(self) -> str:
        return "".join(span.markdown() for span in self.spans)

    def __html__(self) -> Markup:
        return Markup().join(span.html() for span in self.spans)

    def __add__(self, other: "Text") -> "Text":
        return _of([*self.spans, *other.spans])

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Text) and self.spans == other.spans

    def __hash__(self) -> int:
        return hash(self.spans)

    def __repr__(self) -> str:
        return f"<Text {self.markdown()!r}>"


Value = Text | str | float


def _of(spans: Iterable[Span]) -> Text:
    text = Text()
    text.spans = tuple(spans)
    return text


def _spans_of(value: Value, form: str) -> Sequence[Span]:
    if isinstance(value, Text):
        return value.spans
    if isinstance(value, int | float):
        return [Span("ours", _UNITS[form](value) if form in _UNITS else format(value, form))]
    if form == "prose":
        return prose(value).spans
    return [Span("quoted", format(value, form))]


def quoted(words: str) -> Text:
    return Text("{}", words)


def vouched_for(words: str) -> Text:
    """Take a string for our own words, unchecked. It is only for a sentence that this process wrote and stored."""
    return _of([Span("ours", words)])


def link(url: str, label: Text | None = None) -> Text:
    """Link to an address that we made. One with any character that could end the link is quoted instead."""
    if not _ADDRESS.fullmatch(url):
        return quoted(url)
    if label and any(span.kind != "ours" for span in label.spans):
        raise ValueError("A link's label has to be in our own words.")
    return _of([Span("link", str(label or ""), url)])


def commit(sha: str) -> Text:
    """Write a commit's hash bare, so that GitHub links it. Anything else is quoted."""
    return _of([Span("ours", sha)]) if _HASH.fullmatch(sha) else quoted(sha)


def joined(parts: Iterable[Value], separator: LiteralString = ", ") -> Text:
    spans: list[Span] = []
    for part in parts:
        if spans:
            spans.append(Span("ours", separator))
        spans += _spans_of(part, "")
    return _of(spans)


def listed(parts: Sequence[Value], conjunction: LiteralString = "and") -> Text:
    """Join the parts as in "a, b and c"."""
    if len(parts) < 2:
        return joined(parts)
    return Text("{} {:prose} {}", joined(parts[:-1]), conjunction, parts[-1])


def first_few(parts: Sequence[Value]) -> Text:
    """Name the first three parts, and count the rest."""
    named, rest = joined(parts[:NAMED_IN_A_LIST]), len(parts) - NAMED_IN_A_LIST
    return Text("{} and {} more", named, rest) if rest > 0 else named


def counted(count: int, noun: LiteralString) -> Text:
    return Text("{} {:prose}", count, noun if count == 1 else f"{noun}s")


_WORD = r"[A-Za-z][A-Za-z0-9]*(['-][A-Za-z]+)*"
_NUMBER = r"-?[0-9]+([.,][0-9]+)*(e[-+]?[0-9]+)?%?"
_ORDINARY = re.compile(rf"\(?({_WORD}|{_NUMBER})'?\)?[,.;]?")
_LINKED_AS_A_COMMIT = re.compile(r"\b[0-9a-f]{7,}\b", re.I)
_DECIMALS = re.compile(r"\.[0-9]+")
_LIST_MARKER = re.compile(r"[0-9]+[.)]")
_MARKED_AS_CODE = re.compile(r"`([^`]+)`")
_AROUND_CODE = re.compile(r"(?:(?P<open>\()(?=[^()]*\)[,.;]?$))?(?P<code>.+?)(?P<close>(?(open)\))[,.;]?)")


def prose(sentence: str) -> Text:
    """Keep a string's ordinary words and numbers as they are, and quote all else in it.

    This is for the reasons that a spec or a Result stores as plain strings, and which may cite anybody. What follows a
    colon is quoted whole, since that is where they cite code or output. So is what they put between backticks.
    """
    line = " ".join(sentence.split())
    if len(line) > LONGEST_PROSE:
        line = line[: LONGEST_PROSE - 1] + "…"
    own_words, colon, cited = line.partition(": ")
    if not colon or own_words.count("`") % 2:
        return _word_by_word(line)
    full_stop = Text(".") if cited.endswith(".") else Text()
    return Text("{}: {}{}", _word_by_word(own_words), _unmarked(cited.removesuffix(".")), full_stop)


def _word_by_word(line: str) -> Text:
    words = []
    for position, phrase in enumerate(_phrases(line)):
        would_start_a_list = position == 0 and _LIST_MARKER.match(phrase) and not _DECIMALS.search(phrase)
        if _is_ordinary(phrase) and not would_start_a_list:
            words.append(_of([Span("ours", phrase)]))
            continue
        parts = _AROUND_CODE.fullmatch(phrase)
        assert parts, "every phrase has a character"
        opening, closing = Span("ours", parts["open"] or ""), Span("ours", parts["close"])
        words.append(_of([opening, Span("quoted", _unmarked(parts["code"])), closing]))
    return joined(words, " ")


def _unmarked(code: str) -> str:
    marked = _MARKED_AS_CODE.fullmatch(code)
    return marked[1] if marked else code


def _is_ordinary(word: str) -> bool:
    return bool(_ORDINARY.fullmatch(word)) and not _LINKED_AS_A_COMMIT.search(_DECIMALS.sub("", word))


def _phrases(line: str) -> Iterator[str]:
    """Split the line into words. Code that holds spaces, such as `x[0, 1]`, stays in one piece."""
    code: list[str] = []
    for word in line.split():
        if not code and _is_ordinary(word):
            yield word
            continue
        code.append(word)
        if _is_closed(" ".join(code)):
            yield " ".join(code)
            code = []
    if code:
        yield " ".join(code)


def _is_closed(code: str) -> bool:
    opened = sum(code.count(bracket) for bracket in "([{")
    closed = sum(code.count(bracket) for bracket in ")]}")
    return opened <= closed and code.count("`") % 2 == 0
