"""What can still be run for a report that has no program of its own: a test that it names, or our draft for its op."""

from triagebot.report.claims.disabled import named_test
from triagebot.report.claims.named_op import named_op, op_hints
from triagebot.report.patterns import phrase
from triagebot.report.spec import ReproSpec

MOST_CHARACTERS = 20_000  # from each end of the body
# The output of collect_env lists the CPU's flags and other figures that read like dtypes and shapes.
_VERSIONS = phrase(r"^#{1,4} *Versions?\b|^Collecting environment|^Is debug build", "### Versions", "In all versions")
_PLACE = "the title and the body"


def without_own_code(spec: ReproSpec, body: str) -> ReproSpec:
    """The spec with its `test` or its `named_op`. One whose own code runs stays as it is."""
    if spec.runnable or spec.test:
        return spec
    if len(body) > 2 * MOST_CHARACTERS:
        body = f"{body[:MOST_CHARACTERS]}\n{body[-MOST_CHARACTERS:]}"
    if test := named_test(spec.title, body):
        sources = spec.sources | {"test": _PLACE, "symptom": _PLACE}
        unused: dict[str, object] = {"code": "", "arguments": [], "repairs": [], "missing": [], "obstacle": None}
        return spec.model_copy(update={"test": test, "symptom": "disabled_test", "sources": sources, **unused})
    text = _VERSIONS.split(body, maxsplit=1)[0]
    op = named_op(spec.title[:1000], text, spec.error_message)
    if op is None or (spec.obstacle and not spec.missing):  # its own code is whole, and waits for something else
        return spec
    hints = op_hints(op, spec.title[:1000], text)
    if spec.symptom == "slow" and not (hints.shapes and spec.slowdown):
        return spec  # torch's samples are so small that any GPU is slower on them than the CPU
    return spec.model_copy(update={"named_op": op, "op_hints": hints, "sources": spec.sources | {"named_op": _PLACE}})
