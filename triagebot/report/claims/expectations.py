"""What the buggy run printed, and what the reporter says a healthy one does."""

import ast
import re

from triagebot.report.blocks.failure import before_failure, failure_in_output
from triagebot.report.blocks.shell import is_shell
from triagebot.report.blocks.snippet import Snippet
from triagebot.report.prose.wording import CONTRAST, MPS, any_of, inline_code, tone, with_headings
from triagebot.report.python.source import Source, dotted
from triagebot.report.repro.drafts import Draft
from triagebot.report.repro.page import Step
from triagebot.report.repro.program import Program

_EXPECTS = any_of(
    r"\b(?:expect(?:ed|s|ing)?|should|ought to|supposed to|must|instead of|rather than)\b",
    r"\b(?:correct|right|exact|true) (?:\w+ )?(?:is|are|would be)\b|\bthe answer is\b",
)
# What NumPy, another device or another release gives is the reporter's yardstick.
_YARDSTICK = any_of(r"\b(?:numpy|scipy|cpu|cuda|by hand|[12]\.\d{1,2}\.\d)\b")
_LABELLED_EXPECTED = any_of(r"\b(?:expect(?:ed)?|should|ought|correct(?:ly)?|desired)\b|期望|预期")
_LABELLED_ACTUAL = any_of(r"\b(?:actual|observed|instead|got|but|however)\b")
_TURNS = any_of(r"[,;]? \(?(?:but|however|whereas|while|yet|not|instead|rather than|got|actual\w*|and (?:I|it) g[eo]t)")
_VALUE = re.compile(
    r"[-+]?(?:\d|nan\b|inf\b)|[\[(]{1,9}(?:[-+]?\d|nan|inf|True|False|tensor)|(?:tensor|array|torch\.Size)\(|"
    r"(?:True|False|None)\b|torch\.(?:b?float|u?int|bool|complex)\w*$"
)
_BARE_VALUE = any_of(
    r"^(?: (?:be|is|to|get|give|return|print|equal|exactly|about|around|close|roughly|output|result|value|"
    r"answer|of|the)\b)*+:? "
    r"(?P<value>-?\d++(?:\.\d++)?(?:e-?\d++)?|\[[-\d][^\]`]{0,200}\]++|tensor\([^)]{1,200}\)|True|False|nan|inf)"
    r"(?:[.,;)]?$|[.,;)] | (?:here|but|and|for|on|as|in)\b)"
)
_RESULT = any_of(r"\b(?:g[ai]ves?|g[eo]t|print(?:s|ed)|return(?:s|ed)) `([^`]{1,200})`")
_REMARK_PREFIX = any_of(r"^#+ *+(?:(?:[-=]*+>++|→|prints?:?|output:|out:|gives|got:?|actual:|returns) *+)?")
_REMARK_SUFFIX = any_of(r" {2,}| <-|,? (?:expected|should|instead)\b| \((?:exp|wrong|corr)")
_MOST_KEPT = 20_000  # characters; a longer paste is a log, and no run will print the same


def pasted_output(program: Program, torch: str | None, every_block: bool) -> tuple[str | None, str]:
    """The output and its place. Timings are wanted from `every_block`, since the control's are half of the claim."""
    if not every_block and (under_command := _stdout(program.invocation.output or "")):
        return under_command[:_MOST_KEPT], "under the failing command"
    steps = program.draft.steps if program.draft else []
    snippets = [each for step in steps for each in [step.snippet, *_blocks_after(step, torch, every_block)]]
    if pieces := [(text, each.block.place) for each in snippets if (text := _stdout(each.printed))]:
        return "\n".join(text for text, _ in pieces)[:_MOST_KEPT], pieces[-1][1]
    remarks = [each for step in steps if step.snippet.source for each in _remarks(step.snippet.source)]
    # Values beside some prints only are as likely the right ones, such as the CPU's.
    if remarks and all(map(_VALUE.match, remarks)):
        return "\n".join(_REMARK_SUFFIX.split(each)[0] for each in remarks)[:_MOST_KEPT], "comments in the code"
    return None, ""


def expected_values(draft: Draft) -> list[str]:
    page, output = draft.page, "\n".join(each.printed[:_MOST_KEPT] for step in draft.steps for each in step.outputs)
    pasted = [each for each in page.snippets if not each.is_code and not each.block.inline]
    blocks = [_stdout(each.printed) for each in pasted if _is_expected(each)]
    remarks = [text for source in draft.sources for text in _remarks(source)][:300]
    stated = [value for text in [*with_headings(page.document.sentences), *remarks] for value in _stated(text, output)]
    stated += [value for text in page.document.sentences if output for value in _from_healthy_runs(text, output)]
    return list(dict.fromkeys(text[:_MOST_KEPT] for text in [*blocks, *stated] if text))[:20]


