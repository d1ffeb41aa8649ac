"""What to try after an inconclusive verdict."""

from repro_runner.records.base import Symptom
from repro_runner.records.evidence import BuildResult
from triagebot.answer.text import Text
from triagebot.verdict import History, MachineVerdict, kind_of

_MORE_TIME = Text("give it more time, by a larger `--seconds` on the command line")
_AFTER_UNSURE: dict[Symptom, Text] = {
    "leak": Text("{}, or make the loop's body quicker. A longer curve tells a slow leak from noise", _MORE_TIME),
    "wrong_result": Text("end the program with `torch.testing.assert_close` on the result and what it should be"),
    "slow": Text("make the program time the slow call beside one that is as fast as it should be, on an idle machine"),
}


def next_step(machine: MachineVerdict) -> Text:
    """Name the one change that is likeliest to settle it."""
    return Text("To settle it, {}.", _change(machine))


def _change(machine: MachineVerdict) -> Text:
    program = machine.leading
    history = History(program)
    if not history.ran:
        return Text("change the first program so that it runs here, since the table says what stopped it")
    if kind_of(program) != "inconclusive":  # only another reading, or code that nobody blames, showed something
        return Text("say in the report what goes wrong, and paste the error or the output that shows it")
    since = history.since_last_shown or history.ran
    unsettled = [build for build in since if build.outcome != "clear"]
    if unsettled:
        return _for_a_build(unsettled[-1], program.symptom)
    shown = history.showing[-1]
    if any(build.version == shown.version for build in since):
        return Text("compare builds of different versions, since {} both showed it and passed", shown.version or "")
    libraries = [library for build in since for library in history.other_suspects(shown, build)]
    if libraries:
        return Text("give every build the same version of {}, or show the bug in plain torch", libraries[0])
    return Text(
        "make the bug show more often, for example by repeating the failing call in a loop, since these counts do not "
        "rule out luck"
    )


def _for_a_build(build: BuildResult, symptom: Symptom) -> Text:
    if build.outcome == "other_failure":
        return Text(
            "look at how it fails on {}. If that is the bug, paste it into the report, or name its symptom with "
            "`/repro as` or `--symptom`. If not, change the program so that it gets past that",
            build.name,
        )
    if build.failure:
        return Text("change the program so that it gets past its failure on {}", build.name)
    if build.memory and build.memory.counter and "another finding" in build.reason:
        return Text("run it on the reporter's version of torch and of macOS, since only a far smaller leak shows here")
    if build.unchecked_ops or build.divergence:
        return _AFTER_UNSURE["wrong_result"]
    if symptom in _AFTER_UNSURE and "time budget" not in build.reason:
        return _AFTER_UNSURE[symptom]
    return Text("make sure that the program runs to its end: make it smaller, or {}", _MORE_TIME)
