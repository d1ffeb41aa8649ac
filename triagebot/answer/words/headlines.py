"""The first line of a verdict, which has to be enough for a maintainer who reads no further."""

from collections.abc import Callable

from repro_runner.judge.comparison import channel_of
from repro_runner.probe.backends import BACKENDS
from repro_runner.records.evidence import BuildResult
from triagebot.answer.text import Text, first_few, joined
from triagebot.answer.words.cases import cases_of
from triagebot.answer.words.explanations import explanation_headline
from triagebot.answer.words.isolation import by_op, changes_of
from triagebot.answer.words.leaks import leak_headline
from triagebot.answer.words.rows import first_wrong_op, machine_name
from triagebot.report.spec import ReproSpec
from triagebot.verdict import FIXED, History, MachineVerdict, Verdict, VerdictKind, leak_rate

_WITHOUT_A_RUN: dict[VerdictKind, Text] = {
    "out_of_scope": Text("Out of scope: this is not an MPS bug report."),
    "needs_info": Text("More information is needed to reproduce this."),
}


def headline(spec: ReproSpec, verdict: Verdict) -> Text:
    deciding = verdict.deciding
    if deciding is None:
        return _WITHOUT_A_RUN.get(verdict.kind, Text("This could not be run."))
    sentences = [machine_headline(deciding)]
    if spec.is_drafted:
        sentences.append(Text("That is with a program of our own."))
    left_out = [case.label for case in deciding.cases_not_run]
    if left_out:
        sentences.append(Text("Programs in the thread that were not run: {}.", first_few(left_out)))
    if len({machine.kind for machine in verdict.machines}) > 1:
        sentences.append(Text("That is on {}; the machines differ.", machine_name(deciding.result.machine)))
    return joined(sentences, " ")


def machine_headline(machine: MachineVerdict) -> Text:
    sentences = [_finding_on_all_programs(machine)]
    leading = machine.leading
    history = History(leading)
    named = [build for build in history.showing if build.leaking_op]
    if named and machine.kind != "explained":
        newest = history.newest
        is_gone = newest.outcome == "clear" or (machine.kind == "improved" and not newest.leaking_op)
        sentences.append(leak_headline(named[-1], is_gone))
    if leading.control and leading.control.outcome == "shows" and machine.kind != "explained":
        device = BACKENDS[leading.device].title
        sentences.append(Text("It shows on the CPU too, so the cause is not specific to {:prose}.", device))
    absent = [build.name for build in leading.builds if build.outcome == "not_run"]
    if absent and machine.kind != "cannot_run":
        sentences.append(Text("Not run: {}.", first_few(absent)))
    return joined(sentences, " ")


def _finding_on_all_programs(machine: MachineVerdict) -> Text:
    history, cases = History(machine.leading), cases_of(machine.result)

    def cases_that_are(*kinds: VerdictKind) -> Text:
        return joined([case.name for case in cases if case.kind in kinds], " and ")

    if machine.kind == "partly_fixed" and history.newest.outcome == "shows":
        gone, showing = cases_that_are(*FIXED, "partly_fixed"), cases_that_are("reproducible", "improved")
        return Text(
            "Partly fixed: on {} it is gone in {}, and still shows in {}.", _named(history.newest), gone, showing
        )
    if machine.kind == "partly_fixed" and not history.failing_neighbours:
        return _fixed_but_for_the_rest(machine, history)
    finding, alike = _FINDINGS[machine.kind](history), cases_that_are(machine.kind)
    if len(cases) == 1 or machine.kind in ("not_reproduced", "cannot_run") or not alike:
        return finding
    if all(case.kind == machine.kind for case in cases):
        return Text("{} That holds for all {} cases.", finding, len(cases))
    unseen = cases_that_are("not_reproduced")
    if unseen:
        return Text("{} That is for {}; no build showed {}.", finding, alike, unseen)
    return Text("{} That is for {}.", finding, alike)


def _named(build: BuildResult) -> str:
    return build.version or build.name


def _regressed(history: History) -> Text:
    assert history.stable
    return Text("Regressed: it shows on {}, and not on {}.", _named(history.newest), _named(history.stable))


def _improved(history: History) -> Text:
    assert history.leakier
    before, now = leak_rate(history.leakier), leak_rate(history.newest)
    return Text(
        "Improved, not fixed: the leak fell {times:factor} times, from {before:size} per {unit:prose} on {older} to "
        "{now:size} on {newest}.",
        times=before / now,
        before=before,
        unit=history.leakier.memory.unit if history.leakier.memory else "iteration",
        older=_named(history.leakier),
        now=now,
        newest=_named(history.newest),
    )


def _reproducible(history: History) -> Text:
    return Text("Reproducible on {}.", _named(history.newest))


def _explained(history: History) -> Text:
    assert history.newest.explanation
    return explanation_headline(history.newest.explanation)


def _changed(history: History) -> Text:
    last_shown, newest = _named(history.showing[-1]), _named(history.newest)
    other_way = Text("gives a wrong result") if history.newest.divergence else Text("fails in another way")
    return Text("Changed, not fixed: it shows on {}, and {} {}.", last_shown, newest, other_way)


def _fixed_but_for_a_neighbour(history: History) -> Text:
    failures = [
        Text("{} still fails {}", op, changes_of(neighbours))
        for op, neighbours in by_op(history.failing_neighbours, history).items()
    ]
    return Text(
        "Partly fixed: the program passes on {}, but {}.", _named(history.newest), joined(failures[:2], ", and ")
    )


def _fixed_but_for_the_rest(machine: MachineVerdict, history: History) -> Text:
    """Words a fix that is held back by a wrong op, or by a case that was not run."""
    wrong = list(dict.fromkeys(map(first_wrong_op, machine.wrong_ops)))
    rest = Text("values are wrong in {}", first_few(wrong)) if wrong else Text("not all of the thread was checked")
    return Text("Partly fixed: the reported symptom is gone on {}, but {}.", _named(history.newest), rest)


def _fixed_in_stable(history: History) -> Text:
    releases = [build for build in history.wholly_clear if channel_of(build.version) == "release"]
    return Text("Fixed in stable: {}.", _gone_in(releases[0], history))


def _fixed_in_nightly(history: History) -> Text:
    first_clear = history.wholly_clear[0]
    where = Text("a source build") if channel_of(first_clear.version) == "source" else Text("nightly")
    return Text("Fixed in {}: {}.", where, _gone_in(first_clear, history))


def _gone_in(clear: BuildResult, history: History) -> Text:
    return Text("it shows on {} and is gone in {}", _named(history.showing[-1]), _named(clear))


_FINDINGS: dict[VerdictKind, Callable[[History], Text]] = {
    "regressed": _regressed,
    "improved": _improved,
    "reproducible": _reproducible,
    "explained": _explained,
    "changed": _changed,
    "partly_fixed": _fixed_but_for_a_neighbour,
    "fixed_in_stable": _fixed_in_stable,
    "fixed_in_nightly": _fixed_in_nightly,
    "not_reproduced": lambda history: Text("Not reproduced on any build that ran."),
    "cannot_run": lambda history: Text("This could not be run on any build."),
    "inconclusive": lambda history: Text("Inconclusive: these runs do not settle it."),
}