def expects_a_pasted_error(draft: Draft) -> bool:
    wished_for = [each for step in draft.steps for each in step.outputs if each.block.is_wished_for]
    return any(failure_in_output(each.printed) for each in wished_for)


def one_for_each(sentence: str, count: int, last: Step) -> list[str]:
    """ "The CPU gives `1` and `2`" as one sentence for each of `count` programs, if it lists a value for each."""
    spans = [span for span in re.finditer(r"`([^`]++)`", sentence) if _VALUE.match(span[1])]
    if count < 2 or len(spans) != count:
        return []
    opening, rest = sentence[: spans[0].start()], sentence[spans[0].start() : spans[-1].end()]
    is_a_list = not _TURNS.search(rest) and not MPS.search(rest)
    is_all_the_lasts = last.snippet.source is not None and len(_remarks(last.snippet.source)) == count
    if not is_a_list or is_all_the_lasts or not (_EXPECTS.search(opening) or _YARDSTICK.search(opening)):
        return []
    return [f"{opening}{span[0]}." for span in spans]


def _blocks_after(step: Step, torch: str | None, every_block: bool) -> list[Snippet]:
    blocks = [each for each in step.outputs if _stdout(each.printed) and not _is_expected(each)]
    blocks = [each for each in blocks if not each.block.is_under_versions]
    if every_block:
        return blocks

    def rank(snippet: Snippet) -> tuple[bool, ...]:
        lead = snippet.block.lead
        on_reported_version = torch is not None and ".".join(torch.split(".")[:2]) in lead
        return (
            bool(_LABELLED_ACTUAL.search(lead)),
            snippet.block.tone == "fails",
            on_reported_version,
            bool(MPS.search(lead)),
        )

    return sorted((each for each in blocks if not step.is_aside(each)), key=rank, reverse=True)[:1]


def _stdout(text: str) -> str:
    return before_failure("\n".join(line for line in text.split("\n") if not is_shell(line)))


def _is_expected(snippet: Snippet) -> bool:
    lead = snippet.block.lead
    label = f"{snippet.block.heading} {lead}" if len(lead) < 12 else lead
    labels = list(_LABELLED_EXPECTED.finditer(label))
    is_denied = re.search(r"(?i)\bnot\b|n't|\bvs\b", label) or re.search(r"(?i)actual (?:and|/)", label)
    return bool(labels) and not _LABELLED_ACTUAL.search(label, labels[-1].end()) and not is_denied


def _stated(sentence: str, output: str) -> list[str]:
    values = []
    for cue in list(_EXPECTS.finditer(sentence))[:3]:
        rest = sentence[cue.end() :]
        if re.match(r"n't| not\b| never\b", rest):
            continue
        rest = _TURNS.split(rest)[0]
        printed = re.match(r" (?:to )?(?:print|output|show|say|read)", rest)
        values += [span for span in inline_code(rest) if _VALUE.match(span) or printed or _like_a_line_of(span, output)]
        values += [bare["value"]] if (bare := _BARE_VALUE.match(rest)) else []
    return values


def _from_healthy_runs(sentence: str, output: str) -> list[str]:
    """As in "NumPy gives `nan`", if that is not what was pasted."""
    values = []
    for part in CONTRAST.split(sentence):
        words = re.sub(r"`[^`]*+`", "`", part)
        is_healthy = tone(words) == "works" or (tone(words) is None and _YARDSTICK.search(words))
        if is_healthy and not MPS.search(words):
            values += [span for span in _RESULT.findall(part) if _VALUE.match(span) or _like_a_line_of(span, output)]
    return [value for value in values[:3] if value not in output[:_MOST_KEPT]]


def _like_a_line_of(span: str, output: str) -> bool:
    label, colon, _ = span.partition(":")
    return bool(colon) and label + colon in output[:_MOST_KEPT]


def _remarks(source: Source) -> list[str]:
    """For each call that prints, the comment beside it or just under it, where people paste what was printed."""
    lines, printers = source.text.split("\n"), {"print", "sys.displayhook"}
    printers |= {node.name for node in source.tree.body if isinstance(node, ast.FunctionDef)}
    calls = [node for node in source.tree.body if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)]
    remarks = []
    for node in (each for each in calls[:300] if dotted(getattr(each.value, "func", each)) in printers):
        number = node.end_lineno or node.lineno
        beside = lines[number - 1][:2000].encode()[node.end_col_offset :].decode(errors="ignore").strip()
        remark = beside or "".join(lines[number : number + 1]).strip()
        remarks.append(_REMARK_PREFIX.sub("", remark[:1000]) if remark.startswith("#") else "")
    return remarks
