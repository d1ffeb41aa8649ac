"""The words of `triagebot diagnose`: its answer, its JSON, and the issue that it drafts."""

from collections.abc import Iterator
from dataclasses import replace

from repro_runner.probe.backends import BACKENDS
from repro_runner.records.checking import as_json
from repro_runner.records.diagnosis import Diagnosis, Doubt, Ending, Holder
from repro_runner.records.evidence import Memory
from repro_runner.records.result import Result
from triagebot.answer.charts import charts_of
from triagebot.answer.markdown import markdown
from triagebot.answer.model import Answer, Block, Heading, Json, Listing, Notes, Table
from triagebot.answer.text import Text, first_few, joined
from triagebot.answer.words.leaks import WHEN, allocation_note, cause_of, leak_headline

UNIT = "torch call"
SIGNATURE = Text("This report was drafted by `triagebot diagnose`.")

_ENDINGS: dict[Ending, Text] = {
    "evidence": Text("The application was ended once the evidence sufficed."),
    "time": Text("The application was ended when the time was up."),
    "memory": Text("The application was ended before it could take more memory."),
    "interrupted": Text("The application was ended on Ctrl-C."),
    "finished": Text("The application ended by itself."),
    "failed": Text("The application ended with an error."),
}
_DOUBTS: dict[Doubt, Text] = {
    "failed": Text("the application failed"),
    "no_work": Text("the application did no work on the device"),
    "too_little_work": Text("the application did too little work to judge"),
    "filling": Text("a bounded cache of the application's is still filling"),
    "stopped_growing": Text("memory grew for most of the time, and then stayed level"),
    "one_step": Text("memory rose by one step, which may be the first of many"),
    "unsteady": Text("memory neither grows steadily nor stays level"),
}


def diagnosis_answer(diagnosis: Diagnosis) -> Answer:
    charts = charts_of(as_result(diagnosis), UNIT)
    listings = [Listing(diagnosis.isolated.program)] if diagnosis.isolated else []
    return Answer(headline(diagnosis), [Table([], charts=charts)], list(filter(None, _notes(diagnosis))), listings)


def as_result(diagnosis: Diagnosis) -> Result:
    """Give it the form from which charts are drawn."""
    device, machine = diagnosis.device, diagnosis.machine
    return Result(job_id="diagnose", symptom="leak", device=device, machine=machine, builds=[diagnosis.build])


def diagnosis_json(diagnosis: Diagnosis) -> Json:
    build, memory = diagnosis.build, diagnosis.build.memory or Memory()
    is_kept = build.outcome == "shows" and bool(diagnosis.holders)
    return {
        "outcome": build.outcome,
        "counter": memory.counter,
        "leak_cause": build.leak_cause,
        "leaking_op": build.leaking_op,
        "leaking_ops": [as_json(leak) for leak in build.leaking_ops],
        "relief": build.relief,
        "allocated_in": build.allocated_in,
        "line": diagnosis.line,
        "explanation": "kept_by_program" if is_kept else None,
        "variable": diagnosis.holders[0].name if is_kept else None,
        "calls": memory.iterations,
        "seconds": diagnosis.seconds,
        "bytes_per_second": _bytes_per_second(diagnosis) if memory.counter else None,
        "ending": diagnosis.ending,
        "error": diagnosis.error or None,
        "version": build.version,
        **diagnosis_answer(diagnosis).json(),
    }


def progress_line(memory: Memory, seconds_left: float) -> str:
    growth = Text("no leak so far")
    if memory.counter:
        growth = Text("{:prose} memory has gained {:size}", memory.counter, memory.grown_bytes or 0)
    return str(Text("triagebot: {:,} torch calls, {}; {:.0f} s left", memory.iterations, growth, max(seconds_left, 0)))


def headline(diagnosis: Diagnosis) -> Text:
    build = diagnosis.build
    if diagnosis.doubt:
        return Text("Unsure: {}.", _DOUBTS[diagnosis.doubt])
    if build.outcome == "clear":
        return Text("No leak: the application's memory stayed level.")
    if diagnosis.holders:
        return Text("It leaks: the memory is held by the application's own {}.", _named(diagnosis.holders[0]))
    if build.leaking_op:
        return Text("It leaks. {}", leak_headline(build, is_gone=False))
    return Text("It leaks, but no op and no variable was found that accounts for it.")


def _named(holder: Holder) -> Text:
    return Text("{} in {}", holder.name, holder.file)


def _bytes_per_second(diagnosis: Diagnosis) -> float:
    memory = diagnosis.build.memory or Memory()
    return (memory.bytes_per_iteration or 0) * memory.iterations / max(diagnosis.seconds, 0.001)


