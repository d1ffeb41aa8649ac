"""Putting back a failing line that the reporter commented out, so that the rest of their script would run."""

from triagebot.report.prose.wording import tone
from triagebot.report.python.lines import starts_statement
from triagebot.report.python.source import Source
from triagebot.report.repairs.imports import Repaired


def uncomment_failing_line(source: Source) -> Repaired:
    """Uncomments the first line that is said to fail, unless a line that runs is said to fail too."""
    lines = source.text.split("\n")
    blamed = [number for number, pair in enumerate(zip(["", *lines], lines, strict=False)) if _is_blamed(*pair)]
    if not blamed or any(map(_fails_as_it_stands, lines)):
        return source, []
    margin, _, text = lines[blamed[0]].partition("#")
    lines[blamed[0]] = margin + text.removeprefix(" ")
    mended = Source.of("\n".join(lines))
    if not mended or mended.undefined != source.undefined:
        return source, []
    return mended, [f"Uncommented the line that the report says fails: {text.partition('#')[0].strip()}."]


def _is_blamed(above: str, line: str) -> bool:
    margin, _, text = line[:1000].partition("#")
    if margin.strip() or not starts_statement(text):
        return False
    code, _, remark = text.partition("#")
    if "uncomment" not in remark.lower() and "(" not in code and "[" not in code:
        return False  # another value for a setting, such as a second size that fails
    if not remark and "uncomment" in above.lower():
        remark = above
    return tone(remark) == "fails"


def _fails_as_it_stands(line: str) -> bool:
    code, _, remark = line.partition("#")
    return bool(code.strip()) and tone(remark) == "fails"
