"""Sentences that may hold a stranger's words: ordinary words stay prose, and everything else is quoted."""

import re
from collections.abc import Callable, Iterator

Quote = Callable[[str], str]
"""Makes a stranger's text safe where it is going: a code span in a comment, printable text on a terminal."""

LONGEST_SENTENCE = 400

CLOSING_LINK = re.compile(r"(?P<label>[A-Z][a-z ]+): (?P<url>https://[\w./?=&%+:-]+)$", re.ASCII)
"""How one of our notes ends if it has a link. A stranger's address is always quoted, so it never ends a note."""

_WORD = r"[A-Za-z][A-Za-z0-9]*(['-][A-Za-z]+)*"
_NUMBER = r"-?[0-9]+([.,][0-9]+)*(e[-+]?[0-9]+)?%?"
_ORDINARY = re.compile(rf"\(?({_WORD}|{_NUMBER})'?\)?[,.;]?")
_COMMIT = re.compile(r"\b[0-9a-f]{7,}\b", re.I)  # GitHub would link it
_DECIMALS = re.compile(r"\.[0-9]+")
_LIST_MARKER = re.compile(r"[0-9]+[.)]")
_MARKED_AS_CODE = re.compile(r"`([^`]+)`")
_AROUND_CODE = re.compile(r"(?:(?P<open>\()(?=[^()]*\)[,.;]?$))?(?P<code>.+?)(?P<close>(?(open)\))[,.;]?)")


def prose(text: str, quote: Quote) -> str:
    """The text as one line, in which only ordinary words and numbers stand outside `quote`.

    What follows a colon is quoted whole, since that is where our sentences cite code or a program's output. So is what
    the text itself puts between backticks.
    """
    line = " ".join(text.split())
    if len(line) > LONGEST_SENTENCE:
        line = line[: LONGEST_SENTENCE - 1] + "…"
    own_words, colon, cited = line.partition(": ")
    if not colon or own_words.count("`") % 2:
        return _with_marked_code(line, quote)
    code = cited.removesuffix(".")
    full_stop = cited[len(code) :]
    return f"{_with_marked_code(own_words, quote)}: {quote(_unmarked(code))}{full_stop}"


def _unmarked(code: str) -> str:
    marked = _MARKED_AS_CODE.fullmatch(code)
    return marked[1] if marked else code


def _with_marked_code(line: str, quote: Quote) -> str:
    words = []
    for position, phrase in enumerate(_phrases(line)):
        would_start_a_list = position == 0 and _LIST_MARKER.match(phrase) and not _DECIMALS.search(phrase)
        if _is_ordinary(phrase) and not would_start_a_list:
            words.append(phrase)
        else:
            words.append(_quoted_inside_its_punctuation(phrase, quote))
    return " ".join(words)


def _is_ordinary(word: str) -> bool:
    return bool(_ORDINARY.fullmatch(word)) and not _COMMIT.search(_DECIMALS.sub("", word))


def _phrases(line: str) -> Iterator[str]:
    """Each word, but code that holds spaces, such as `x[0, 1]`, stays in one piece."""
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


def _quoted_inside_its_punctuation(phrase: str, quote: Quote) -> str:
    parts = _AROUND_CODE.fullmatch(phrase)
    assert parts, "every phrase has a character"
    return f"{parts['open'] or ''}{quote(_unmarked(parts['code']))}{parts['close']}"
