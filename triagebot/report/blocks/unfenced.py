"""Finding the code and the output that a reporter left outside any fence."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from triagebot.report.blocks.fences import Region
from triagebot.report.blocks.shell import embedded_end, starts_command
from triagebot.report.patterns import pattern
from triagebot.report.python import lines as scan

_MARKUP = pattern(
    r"</?(?:details|summary|b|br|p|img|strong)\b[^<>]{0,500}>|https?://\S+|^cc @.*|_No response_", "<br>", "a <b"
)
_WRAPPING = pattern(
    r"^(?:\d{1,2}\.|[-*]) (?=`[^`]++`\.?$)|^> (?!python)|</?code>|^\'\'\'(?:python|py)?$", "1. `f(x)`", "1. Call `f`"
)
_COLLECT_ENV = pattern(
    r"^\s*+(?:Collecting environment|Is (?:debug|CUDA|XNNPACK|XPU) |(?:CUDA|ROCM) used to|CUDA_MODULE_LOADING|OS: "
    r"|(?:PyTorch|GCC|Clang|CMake|Libc|Python|cuDNN|Nvidia driver|(?:CUDA|HIP|MIOpen) runtime) version: |CPU:$"
    r"|Python platform: |GPU models and|Versions of relevant|\[(?:pip3?|conda)\] |Intel\(R\)|Vulnerability |Flags: "
    r"|Apple M\d(?: \w+)?$)",
    "Is CUDA available: False",
    "Is this expected?",
)


@dataclass(frozen=True)
class Part:
    """A line of prose, or a block."""

    text: str
    is_prose: bool = False
    language: str | None = None


def parts_of(region: Region) -> Iterator[Part]:
    if region.language is not None:
        yield Part(_dedented(region.lines), language=region.language)
        return
    lines, index = [_unticked(_WRAPPING.sub("", line)) for line in region.lines], 0
    last = max((number for number, line in enumerate(lines) if line.strip()), default=0)
    while index < len(lines):
        line = lines[index]
        is_a_label = index == last and line.strip() == "CPU:"  # of the next block, and not a line of collect_env
        end = _indented_end(lines, index) if index in region.indented else _unfenced_end(lines, index)
        if end > index:
            yield Part(_dedented(lines[index:end]))
        elif is_a_label or not _COLLECT_ENV.match(line):
            yield Part(_MARKUP.sub("", line).strip(), is_prose=True)
        index = max(end, index + 1)


def _dedented(lines: list[str]) -> str:
    return textwrap.dedent("\n".join(lines)).strip("\n")


def _unticked(line: str) -> str:
    """Code or output between backticks, or an error in bold, is as good as unfenced if it has the line to itself."""
    if line.startswith("**") and line.endswith("**") and scan.EXCEPTION.match(line[2:-2]):
        return line[2:-2]
    bare = line.rstrip().strip("`")
    if "`" not in line or ("`" in bare and not (line.startswith("`") and scan.EXCEPTION.match(bare))):
        return line
    is_span = line.startswith("`") and line.rstrip().endswith("`") and bare
    if is_span and not (scan.starts_statement(bare) or scan.EXCEPTION.match(bare) or scan.is_printed_value(bare)):
        return line
    return bare.lstrip(" ") if line.startswith("`") else bare


def _indented_end(lines: list[str], start: int) -> int:
    outside = (n for n in range(start + 1, len(lines)) if lines[n].strip() and not lines[n].startswith(("    ", "\t")))
    return next(outside, len(lines))


def _paragraph_end(lines: list[str], start: int) -> int:
    return next((n for n in range(start, len(lines)) if not lines[n].strip()), len(lines))


def _unfenced_end(lines: list[str], start: int) -> int:
    """Where the code or output that starts here ends; `start` itself for prose."""
    line = lines[start]
    if _COLLECT_ENV.match(line):
        return start
    if scan.TRACEBACK.match(line):
        return scan.traceback_end(lines, start)
    if scan.EXCEPTION.match(line) or line.startswith(("/", "zsh: ")):  # a library's message opens with its file
        return max(start + 1, scan.warning_end(lines, start))
    if scan.PROMPT.match(line):
        return _paragraph_end(lines, start)
    if starts_command(line) and "collect_env" not in line:
        return _paragraph_end(lines, min(embedded_end(lines, start), len(lines)))
    return scan.logical_line_end(lines, start) if scan.is_printed_value(line) else _code_end(lines, start)


def _code_end(lines: list[str], start: int) -> int:
    code, end, index = scan.StatementScanner(), start, start
    while index < len(lines):
        line = lines[index]
        if code.starts_at(line):
            end = index = code.take(lines, index)
        elif index > start and (line.strip() in ("", "...") or (line.startswith("#") and not line.startswith("##"))):
            index += 1
        else:
            break
    return end
