"""What the buggy run printed, and what the reporter says a healthy one does."""

import ast
import itertools
import re

from repro_runner.judge.output.output_lines import items_of
from triagebot.report.blocks.failure import before_failure, failure_in_output
from triagebot.report.blocks.sessions import is_shell
from triagebot.report.blocks.snippet import Snippet
from triagebot.report.claims.versions import may_be_an_older_release, release_in
from triagebot.report.patterns import pattern, phrase
from triagebot.report.prose.cues import is_of_a_healthy_machine
from triagebot.report.prose.wording import CONTRAST, INLINE_CODE, MPS, inline_code, tone, with_headings
from triagebot.report.python.lines import logical_line_end
from triagebot.report.python.source import Source, callee
from triagebot.report.repro.chains import Chain
from triagebot.report.repro.page import PRINTERS, Step
from triagebot.report.repro.program import Program

_EXPECTS = phrase(
    r"\b(?:expect(?:ed|s|ing)?|should|ought to|supposed? to|must|instead of|rather than)\b"
    r"|\b(?:correct|right|exact|true) (?:\w+ )?(?:is|are|would be)\b|\bthe answer is\b",
    "the right sum is 3",
    "an unexpected 3",
)
# What NumPy, another device or another release gives is the reporter's yardstick.
_YARDSTICK = phrase(r"\b(?:numpy|scipy|cpu|cuda|by hand|[12]\.\d{1,2}\.\d)\b", "NumPy gives 3", "MPS gives 3")
_LABELLED_EXPECTED = phrase(
    r"^(?!.*(?:\bnot\b|n't|\bvs\b|actual (?:and|/)))"
    r".*(?:\b(?:expect(?:ed)?|should|ought|correct(?:ly)?|desired)\b|期望)"
    r"(?!.*\b(?:actual|observed|instead|got|but|however)\b)",
    "It should print:",
    "I expected 3, but got:",
)
_TURNS = phrase(
    r"[,;]? \(?(?:but|however|whereas|while|yet|not|instead|rather than|got|actual\w*|and (?:I|it) g[eo]t)",
    "3, but it is 4",
    "3 or 4",
)
_VALUE = pattern(
    r"^(?:[-+]?(?:\d(?![\d.]*+ ?[*/])|nan\b|inf\b)|[\[(]{1,9}(?:[-+]?\d|nan|inf|True|False|tensor)|\{['\"]"
    r"|(?:tensor|array|torch\.Size)\(|(?:True|False|None)\b|torch\.(?:b?float|u?int|bool|complex)\w*$)",
    "[1, 2]",
    "torch.sum",
)
_BARE_VALUE = phrase(
    r"^(?: (?:be|is|to|get|give|return|print|equal|exactly|about|around|close|roughly|output|result|value"
    r"|answer|of|the)\b)*+:? \"?"
    r"(?P<value>-?\d++(?:\.\d++)?(?:e-?\d++)?|\[[-\d][^\]`]{0,200}\]++|tensor\([^)]{1,200}\)|True|False|nan|inf)"
    r"\"?(?:[.,;)]?$|[.,;)] | (?:here|but|and|for|on|as|in)\b)",
    " be about 3.",
    " be 3 times as quick",
)
_RESULT = phrase(r"\b(?:g[ai]ves?|g[eo]t|print(?:s|ed)|return(?:s|ed)) `([^`]{1,200})`", "gives `3`", "calls `f`")
_TENSORS = pattern(
    r"(?:,? ?tensor\((?:[^()]|\([^()]*+\))*+\))++(?!,? [-\d]|,? (?:True|False|torch\.))",
    "tensor(1.) ok",
    "tensor(1.) 2",
)
_CALLED_EXPECTED = phrase(
    r"(?:^|[,;(] ?|\bbut )(-?\d++(?:\.\d++)?|nan|-?inf|true|false) (?:is |was )?expected\b",
    "got 0; 3 expected",
    "3 rows expected",
)
_NOTE = pattern(r" # | (?:<[-=]++|[-=]++>|←|→|//) ", "nan <-- wrong", "a<-1")
_MOST_KEPT = 20_000  # characters; a longer paste is a log, and no run will print the same


