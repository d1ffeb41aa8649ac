"""A verdict as an Answer, and as the comment on its issue."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from repro_runner.records.result import Result
from triagebot.answer.charts import charts_of
from triagebot.answer.markdown import MAX_COMMENT_CHARACTERS, markdown
from triagebot.answer.model import Answer, Block, Folded, Footer, Heading, Listing, Notes, Table
from triagebot.answer.text import Text
from triagebot.answer.words.cases import NumberedCase, cases_of, further_programs
from triagebot.answer.words.duplicates import Duplicate, duplicate_notes
from triagebot.answer.words.headlines import headline, machine_headline
from triagebot.answer.words.isolation import isolated_program
from triagebot.answer.words.notes import loop_notes, notes
from triagebot.answer.words.rows import machine_name, rows_of
from triagebot.report.spec import ReproSpec
from triagebot.verdict import History, MachineVerdict, Verdict

SHORT_CHARACTERS = 5_600  # a verdict is mailed to everyone on the issue; with the App's lines it stays under 6,000
LONG_CHARACTERS = 16_000
MOST_LINES = 20  # of a table or a list in a comment
_HOW_TO_HELP = Text(
    "A script that runs by itself on made-up data helps most. Edit the issue, and it will be read again."
)
_HOW_TO_FIND_A_LEAK = Text(
    "If the leak is somewhere in a larger application, `triagebot diagnose --out found -- python main.py` runs that "
    "on your own machine and looks for the op. It writes a small script with none of your code or data into "
    "`found/report.md`, which you can paste here."
)


@dataclass(frozen=True)
class _Layout:
    """What a comment holds besides its headline, and how long it may be with that."""

    limit: int
    tables: bool = True
    programs: bool = True
    extras: bool = True
    """The stack, a leak's output, the further cases' curves and output, and the other machines' tables."""
    most_notes: int = MOST_LINES


_LAYOUTS = (
    _Layout(SHORT_CHARACTERS),
    _Layout(SHORT_CHARACTERS, extras=False),
    _Layout(LONG_CHARACTERS, extras=False, programs=False),
    _Layout(MAX_COMMENT_CHARACTERS, extras=False, programs=False, tables=False, most_notes=5),
)


def verdict_answer(spec: ReproSpec, verdict: Verdict) -> Answer:
    tables = []
    if verdict.deciding:
        result = verdict.deciding.result
        tables = [_table(case, result) for case in cases_of(result)]
    return Answer(headline(spec, verdict), tables, notes(spec, verdict))


def _table(case: NumberedCase, result: Result) -> Table:
    return Table(rows_of(case.result), title=case.title if result.cases else Text(), charts=charts_of(case.result))


def shortened(table: Table, *, charts: bool) -> Table:
    """Cut the table down to the newest builds, for a comment."""
    return replace(table, rows=table.rows[-MOST_LINES:], charts=table.charts if charts else ())


def render_comment(
    spec: ReproSpec, verdict: Verdict, script: str | None, *, duplicates: Sequence[Duplicate] = ()
) -> str:
    """Write the fullest layout that keeps to its limit. If there is a `script`, the comment says how to get it."""
    answer, deciding = verdict_answer(spec, verdict), verdict.deciding
    for layout in _LAYOUTS:
        blocks: list[Block] = [Heading(answer.headline)]
        if deciding and layout.tables:
            blocks += _evidence(deciding, layout)
        blocks.append(Notes([*answer.notes[: layout.most_notes], *duplicate_notes(duplicates, verdict)]))
        if verdict.kind == "needs_info":
            blocks.append(_HOW_TO_HELP)
            if spec.symptom == "leak":
                blocks.append(_HOW_TO_FIND_A_LEAK)
        if deciding and layout.tables:
            blocks += isolated_program(History(deciding.leading))
            blocks += _other_machines(verdict, layout)
            details = [Notes(list(_how_it_ran(spec, verdict, deciding.result, layout)))]
            blocks.append(Folded(Text("Machine, repairs and program"), [*details, *_listings(spec, deciding, layout)]))
        comment = markdown([*blocks, _footer(verdict, bool(script))])
        if len(comment) <= layout.limit:
            break
    return comment


def _evidence(machine: MachineVerdict, layout: _Layout) -> Iterator[Block]:
    for case in cases_of(machine.result):
        is_in_full = layout.extras or case.result == machine.leading
        yield shortened(_table(case, machine.result), charts=is_in_full)
        if case.newest and case.printed and is_in_full and case.result.symptom != "leak":
            yield Listing(case.printed, Text("On {} it printed", case.newest.name), language="")


def _other_machines(verdict: Verdict, layout: _Layout) -> Iterator[Block]:
    for machine in verdict.machines:
        if machine is verdict.deciding:
            continue
        yield Text("On {}: {}", machine_name(machine.result.machine), machine_headline(machine))
        if layout.extras:
            yield Folded(Text("That machine's builds"), list(_evidence(machine, layout)))


def _how_it_ran(spec: ReproSpec, verdict: Verdict, result: Result, layout: _Layout) -> Iterator[Text]:
    for one in verdict.machines:
        machine = one.result.machine
        yield Text(
            "Ran on {name} with {ram:size} of RAM, device {device:prose}, sandbox {sandbox}.",
            name=machine_name(machine),
            ram=machine.ram_bytes,
            device=one.result.device,
            sandbox=machine.sandbox,
        )
    for build in result.builds[-MOST_LINES:]:
        if build.commit:
            yield Text("{} is commit {}.", build.name, build.commit)
    if not spec.is_drafted:
        for repair in spec.repairs[:MOST_LINES]:
            yield Text("Repair: {:prose}", repair)
    if spec.arguments:
        yield Text("Arguments: {}", " ".join(spec.arguments))
    for name, value in list(spec.environment.items())[:MOST_LINES]:
        yield Text("Variable: {}", f"{name}={value}")
    yield from loop_notes(result)
    if spec.code and not spec.is_drafted and not layout.programs:
        yield Text(
            "The program is too long to repeat here. Lines are counted from the start of `PROGRAM` in the script."
        )


def _listings(spec: ReproSpec, machine: MachineVerdict, layout: _Layout) -> Iterator[Listing]:
    if layout.extras:
        yield from _stack_and_output(machine.result)
    if not layout.programs:
        return
    if spec.code and not spec.is_drafted:
        yield Listing(spec.code, Text("The program that ran, in which the lines above are counted"))
    for case in further_programs(spec, machine.result):
        yield Listing(case.code, Text("The program of {}", case.label))


def _stack_and_output(result: Result) -> Iterator[Listing]:
    for build in reversed(result.builds):
        if build.failure and build.failure.stack:
            yield Listing(build.failure.stack, Text("The stack on {}", build.name), language="")
            break
    # A leak's output is mostly its progress, so it is folded away.
    for case in cases_of(result):
        if case.newest and case.printed and case.result.symptom == "leak":
            which = Text(", in {},", case.name) if result.cases else Text()
            yield Listing(case.printed, Text("On {}{} it printed", case.newest.name, which), language="")


def _footer(verdict: Verdict, has_script: bool) -> Footer:
    if verdict.deciding is None:
        return Footer(Text("The report was read by fixed rules, with no language model."))
    text = Text("Measured, and judged by fixed rules, with no language model.")
    if has_script:
        text += Text(" To run it on your own Mac, comment `/repro script`.")
    return Footer(text)
