"""torch modes that hand each call to a function of ours, and the op check for one such call."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Any, Callable, Iterator

from repro_runner.probe.calls.capture import torch_member
from repro_runner.probe.op_check.checking import OpChecker
from repro_runner.probe.op_check.cpu_runs import ReferenceMarker
from repro_runner.probe.op_check.draws import DrawCheck
from repro_runner.probe.op_check.operands import OpCall
from repro_runner.probe.op_check.repeats import Repeats
from repro_runner.probe.op_check.watcher import is_made_of_other_ops, lazy_signs_applied
from repro_runner.probe.watcher import Watcher

Interceptor = Callable[[Any, Any, Any], Any]  # given the function, its args and its kwargs


def intercepting_ops(handle: Interceptor) -> Any:
    """Sees each op that has a kernel, in the forward and the backward pass."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    def dispatch(mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with lazy_signs_applied():
            if torch.is_inference_mode_enabled() and is_made_of_other_ops(op):
                with mode:
                    return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **(kwargs or {}))
            return handle(op, args, kwargs or {})

    members = {"__torch_dispatch__": dispatch, "_should_skip_dynamo": lambda: False}  # which takes seconds of imports
    return type("OpInterceptor", (TorchDispatchMode,), members)()


def intercepting_functions(handle: Interceptor) -> Any:
    """Sees each torch function that the program or a module calls, and none of those that it calls in turn."""
    from torch.overrides import TorchFunctionMode

    def call(mode: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return handle(function, args, kwargs or {})

    return type("FunctionInterceptor", (TorchFunctionMode,), {"__torch_function__": call})()


@contextmanager
def intercepting_path(path: str, handle: Interceptor) -> Iterator[None]:
    """Sees each call of the function at this dotted path, in every thread. It is for those that no mode sees."""
    namespace, _, name = path.rpartition(".")
    owner, function = torch_member(namespace), torch_member(path)
    setattr(owner, name, lambda *args, **kwargs: handle(function, args, kwargs))
    try:
        yield
    finally:
        setattr(owner, name, function)


def op_checker_for(watcher: Watcher) -> OpChecker:
    def run_and_wait(call: OpCall) -> Any:
        result = call.run()
        watcher.synchronize()
        return result

    marker, draws = ReferenceMarker(watcher.plan.journal), DrawCheck(run_and_wait, "")
    return OpChecker(run_and_wait, marker, draws, watcher.plan.ceiling, Repeats(run_and_wait))