def pasted_output(program: Program, torch: str | None, every_block: bool) -> tuple[str | None, str]:
    """Return the buggy run's output and its place. Timings come from `every_block`, since the control's count too."""
    under_command = _stdout(program.invocation.output or "")
    if under_command and not every_block:
        return under_command[:_MOST_KEPT], "under the failing command"
    if gives_two_runs(program, torch):
        return None, ""
    steps = program.steps
    snippets = [each for step in steps for each in [step.snippet, *_blocks_after(step, torch, every_block)]]
    healthy = from_healthy_machines(program.chain) if program.chain else []
    snippets = [snippet for snippet in snippets if _stdout(snippet.printed) and snippet not in healthy]
    if snippets:
        lines = "\n".join(_stdout(snippet.printed) for snippet in snippets)[:_MOST_KEPT].split("\n")
        if "xpect" not in program.code.text.lower():  # then the reporter added such a line
            lines = [line for line in lines if not line.lower().startswith("expect")]
        return "\n".join(_without_its_note(line, program.code) for line in lines), snippets[-1].block.place
    remarks = _remarks(program.code)
    # Values beside some prints only are as likely the right ones, such as the CPU's.
    if remarks and all(map(_VALUE.match, remarks)):
        return "\n".join(map(_leading_value, remarks))[:_MOST_KEPT], "comments in the code"
    return None, ""


def _without_its_note(line: str, source: Source) -> str:
    """Cut off what the reporter wrote beside a line of output, after a mark that the program does not print."""
    for mark in _NOTE.finditer(line):
        if mark[0] == " # " or mark[0].strip() not in re.sub(r"#.*", "", source.text):
            return line[: mark.start()].rstrip()
    return line.rstrip()


def _leading_value(remark: str) -> str:
    """Cut `[0., 1.]  <- wrong`, `tensor(0.) is bad`, `3, not 4` and `3, expected 4` down to the value."""
    tensors = _TENSORS.match(remark)
    if tensors:
        return tensors[0]
    value = re.split(" <-|, not ", _EXPECTS.split(remark)[0])[0]
    end = value.rfind("]") + 1
    return (value[:end] + value[end:].partition("  ")[0]).rstrip(" ,(")


def expected_values(chain: Chain, torch: str | None) -> list[str]:
    page, output = chain.page, "\n".join(each.printed[:_MOST_KEPT] for step in chain.steps for each in step.outputs)
    blocks = [_stdout(each.printed) for each in healthy_outputs(chain, torch)]
    remarks = [text for source in chain.sources for _, text in source.remarks][:300]
    notes = [line for step in chain.steps for line in step.snippet.output.split("\n")] + output.split("\n")
    remarks += [line[:1000] for line in notes[:300] if " # " in line or line.lower().startswith("expect")]
    stated = [value for text in [*with_headings(page.document.sentences), *remarks] for value in _stated(text, output)]
    stated += [value for text in page.document.sentences if output for value in _from_healthy_runs(text, output)]
    return list(dict.fromkeys(text[:_MOST_KEPT] for text in [*blocks, *stated] if text))[:20]


def healthy_outputs(chain: Chain, torch: str | None) -> list[Snippet]:
    """List the blocks that are labelled as the expected output, or as an older version's."""
    pasted = [each for each in chain.page.snippets if not each.is_code and not each.block.inline]
    older = [each for step in chain.steps for each in _from_older_versions(step, torch)]
    references = [step for step in chain.page.steps if _is_a_reference(step)]
    computed = [each for step in references for each in step.outputs[:1]]
    return [*filter(_is_expected, pasted), *older, *computed]


def from_healthy_machines(chain: Chain) -> list[Snippet]:
    """List the blocks that seem to be a healthy machine's. That is too weak a guess to expect their values."""
    outputs = [each for step in chain.steps for each in step.outputs][:10]
    return [each for each in outputs if is_of_a_healthy_machine(each.block.lead, chain.page.document.sentences)]


def gives_two_runs(program: Program, torch: str | None) -> bool:
    """Say whether the code's comments give values, and its only output gives others for an older release.

    Either may be the right one. To take the wrong one for the bug would turn a regression into a fix.
    """
    outputs = [each for step in program.steps for each in step.outputs if not step.is_aside(each)]
    if program.chain is None or len(outputs) != 1 or outputs[0].block.tone == "fails":
        return False
    remarks = [remark.removeprefix("prints ") for remark in _remarks(program.code)]
    remarked = items_of("\n".join(_leading_value(remark) for remark in remarks if _VALUE.match(remark)))
    pasted = items_of(outputs[0].printed)
    if all(any(map(item.is_retyped_as, pasted)) for item in remarked):
        return False
    return may_be_an_older_release(outputs[0].block.lead, program.chain.page.document.sentences, torch)


def _is_a_reference(step: Step) -> bool:
    """Say whether the code computes the answer without torch."""
    return bool(step.modules & {"numpy", "scipy"}) and not step.needs and "torch" not in step.source.text


def expects_a_pasted_error(chain: Chain) -> bool:
    wished_for = [each for step in chain.steps for each in step.outputs if each.block.is_wished_for]
    return any(failure_in_output(each.printed) for each in wished_for)


