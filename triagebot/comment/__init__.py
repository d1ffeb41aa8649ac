"""Verdict to Markdown, with no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, Template

from repro_runner.records.base import Outcome
from triagebot.comment.drawing.charts import charts_of
from triagebot.comment.text import inert
from triagebot.comment.text.packing import unpacker
from triagebot.comment.text.prose import CLOSING_LINK, prose
from triagebot.comment.text.units import size
from triagebot.comment.words.cases import cases_of, further_programs
from triagebot.comment.words.duplicates import duplicate_remark, quiet_link
from triagebot.comment.words.headlines import headline, machine_headline
from triagebot.comment.words.isolation import build_with_isolated_program
from triagebot.comment.words.notes import loop_notes, notes
from triagebot.comment.words.rows import OUTCOMES, machine_name, rows_of
from triagebot.report.spec import ReproSpec
from triagebot.signature import Duplicate
from triagebot.templating import template_environment
from triagebot.verdict import History, Verdict

__all__ = ["MAX_COMMENT_CHARACTERS", "comment_environment", "render_comment", "render_script_reply"]

MAX_COMMENT_CHARACTERS = 60_000  # GitHub refuses 65,536; the rest is room for the App's own lines
SHORT_CHARACTERS = 5_600  # a verdict is mailed to everyone on the issue; with the App's lines it stays under 6,000
LONG_CHARACTERS = 16_000
MARKS: dict[Outcome, str] = {"shows": "🔴", "clear": "🟢", "other_failure": "🟠", "unsure": "🟡", "not_run": "⚪"}


@dataclass(frozen=True)
class _Layout:
    """What a comment holds besides its headline, and how long it may be with that."""

    limit: int
    tables: bool = True
    programs: bool = True
    extras: bool = True
    """The stack, a leak's output, the further cases' curves and output, and the other machines' tables."""
    most_notes: int = 20


_LAYOUTS = (
    _Layout(SHORT_CHARACTERS),
    _Layout(SHORT_CHARACTERS, extras=False),
    _Layout(LONG_CHARACTERS, extras=False, programs=False),
    _Layout(MAX_COMMENT_CHARACTERS, extras=False, programs=False, tables=False, most_notes=5),
)


def render_comment(
    spec: ReproSpec, verdict: Verdict, script: str | None, *, duplicates: Sequence[Duplicate] = ()
) -> str:
    """The fullest layout that keeps to its limit. If there is a `script`, the comment says how to get it."""
    for layout in _LAYOUTS:
        comment = _template().render(
            spec=spec, verdict=verdict, has_script=bool(script), duplicates=duplicates, layout=layout
        )
        if len(comment) <= layout.limit:
            break
    return comment


def render_script_reply(script: str) -> str | None:
    """The script as it is, if a comment can hold it. A longer one is packed, in a program that only writes it out.

    None if even that is too long.
    """
    plain = _folded("Save this as `repro.py`, and run `python repro.py`.", "repro.py", script)
    if len(plain) <= MAX_COMMENT_CHARACTERS:
        return plain
    packed = _folded(
        "The script is longer than a comment may be, so it is packed. Save this as `unpack.py` and run it: it only "
        "writes `repro.py`. Read `PROGRAM` in that file, and then run `python repro.py`.",
        "unpack.py",
        unpacker(script),
    )
    return packed if len(packed) <= MAX_COMMENT_CHARACTERS else None


def _folded(instruction: str, name: str, code: str) -> str:
    return f"{instruction}\n\n<details><summary>{name}</summary>\n\n{inert.block(code, 'python')}\n\n</details>\n"


def comment_environment() -> Environment:
    """A fresh environment with what every comment needs: the filters that keep text inert, and a table's words."""
    environment = template_environment()
    environment.filters.update(code=inert.code, block=inert.block)
    environment.globals.update(
        cases_of=cases_of, rows_of=rows_of, charts_of=charts_of, quote=inert.code, marks=MARKS, outcomes=OUTCOMES
    )
    return environment


@cache
def _template() -> Template:
    environment = comment_environment()
    environment.filters.update(
        size=size,
        prose=lambda text: prose(text, inert.code),
        linked=lambda note: CLOSING_LINK.sub(r"[\g<label>](\g<url>).", note),
    )
    environment.globals.update(
        headline=headline,
        machine_headline=machine_headline,
        machine_name=machine_name,
        notes_of=notes,
        loop_notes=loop_notes,
        further_programs=further_programs,
        isolated_on=lambda program: build_with_isolated_program(History(program)),
        duplicate_remark=duplicate_remark,
        quiet_link=quiet_link,
    )
    return environment.get_template("comments/verdict.md.j2")
