"""Every form that REPORT can take."""

import ast
import json
import os
import re
from pathlib import Path
from typing import Any

from repro_runner.records.base import Symptom
from triagebot.errors import BadInput
from triagebot.report import parse
from triagebot.report.blocks.document import cells
from triagebot.report.blocks.markdown import plain
from triagebot.report.python.source import Source, syntax_error
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Attachment, Thread
from triagebot.sources.attachments import with_attachments
from triagebot.sources.edited import edited_spec
from triagebot.sources.files import read_text
from triagebot.sources.payloads import thread_from

_REPOSITORY = r"(?P<repository>[\w-]+/(?!\.+[/#])[\w.-]+)"
_SHORT = re.compile(rf"{_REPOSITORY}#(?P<number>\d{{1,12}})", re.ASCII)
_URL = re.compile(
    rf"(?:https?://(?P<host>[^/]+)|github\.com)/{_REPOSITORY}/(?:issues|pull)/(?P<number>\d{{1,12}})/?(?:\?[^#]*)?(?:#(?P<anchor>.*))?",
    re.ASCII,
)


def load_spec(report: str, *, follow_links: bool | None = None, symptom: Symptom | None = None) -> ReproSpec:
    """Links to gists and attached files are followed by default only in an issue that is read from GitHub.

    With `symptom`, the report is read for that symptom alone.
    """
    name = "standard input" if report == "-" else "".join(c if c.isprintable() else "?" for c in report)
    if issue := _URL.fullmatch(report) or (None if os.path.exists(report) else _SHORT.fullmatch(report)):  # noqa: PTH110
        return _from_github(issue, name, follow_links is not False, symptom)
    if report.startswith(("http://", "https://")):
        raise BadInput(f"{name} is not an issue's URL, such as https://github.com/pytorch/pytorch/issues/1")
    loaded = _from_text(read_text(report, name), name, Path(report).suffix.lower())
    if isinstance(loaded, Thread):
        return parse(with_attachments(loaded) if follow_links else loaded, symptom=symptom)
    if symptom is None:
        return loaded
    sources = loaded.sources | {"symptom": "a maintainer"}
    return loaded.model_copy(update={"symptom": symptom, "alternatives": [], "sources": sources})


def _from_github(issue: re.Match[str], name: str, follow_links: bool, symptom: Symptom | None) -> ReproSpec:
    from triagebot.sources.issues import (
        fetch_issue,
        require_known_host,
    )  # httpx is slow to import, and files do not need it

    parts = issue.groupdict()
    require_known_host(parts.get("host"), name)
    thread = fetch_issue(issue["repository"], int(issue["number"]))
    comment = issue[0] if (parts.get("anchor") or "").startswith("issuecomment-") else None
    return parse(with_attachments(thread) if follow_links else thread, code_from=comment, symptom=symptom)


def _from_text(text: str, name: str, suffix: str) -> Thread | ReproSpec:
    if suffix == ".py":
        return _script(text, name)
    fenced = re.fullmatch(r"\s*+```(?:json)?\s++(\{.*\})\s*+```\s*+", text, re.DOTALL)
    if fenced and suffix != ".md":  # as it is copied from a comment or a chat
        return _from_json(fenced[1], name)
    if suffix in (".json", ".ipynb") or (suffix != ".md" and re.match(r'\s*\{\s*["}]', text)):
        return _from_json(text, name)
    if suffix != ".md" and "```" not in text and (source := Source.of(text)) and source.imports:
        return _script(text, name)
    return _markdown(plain(text))


def _markdown(text: str) -> Thread:
    heading = re.match(r"\s*+#[ \t]++(?P<title>.*)", text)
    return Thread(title=heading["title"], body=text[heading.end() :]) if heading else Thread(title="", body=text)


def _from_json(text: str, name: str) -> Thread | ReproSpec:
    try:
        fields: Any = json.loads(text)
    except json.JSONDecodeError as error:
        raise BadInput(f"{name} is not valid JSON: {error}, at {text[error.pos : error.pos + 20]!a}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{name} is not valid JSON: {error}") from None
    keys = set(fields) if isinstance(fields, dict) else set()
    if cells(text) is not None:
        return Thread(
            title=Path(name).stem.replace("_", " "),
            body="",
            attachments=[Attachment(name=f"{Path(name).stem}.ipynb", text=text)],
        )
    if keys & {"format", "code", "symptom", "in_scope"}:
        return edited_spec(fields, name)
    if "body" in keys:
        return thread_from(fields, name)
    raise BadInput(f"{name} is not a spec, a notebook, or an issue from `gh issue view --json title,body,comments`")


def _script(text: str, name: str) -> Thread:
    """Its docstring and opening comments are all the prose that it has, and its name is the title."""
    source = Source.of(plain(text))
    if not source:
        raise BadInput(f"{name} does not compile: {syntax_error(plain(text))}")
    opening = re.match(r"(?:#.*\n|[ \t\r]*+\n)*+", text)
    comments = re.sub(r"(?m)^#+!?", "", opening[0]) if opening else ""
    prose = f"{comments}\n{ast.get_docstring(source.tree) or ''}"
    file = Attachment(name=f"{Path(name).stem}.py", text=text)
    return Thread(title=Path(name).stem.replace("_", " "), body=prose, attachments=[file])
