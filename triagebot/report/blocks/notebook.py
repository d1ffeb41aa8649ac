"""An attached file as a document: a script, or a notebook whose cells become one program."""

import json
from typing import Any

from triagebot.report.blocks.document import Block, Document, read_markdown
from triagebot.report.blocks.fences import plain
from triagebot.report.blocks.transcript import Entry, joined
from triagebot.report.limits import MAX_TEXT
from triagebot.report.thread import Attachment


def read_file(file: Attachment) -> Document:
    name = f"the file {plain(file.name)}"
    if file.name.endswith(".md"):
        return read_markdown(name, file.text, url=file.url)
    if file.name.endswith(".ipynb"):
        code, output, prose = _notebook(file.text)
    else:
        code, output, prose = plain(file.text), "", ""
    blocks = [Block(code.strip("\n"), "python", name), Block(output, "output", f"{name}, its output")]
    blocks = [block for block in blocks if block.text]
    return Document(name, f"{prose}\n{code}\n{output}", blocks, prose, url=file.url, is_file=True)


def cells(text: str) -> list[dict[str, Any]] | None:
    """None if the text is no notebook."""
    try:
        notebook = json.loads(text)
    except (ValueError, RecursionError):
        return None
    found = notebook.get("cells") if isinstance(notebook, dict) else None
    return _objects(found) if isinstance(found, list) else None


def _notebook(text: str) -> tuple[str, str, str]:
    entries, prose = [], []
    for cell in cells(text) or []:
        source = _text(cell.get("source"))
        if cell.get("cell_type") == "markdown":
            prose.append(source)
        elif cell.get("cell_type") == "code" and source.strip() and not source.startswith(("%%bash", "%%sh")):
            printed = "\n".join(_printed(output) for output in _objects(cell.get("outputs")))
            entries.append(Entry(source.split("\n"), printed.split("\n")))
    code, output = joined(entries, "\n\n")
    return (code if len(code) <= MAX_TEXT else ""), output[-MAX_TEXT:], "\n".join(prose)[:MAX_TEXT]


def _printed(output: dict[str, Any]) -> str:
    if output.get("output_type") == "error":
        frames = _text(output.get("traceback"), "\n")
        last = f"{_text(output.get('ename'))}: {_text(output.get('evalue'))}"
        return frames if last in frames else f"{frames}\n{last}"
    data = output.get("data")
    if output.get("output_type") == "execute_result" and isinstance(data, dict):
        return _text(data.get("text/plain"))
    return _text(output.get("text")) if output.get("name") != "stderr" else ""


def _objects(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _text(value: object, separator: str = "") -> str:
    parts = value if isinstance(value, list) else [value]
    return plain(separator.join(part for part in parts if isinstance(part, str)))
