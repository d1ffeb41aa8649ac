"""The words for a symptom that a second experiment removed: what was changed, and what the reporter can do."""

from collections.abc import Iterator

from repro_runner.records.base import Device, Mistake
from repro_runner.records.evidence import Explanation
from triagebot.answer.text import Text, joined
from triagebot.answer.words.rows import at_line
from triagebot.verdict import History

_RULES: dict[Mistake | None, Text] = {
    "numpy_of_device_tensor": Text("NumPy cannot read a tensor that is on the GPU"),
    "numpy_of_graph_tensor": Text("NumPy cannot read a tensor that requires a gradient"),
    "float64": Text("MPS has no float64"),
    "mixed_devices": Text("the tensors of one call have to be on one device"),
    "cpu_generator": Text("a generator has to be on the device that it draws for"),
    None: Text("it is not allowed"),
}
_CUTS = {
    "total": Text("Add `loss.item()` or `loss.detach()` to it, in place of the loss itself."),
    "state": Text(
        "Call `.detach()` on it between steps, or run the loop under `torch.no_grad()` if it does not train."
    ),
}


def _remedy(mistake: Mistake | None, device: Device) -> Text:
    """Name the change after which the program ran."""
    remedies: dict[Mistake | None, Text] = {
        "numpy_of_device_tensor": Text("Copy the tensor to the CPU first, with `.detach().cpu()`"),
        "numpy_of_graph_tensor": Text("Take the tensor out of the graph first, with `.detach()`"),
        "float64": Text("Use float32 there, for example with `.float()`"),
        "mixed_devices": Text("Move the model and all of its inputs to the GPU, with {}", f'.to("{device}")'),
        "cpu_generator": Text("Make the generator with {}", f'torch.Generator("{device}")'),
        None: Text("Mend that call"),
    }
    return remedies[mistake]


def explanation_headline(explanation: Explanation) -> Text:
    subject = explanation.subject or ""
    if explanation.kind == "rounding" and subject:
        return Text("Explained: {} has several right answers, and the devices differ in which.", subject)
    if explanation.kind == "rounding":
        return Text("Explained: the difference that shows here is ordinary rounding.")
    if explanation.kind == "random_numbers":
        return Text("Explained: the two devices draw different random numbers from one seed.")
    if explanation.graph_behind:
        return Text("Explained: the memory that grows here is the autograd graph behind the program's {}.", subject)
    if explanation.kind == "kept_by_program":
        return Text("Explained: the memory that grows here is held by the program's {}.", subject)
    where, rule = at_line(explanation.line), _RULES[explanation.mistake]
    return Text("Explained: torch refuses the call{} by design, because {}.", where, rule)


def explanation_notes(history: History) -> Iterator[Text]:
    explanation = history.newest.explanation
    assert explanation
    experiment = _experiment_and_advice(explanation, history.device)
    if history.newest.outcome != "shows":
        yield Text("Besides the bug, the program has a snag of its own. {}", experiment)
        return
    yield experiment
    unexplained = joined(build.name for build in history.showing if build.explanation is None)
    if unexplained:
        yield Text("That does not account for what shows on {}, which may have a real bug as well.", unexplained)
    yield Text("If it still happens after that change, please post the changed program, and it will be run too.")


def _experiment_and_advice(explanation: Explanation, device: Device) -> Text:
    subject, where = explanation.subject or "", at_line(explanation.line)
    if explanation.kind == "rounding" and subject:
        return Text(
            "torch leaves open the order of ties and the signs of vectors. The result of {subject}{where} has every "
            "property that torch promises, and with the CPU's choice in its place the comparison passes. Comparing "
            "what the answers have in common, such as sorted values or a reconstructed matrix, avoids this.",
            subject=subject,
            where=where,
        )
    if explanation.kind == "rounding":
        return Text(
            "Every op is as close to its float64 result as its dtype allows, and the comparison{where} passes once "
            "it allows for rounding. A GPU adds numbers in another order than a CPU, so their last digits differ. "
            "Comparing with a tolerance that suits the dtype, such as with `torch.testing.assert_close`, avoids this.",
            where=where,
        )
    if explanation.kind == "random_numbers":
        return Text(
            "This is easy to run into: each device has a generator of its own, so {subject}{where} gives other "
            "numbers on the GPU. With the same numbers on both devices, the comparison passes. Drawing them on the "
            "CPU and then moving them with {move} avoids this.",
            subject=subject,
            where=where,
            move=f'.to("{device}")',
        )
    if explanation.graph_behind:
        return Text(
            "This is easy to run into: {subject} is computed from its own last value in the loop{where}, so it keeps "
            "the graph of every earlier step. When it is detached in each step, memory stays level. {remedy}",
            subject=subject,
            where=where,
            remedy=_CUTS[explanation.graph_behind],
        )
    if explanation.is_enlarged:
        return Text(
            "The loop{where} makes the tensors in {subject} larger in each step. Apart from their size, memory stays "
            "level. To bound it, keep only their newest part.",
            subject=subject,
            where=where,
        )
    if explanation.kind == "kept_by_program":
        return Text(
            "This is easy to run into: {subject} gains entries in the loop{where}, and a tensor that is kept also "
            "keeps its graph. When it is emptied on each iteration, memory stays level. Keeping "
            "`.item()` or `.detach().cpu()` of only what is needed later avoids this.",
            subject=subject,
            where=where,
        )
    return Text(
        "This is easy to run into. {remedy}: with that change to {subject}{where}, the program runs to its end.",
        remedy=_remedy(explanation.mistake, device),
        subject=subject,
        where=where,
    )
