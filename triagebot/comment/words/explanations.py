"""The words for a symptom that a second experiment removed: what was changed, and what the reporter can do."""

from collections.abc import Iterator

from repro_runner.records.base import Device, Mistake
from repro_runner.records.evidence import Explanation
from triagebot.comment.words.rows import Quote
from triagebot.verdict import History

# What torch refuses, and the change after which the program ran.
_MISTAKES: dict[Mistake, tuple[str, str]] = {
    "numpy_of_device_tensor": (
        "NumPy cannot read a tensor that is on the GPU",
        "Copy the tensor to the CPU first, with {cpu}",
    ),
    "numpy_of_graph_tensor": (
        "NumPy cannot read a tensor that requires a gradient",
        "Take the tensor out of the graph first, with {detach}",
    ),
    "float64": ("MPS has no float64", "Use float32 there, for example with {float}"),
    "mixed_devices": (
        "the tensors of one call have to be on one device",
        "Move the model and all of its inputs to the GPU, with {to}",
    ),
    "cpu_generator": (
        "a generator has to be on the device that it draws for",
        "Make the generator with {generator}",
    ),
}
_CODE = {
    "cpu": ".detach().cpu()",
    "detach": ".detach()",
    "float": ".float()",
    "to": '.to("{device}")',
    "generator": 'torch.Generator("{device}")',
    "item": ".item()",
    "close": "torch.testing.assert_close",
}


def _at(explanation: Explanation) -> str:
    return f" at line {explanation.line}" if explanation.line else ""


def explanation_headline(explanation: Explanation, quote: Quote) -> str:
    if explanation.kind == "rounding" and explanation.subject:
        return f"Explained: {quote(explanation.subject)} has several right answers, and the devices differ in which."
    if explanation.kind == "rounding":
        return "Explained: the difference that shows here is ordinary rounding."
    if explanation.kind == "random_numbers":
        return "Explained: the two devices draw different random numbers from one seed."
    if explanation.kind == "kept_by_program":
        return f"Explained: the memory that grows here is held by the program's {quote(explanation.subject or '')}."
    rule = _MISTAKES[explanation.mistake][0] if explanation.mistake else "it is not allowed"
    return f"Explained: torch refuses the call{_at(explanation)} by design, because {rule}."


def explanation_notes(history: History, quote: Quote) -> Iterator[str]:
    explanation = history.newest.explanation
    assert explanation
    experiment = _experiment_and_advice(explanation, history.device, quote)
    if history.newest.outcome != "shows":
        yield f"Besides the bug, the program has a snag of its own. {experiment}"
        return
    yield experiment
    unexplained = [quote(build.name) for build in history.showing if build.explanation is None]
    if unexplained:
        yield f"That does not account for what shows on {', '.join(unexplained)}, which may have a real bug as well."
    yield "If it still happens after that change, please post the changed program, and it will be run too."


def _experiment_and_advice(explanation: Explanation, device: Device, quote: Quote) -> str:
    code = {name: quote(text.format(device=device)) for name, text in _CODE.items()}
    subject, where = quote(explanation.subject or ""), _at(explanation)
    if explanation.kind == "rounding" and explanation.subject:
        return (
            f"torch leaves open the order of ties and the signs of vectors. The result of {subject}{where} has every "
            "property that torch promises, and with the CPU's choice in its place the comparison passes. Comparing "
            "what the answers have in common, such as sorted values or a reconstructed matrix, avoids this."
        )
    if explanation.kind == "rounding":
        return (
            f"Every op is as close to its float64 result as its dtype allows, and the comparison{where} passes once "
            "it allows for rounding. A GPU adds numbers in another order than a CPU, so their last digits differ. "
            f"Comparing with a tolerance that suits the dtype, such as with {code['close']}, avoids this."
        )
    if explanation.kind == "random_numbers":
        return (
            f"This is easy to run into: each device has a generator of its own, so {subject}{where} gives other "
            "numbers on the GPU. With the same numbers on both devices, the comparison passes. Drawing them on the "
            f"CPU and then moving them with {code['to']} avoids this."
        )
    if explanation.kind == "kept_by_program":
        return (
            f"This is easy to run into: {subject} gains entries in the loop{where}, and a tensor that is kept also "
            "keeps its graph. When it is emptied on each iteration, memory stays level. Keeping "
            f"{code['item']} or {code['cpu']} of only what is needed later avoids this."
        )
    advice = _MISTAKES[explanation.mistake][1].format(**code) if explanation.mistake else "Mend that call"
    return f"This is easy to run into. {advice}: with that change to {subject}{where}, the program runs to its end."