def _notes(diagnosis: Diagnosis) -> Iterator[Text | None]:
    build = diagnosis.build
    if diagnosis.line and build.leaking_op:
        how = Text("makes the forward call of") if "backward" in build.leaking_op else Text("calls")
        yield Text("The application {} {} at {}.", how, build.leaking_op, diagnosis.line)
    if len(build.leaking_ops) > 1:
        yield from map(cause_of, build.leaking_ops[:3])
    yield from (_holders_note(diagnosis), _relief_note(diagnosis), allocation_note(build), _measurement(diagnosis))
    if diagnosis.error:
        yield Text("The application's error: {}", diagnosis.error[:400])
    yield from (_ENDINGS[diagnosis.ending], _next_step(diagnosis))


def _measurement(diagnosis: Diagnosis) -> Text | None:
    memory = diagnosis.build.memory or Memory()
    work = Text("{:,} torch calls in {:duration}", memory.iterations, diagnosis.seconds)
    if memory.counter:
        growth = Text("{:prose} memory grew by {:size} a second", memory.counter, _bytes_per_second(diagnosis))
        return Text("Over {}, {}.", work, growth)
    if diagnosis.build.outcome == "clear":
        unseen = (memory.noise_floor or 0) * memory.iterations
        return Text("That is over {}, in which growth of less than {:size} could not be seen.", work, unseen)
    if memory.rates:
        counter = max(memory.rates, key=lambda each: memory.rates[each])
        grown = memory.rates[counter] * memory.iterations
        return Text("Over {}, {:prose} memory grew by {:size}, which may be a leak.", work, counter, grown)
    return Text("It was judged on {}.", work) if memory.iterations else None


def _holders_note(diagnosis: Diagnosis) -> Text | None:
    if not diagnosis.holders:
        return None
    names = first_few([_named(holder) for holder in diagnosis.holders])
    if diagnosis.build.outcome == "clear":
        return Text("The numbers that it collects in {} were set aside.", names)
    if diagnosis.build.outcome != "shows":
        return Text("What grows is held by {}.", names)
    return Text(
        "This is no bug of torch's: what grows is held by {}. A tensor that is kept also keeps its graph, so keep "
        "only `.item()` or `.detach().cpu()` of what is needed later, and give a list or a cache a limit. If it has "
        "one, watch for longer with `--seconds`.",
        names,
    )


def _relief_note(diagnosis: Diagnosis) -> Text | None:
    relief = diagnosis.build.relief
    if relief is None:
        return None
    if relief == "none":
        return Text("Calling `synchronize` or `empty_cache` did not stop the growth.")
    call = f"torch.{diagnosis.device}.{relief}()"
    return Text("Relief: call {} in each step. With frequent calls of it, memory stayed level.", call)


def _next_step(diagnosis: Diagnosis) -> Text | None:
    build = diagnosis.build
    if diagnosis.doubt == "failed":
        return Text("To settle it, mend that error and run this again.")
    if diagnosis.doubt == "no_work":
        return Text(
            "Only work on {:prose} in the application's first process is seen. To settle it, name its device with "
            "`--device`, start the script that does the work, or give a long start-up more `--seconds`.",
            BACKENDS[diagnosis.device].title,
        )
    needs_more = diagnosis.doubt or (build.outcome == "shows" and not build.leaking_op and not diagnosis.holders)
    if needs_more and diagnosis.ending in ("finished", "failed"):
        return Text("To learn more, make the application work for longer, such as with more steps or epochs.")
    if diagnosis.doubt:
        return Text("To settle it, watch for longer, with a larger `--seconds`.")
    if build.leaking_op and diagnosis.isolated is None:
        return Text("No issue was drafted, since no plain program on made-up values showed the leak.")
    return None


def issue_markdown(diagnosis: Diagnosis) -> str | None:
    """Draft the issue, which names nothing of the application's. None if there is no program to show the leak."""
    call, build, machine = diagnosis.isolated, diagnosis.build, diagnosis.machine
    if call is None:
        return None
    leak, device = build.leaking_ops[0], BACKENDS[diagnosis.device].title
    when = WHEN[leak.cause or "per_call"]
    title = Text("{:prose} memory leak in {} {}", device, leak.op, when)
    growth = Text("On {:prose}, {:prose} memory grows without bound in this loop.", device, leak.counter)
    versions = [f"PyTorch version: {build.version}", f"Python version: {diagnosis.python}"]
    versions += [f"OS: {machine.system}", f"CPU: {machine.chip}"]
    # A native function of the application's own, or a class of its own, would give a name away.
    is_torchs = (build.allocated_in or "").startswith(("at::", "c10::", "torch::"))
    facts = [_relief_note(diagnosis), allocation_note(replace(build, piling_up=[])) if is_torchs else None]
    blocks: list[Block] = [
        Heading(Text("🐛 Describe the bug")),
        joined([growth, cause_of(leak), Text("I expected memory to stay level.")], " "),
        Listing(call.program),
        Notes(list(filter(None, facts))),
        SIGNATURE,
        Heading(Text("Versions")),
        Listing("\n".join(versions), language=""),
    ]
    return f"# {title.markdown()}\n\n{markdown(blocks)}"
