"""What the buggy run printed, and what the reporter says a healthy one does."""

import ast
import re

from triagebot.report.drafts import Draft
from triagebot.report.failure import before_failure
from triagebot.report.shell import is_shell
from triagebot.report.snippet import Snippet
from triagebot.report.source import Source, dotted
from triagebot.report.wording import inline_code, names_another_device

_EXPECTS = re.compile(
    r"\b(?:expect(?:ed|s|ing)?|should|ought to|supposed to|must be|correct (?:\w+ )?(?:is|would be)|instead of|rather than|right (?:answer|result|value) is)\b",
    re.I,
)
_LABELLED_EXPECTED = re.compile(r"\b(?:(?<!un)expect(?:ed)?|should|ought|correct|desired)\b|期望|预期", re.I)
_LABELLED_ACTUAL = re.compile(r"\b(?:actual|observed|instead|got|but|however)\b", re.I)
_CONTRAST = re.compile(
    r"[,;]? \(?(?:but|however|whereas|while|yet|not|instead|rather than|got|actual\w*|and (?:I|it) g[eo]t\w*)\b", re.I
)
_VALUE = re.compile(
    r"[-+]?(?:\d|nan\b|inf\b)|[\[(]|(?:tensor|array|torch\.Size)\(|(?:True|False|None)$|torch\.(?:b?float|u?int|bool|complex)\w*$"
)
_BARE_VALUE = re.compile(
    r"^(?: (?:be|is|to|get|give|return|print|equal|exactly|about|output|result|value|answer|of|the))*+:? (?P<value>-?\d++(?:\.\d++)?(?:e-?\d++)?|\[[^\]`]{1,200}\]++|True|False|nan|inf)(?:[.,;)]?$|[.,;)] | (?:here|but|and|for|on|as|in)\b)",
    re.I,
)
_AN_ERROR = r"(?:\berror\b|exception|\b\w{1,40}Error\b|\braise|\bthrow|\bcatch|\bcaught|\breject|\brefuse)"
_WANTS_ERROR = re.compile(
    rf"\b(?:expect\w*|should|ought to|prefer|better|at least|instead of (?:\w+ )?(?:crash|abort|segfault)\w*)\b(?:(?!\b(?:not|no|without|but|never)\b|n't).){{0,80}}?{_AN_ERROR}"
    rf"|{_AN_ERROR}.{{0,60}}(?:would (?:\w+ )?be (?:fine|better|ok|acceptable|enough|nice)|is expected|(?:instead of|rather than) (?:\w+ )?(?:crash|abort|segfault|hang))"
    rf"|\b(?:clean|clear|proper|helpful|graceful|friendly|meaningful|informative)\w* (?:\w+ )?{_AN_ERROR}",
    re.I,
)
_MOST_KEPT = 20_000  # characters of output; a longer paste is a log, and no run will print the same


def pasted_output(draft: Draft, under_command: str | None, every_block: bool, is_mps: bool) -> tuple[str, str] | None:
    """The output and its place. Timings are wanted from `every_block`, since the control's are half of the claim."""
    pieces = []
    for step in draft.steps:
        blocks = [each for each in step.outputs if _stdout(each.printed) and not _is_expected(each)]
        blocks = blocks if every_block else [each for each in blocks if not _is_control(each, is_mps)][:1]
        pieces += [(_stdout(each.printed), each.block.place) for each in [step.snippet, *blocks]]
    pieces = [piece for piece in pieces if piece[0]]
    if under_command and not every_block and _stdout(under_command):
        return _stdout(under_command)[:_MOST_KEPT], "under the failing command"
    if not pieces:
        remarks = [text for source in draft.sources for text in _remarks(source) if _VALUE.match(text)]
        pieces = [
            (
                re.split(r" {2,}| <-|,? (?:expected|should|instead)\b| \((?:exp|wrong|corr)", text)[0],
                "comments in the code",
            )
            for text in remarks
        ]
    return ("\n".join(text for text, _ in pieces)[:_MOST_KEPT], pieces[-1][1]) if pieces else None


def expected_values(draft: Draft, is_mps: bool) -> list[str]:
    page, output = draft.page, "\n".join(each.printed for step in draft.steps for each in step.outputs)
    blocks = [_stdout(each.printed) for each in page.snippets if not each.is_code and _is_expected(each)]
    remarks = [text for source in draft.sources for text in _remarks(source)]
    stated = [value for sentence in [*page.document.sentences, *remarks] for value in _stated(sentence, output)]
    return list(dict.fromkeys(text[:_MOST_KEPT] for text in [*blocks, *stated] if text))[:20]


def wants_error(title: str, prose: str, sentences: list[str]) -> bool:
    under_heading = re.search(r"(?im)^\W{1,6}expected (?:behaviou?r|result)\W{0,4}\n(.{1,300})", prose)
    return any(
        map(
            _WANTS_ERROR.search, [title, *sentences[:300], *([f"expected {under_heading[1]}"] if under_heading else [])]
        )
    )


def _stdout(text: str) -> str:
    return before_failure("\n".join(line for line in text.split("\n") if not is_shell(line)))


def _label(snippet: Snippet) -> str:
    lead = snippet.block.lead
    return f"{snippet.block.heading} {lead}" if len(lead) < 12 and not _LABELLED_ACTUAL.search(lead) else lead


def _is_expected(snippet: Snippet) -> bool:
    labels = list(_LABELLED_EXPECTED.finditer(label := _label(snippet)))
    return (
        bool(labels)
        and not _LABELLED_ACTUAL.search(label[labels[-1].end() :])
        and not re.search(r"(?i)\bnot\b|n't", label)
    )


def _is_control(snippet: Snippet, is_mps: bool) -> bool:
    return snippet.tone == "works" or (is_mps and names_another_device(snippet.block.lead))


def _stated(sentence: str, output: str) -> list[str]:
    values = []
    for cue in list(_EXPECTS.finditer(sentence))[:3]:
        rest = sentence[cue.end() :]
        if re.match(r"n't| not\b| never\b", rest):
            continue
        rest = _CONTRAST.split(rest)[0]
        printed = re.match(r" (?:to )?(?:print|output|show|say|read)", rest)
        values += [span for span in inline_code(rest) if _VALUE.match(span) or printed or _like_a_line_of(span, output)]
        if bare := _BARE_VALUE.match(rest) or re.match(r":? (?P<value>tensor\(.*\))", rest):
            values.append(bare["value"])
    return values


def _like_a_line_of(span: str, output: str) -> bool:
    label, colon, _ = span.partition(":")
    return bool(colon) and label + colon in output[:_MOST_KEPT]


def _remarks(source: Source) -> list[str]:
    """The comments beside and just under print calls, where people paste what was printed."""
    lines, remarks = source.text.split("\n"), []
    prints = [
        node
        for node in source.all(ast.Expr)
        if isinstance(node.value, ast.Call)
        and dotted(node.value.func).split(".")[0] in {"print", "sys", *source.defined - {"torch"}}
    ]
    for node in sorted(prints, key=lambda node: node.lineno):
        number = node.end_lineno or node.lineno
        beside = lines[number - 1][:2000].encode()[node.end_col_offset :].decode(errors="ignore").strip()
        below = lines[number].strip() if number < len(lines) else ""
        if (remark := beside or below).startswith("#"):
            remarks.append(
                re.sub(
                    r"^#+ *(?:(?:[-=]*>+|→|prints?:?|output:|out:|gives|got:?|actual:|returns) *)?",
                    "",
                    remark[:1000],
                    flags=re.I,
                )
            )
    return remarks