def _blocks_after(step: Step, torch: str | None, every_block: bool) -> list[Snippet]:
    blocks = [each for each in step.outputs if _stdout(each.printed) and not _is_expected(each)]
    blocks = [each for each in blocks if not each.block.is_under_versions]
    if every_block:
        return blocks

    def rank(snippet: Snippet) -> tuple[bool, ...]:
        lead = snippet.block.lead
        on_reported_version = torch is not None and ".".join(torch.split(".")[:2]) in lead
        return (
            bool(_TURNS.search(f" {lead}")),
            snippet.block.tone == "fails",
            on_reported_version,
            bool(MPS.search(lead)),
        )

    older = _from_older_versions(step, torch)
    return sorted((each for each in blocks if not step.is_aside(each) and each not in older), key=rank, reverse=True)[
        :1
    ]


def _from_older_versions(step: Step, torch: str | None) -> list[Snippet]:
    """Find the outputs that are given for comparison, under an older version of torch than another output is.

    People report what broke, so these are the right ones, unless the older version is the reporter's own.
    """
    outputs = step.outputs[:10]
    versions = {each: release_in(each.block.lead) for each in outputs}
    for first in outputs[:1]:  # "On 2.4 this: CODE prints: OUTPUT"
        versions[first] = versions[first] or release_in(step.snippet.block.lead)
    newest = max((version for each, version in versions.items() if not step.is_aside(each)), default=())
    older = []
    for output, version in versions.items():
        is_the_reporters = release_in(torch or "")[: len(version)] == version
        looks_broken = output.block.tone == "fails" or re.search(r"\b(?:nan|inf|False)\b", output.printed)
        if version < newest and not is_the_reporters and not looks_broken:
            older.append(output)
    return older


def _stdout(text: str) -> str:
    return before_failure("\n".join(line for line in text.split("\n") if not is_shell(line)))


def _is_expected(snippet: Snippet) -> bool:
    lead = snippet.block.lead
    label = f"{snippet.block.heading} {lead}" if len(lead) < 12 else lead
    is_a_references = re.search(r"(?i)\b(?:numpy|scipy)\b", lead) and "torch" not in lead.lower()
    return bool(_LABELLED_EXPECTED.match(label) or is_a_references)


def _stated(sentence: str, output: str) -> list[str]:
    values = _CALLED_EXPECTED.findall(sentence)[:3]
    for cue in list(_EXPECTS.finditer(sentence))[:3]:
        rest = sentence[cue.end() :]
        if rest.startswith(("n't", " not ", " never ")):
            continue
        rest = _TURNS.split(rest)[0]
        printed = re.match(r" (?:to )?(?:print|output|show|say|read)", rest)
        values += [span for span in inline_code(rest) if _VALUE.match(span) or printed or _like_a_line_of(span, output)]
        bare = _BARE_VALUE.match(rest)
        if bare:
            values += [bare["value"], *_further_values(rest[bare.end("value") :])]
    return values


def _further_values(rest: str) -> list[str]:
    """Read the rest of a list such as "4, 5 and 6"."""
    first, *parts = re.split(r",? and |, ", rest[:200])
    found = [] if first else itertools.takewhile(bool, (_BARE_VALUE.match(f" {part}") for part in parts))
    return [each["value"] for each in found if each]


def _from_healthy_runs(sentence: str, output: str) -> list[str]:
    """Find the values that a healthy run is said to give, as in "NumPy gives `nan`", unless they were pasted."""
    values = []
    for part in CONTRAST.split(sentence):
        words = INLINE_CODE.sub("`", part)
        is_healthy = tone(words) == "works" or (tone(words) is None and _YARDSTICK.search(words))
        if is_healthy and not MPS.search(words):
            values += [span for span in _RESULT.findall(part) if _VALUE.match(span) or _like_a_line_of(span, output)]
    return [value for value in values[:3] if value not in output[:_MOST_KEPT]]


def _like_a_line_of(span: str, output: str) -> bool:
    label, colon, _ = span.partition(":")
    return bool(colon) and label + colon in output[:_MOST_KEPT]


def _remarks(source: Source) -> list[str]:
    """List the comment of each call that prints, where people paste what was printed. It is empty if there is none."""
    printers = {*PRINTERS, *(node.name for node in source.tree.body if isinstance(node, ast.FunctionDef))}
    top_level = set(source.tree.body)
    remarks = []
    for node, remark in source.remarks:
        if node in top_level and callee(node) in printers:
            lines = remark.split("\n")
            remarks.append("\n".join(lines[: logical_line_end(lines, 0)]))
    return remarks
