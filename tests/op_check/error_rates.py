"""Runs the op check on the calls that torch's own OpInfo samples make, forward and backward, on stand-in devices.

`python -m tests.op_check.error_rates` prints the rates that the docs give.
"""

import sys
import warnings
from collections import Counter, defaultdict
from contextlib import suppress

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from repro_runner.probe.op_check.operands import OpCall, is_inexact, is_tensor, leaves
from repro_runner.probe.op_check.references import NO_VALUES, draws_random_numbers
from tests.op_check.devices import FAULTY, HEALTHY, PLANTED_ERROR, checker_of, cpu

DTYPES = (torch.float32, torch.float16, torch.bfloat16)
SAMPLES = 2  # of each entry in each dtype, spread over those that it has
# Their samples read uninitialised memory, or crash the CPU's half precision kernel.
LEFT_OUT = ("empty", "resize", "grid_sample", "as_strided", "jiterator", "sparse")


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.copies = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        call = OpCall(op, args, kwargs or {})
        is_plain = all(tensor.layout == torch.strided and not tensor.is_conj() for tensor in call.tensors)
        is_plain = is_plain and not any(tensor._is_zerotensor() for tensor in call.tensors)
        is_counted = is_plain and not call.is_view and call.name not in NO_VALUES
        copy = call.copied_to_cpu() if is_counted else None
        result = call.run()
        if copy and all(leaf.layout == torch.strided for leaf in leaves(result) if is_tensor(leaf)):
            self.copies.append(copy)
        return result


def calls_of(entry, dtype):
    wants_gradients = entry.supports_autograd and dtype in entry.supported_backward_dtypes("cpu")
    samples = list(entry.sample_inputs("cpu", dtype, requires_grad=wants_gradients))
    with Calls() as calls:
        for sample in samples[:: -max(len(samples) // SAMPLES, 1)][:SAMPLES]:
            with suppress(RuntimeError):
                results = leaves(entry(sample.input, *sample.args, **sample.kwargs))
                results = [result for result in results if is_tensor(result) and result.requires_grad]
                torch.autograd.backward(results, [torch.randn_like(result) for result in results])
    return calls.copies


def can_take_a_planted_error(call):
    copy = call.copied_to_cpu()
    first = next(iter(copy.outputs(copy.run())), None)
    if not is_inexact(first) or first.dtype not in PLANTED_ERROR or not first.numel():
        return False
    return bool(first.isfinite().all() and first.abs().max() > 1e-3)


def result_of(outcome):
    if outcome.mistake:
        return "wrong" if outcome.mistake.certain else "unsure"
    return "right" if outcome.status == "checked" else "unchecked"


class Tally:
    def __init__(self):
        self.counts = defaultdict(Counter)
        self.surprises = []
        self.ops = set()
        self.entries = 0
        self._seen = set()

    def add(self, entry):
        if any(word in entry.name for word in LEFT_OUT):
            return
        self.entries += 1
        torch.manual_seed(0)
        with warnings.catch_warnings(action="ignore"):
            for dtype in DTYPES:
                if entry.supports_dtype(dtype, "cpu"):
                    for call in calls_of(entry, dtype):
                        self._add_call(entry, dtype, call)

    def _add_call(self, entry, dtype, call):
        if call.likeness() in self._seen:
            return
        self._seen.add(call.likeness())
        self.ops.add(call.name)
        if draws_random_numbers(call.op, call.args, call.kwargs):
            devices = {"random draws": cpu}
        else:
            devices = HEALTHY | (FAULTY if can_take_a_planted_error(call) else {})
        for name, device in devices.items():
            outcome = checker_of(device).run(call.copied_to_cpu())[1]
            result = result_of(outcome)
            self.counts[name][result] += 1
            if result != ("wrong" if name in FAULTY else "right"):
                why = outcome.mistake.error if outcome.mistake else outcome.reason
                self.surprises.append((name, result, call.name, entry.name, str(dtype), why))

    def share(self, devices, *results):
        hits = sum(self.counts[name][result] for name in devices for result in results)
        return hits / sum(self.counts[name].total() for name in devices)


def measure(is_chosen):
    from torch.testing._internal.common_methods_invocations import op_db

    found = Tally()
    for entry in op_db:
        if is_chosen(entry.name):
            found.add(entry)
    return found


if __name__ == "__main__":
    torch.set_num_threads(1)
    found = measure(lambda name: any(word in name for word in sys.argv[1:] or [""]))
    for surprise in found.surprises:
        print(*surprise, sep=" | ")
    print(f"{found.entries} entries, {len(found.ops)} ops")
    for name, counts in found.counts.items():
        print(f"{name}: {dict(counts)}")
