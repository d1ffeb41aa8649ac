"""What can still be run for a report that has no program of its own: a test that it names, or our draft for its op."""

from dataclasses import replace

from repro_runner.records.claims import MAX_FURTHER_TESTS, DisabledTest
from triagebot.report.claims.disabled import named_tests
from triagebot.report.claims.named_op import named_op, op_hints
from triagebot.report.claims.versions import VERSIONS_HEADING
from triagebot.report.spec import OmittedCase, ReproSpec

MOST_CHARACTERS = 20_000  # from each end of the body
_PLACE = "the title and the body"


def without_own_code(spec: ReproSpec, body: str) -> ReproSpec:
    """The spec with its `test` or its `named_op`. One whose own code runs stays as it is."""
    if spec.runnable or spec.test:
        return spec
    if len(body) > 2 * MOST_CHARACTERS:
        body = f"{body[:MOST_CHARACTERS]}\n{body[-MOST_CHARACTERS:]}"
    if tests := named_tests(spec.title, body):
        return _with_tests(spec, tests)
    # The output of collect_env lists the CPU's flags and other figures that read like dtypes and shapes.
    text = VERSIONS_HEADING.split(body.partition("Is debug build")[0], maxsplit=1)[0]
    op = named_op(spec.title[:1000], text, spec.error_message)
    if op is None or (spec.obstacle and not spec.missing):  # its own code is whole, and waits for something else
        return spec
    hints = op_hints(op, spec.title[:1000], text)
    if spec.symptom == "slow" and not (hints.shapes and spec.slowdown):
        return spec  # torch's samples are so small that any GPU is slower on them than the CPU
    return spec.model_copy(update={"named_op": op, "op_hints": hints, "sources": spec.sources | {"named_op": _PLACE}})


def _with_tests(spec: ReproSpec, tests: list[DisabledTest]) -> ReproSpec:
    """The first test runs, with the others of its file. The rest are named as not run."""
    first, *others = tests
    further = [test for test in others if test.path == first.path][:MAX_FURTHER_TESTS]
    left_out = [test.label for test in others if test not in further]
    omitted = list(spec.omitted_cases)
    if left_out:
        label = left_out[0] if len(left_out) == 1 else f"{left_out[0]} and {len(left_out) - 1} more tests"
        omitted.append(
            OmittedCase(label=label, reason=f"a run takes one file, and {MAX_FURTHER_TESTS + 1} of its tests")
        )
    unused: dict[str, object] = {"code": "", "arguments": [], "repairs": [], "missing": [], "obstacle": None}
    sources = spec.sources | {"test": _PLACE, "symptom": _PLACE}
    read = {"test": replace(first, further=further), "symptom": "disabled_test", "sources": sources}
    return spec.model_copy(update={**read, "omitted_cases": omitted, **unused})
