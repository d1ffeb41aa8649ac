"""The op hook and the function hook. Each hands torch's calls to a function of ours, which has to make them."""

from __future__ import annotations

import functools
import threading
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Callable, ContextManager, Iterator

from repro_runner.probe.backends import CPU, running_backend
from repro_runner.probe.op_check.operands import is_on_gpu, leaves

Handler = Callable[[Any, Any, Any], Any]  # given the function, its args and its kwargs
KERNELS_FOR_ANY_DEVICE = ("CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")


def intercepting_ops(handle: Handler, lets_compile: bool = False) -> Any:
    """Sees each op of this thread that has a kernel, in the forward and the backward pass.

    Only with `lets_compile` does torch.compile work beneath it, since that takes seconds of imports.
    """
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    def dispatch(mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with lazy_signs_applied():
            if is_made_of_other_ops(op, [args, kwargs]):
                with mode:
                    return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **(kwargs or {}))
            return handle(op, args, kwargs or {})

    members = {
        "__torch_dispatch__": dispatch,
        "_should_skip_dynamo": lambda: lets_compile,
        "ignore_compile_internals": staticmethod(lambda: lets_compile),
    }
    return type("OpHook", (TorchDispatchMode,), members)()


def intercepting_functions(handle: Handler) -> Any:
    """Sees each torch function that the program or a module calls in this thread, but none that it calls in turn."""
    from torch.overrides import TorchFunctionMode

    def call(mode: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return handle(function, args, kwargs or {})

    return type("FunctionHook", (TorchFunctionMode,), {"__torch_function__": call})()


@contextmanager
def in_every_thread(new_hook: Callable[[], ContextManager[object]]) -> Iterator[None]:
    """Gives this thread a hook, and each that the program starts another, since a torch mode belongs to one thread."""
    start = threading.Thread.start

    def start_under_a_hook(thread: Any) -> None:
        run = thread.run

        def run_under_a_hook() -> None:
            with new_hook():
                run()

        thread.run = run_under_a_hook
        start(thread)

    with new_hook(), patched(threading.Thread, "start", start_under_a_hook):
        yield


def intercepting_path(path: str, handle: Handler) -> ContextManager[None]:
    """Sees each call of the function at this dotted path, in every thread. It is for those that no hook sees."""
    namespace, _, name = path.rpartition(".")
    function = torch_member(path)
    return patched(torch_member(namespace), name, lambda *args, **kwargs: handle(function, args, kwargs))


@contextmanager
def patched(owner: object, name: str, replacement: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)


def torch_member(path: str) -> Any:
    import torch

    return functools.reduce(getattr, path.split(".")[1:], torch)


@contextmanager
def lazy_signs_applied() -> Iterator[None]:
    """Below a dispatch mode torch ignores lazy conjugation and negation, which complex kernels use inside."""
    import torch

    with ExitStack() as guards:
        with suppress(AttributeError, TypeError):  # an old torch
            for key in (torch._C.DispatchKey.Conjugate, torch._C.DispatchKey.Negative):
                guards.enter_context(torch._C._SetExcludeDispatchKeyGuard(key, False))
        yield


def is_made_of_other_ops(op: Any, arguments: Any) -> bool:
    """Says whether the op only calls others on these arguments' device. It reaches a hook only in inference mode."""
    if not has_kernel(op, "CompositeImplicitAutograd") or not hasattr(op, "_op_dk"):
        return False
    values = leaves(arguments)
    if any(getattr(value, "is_nested", False) for value in values):  # those have kernels of their own
        return False
    device = running_backend() if any(map(is_on_gpu, values)) else CPU
    return not any(has_kernel(op, key) for key in (device.name.upper(), *KERNELS_FOR_ANY_DEVICE))


@functools.lru_cache(maxsize=None)
def has_kernel(op: Any, key: str) -> bool:
    import torch

    with suppress(AttributeError, RuntimeError):  # an old torch, or an op that the dispatcher does not know
        return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key))
    return False
