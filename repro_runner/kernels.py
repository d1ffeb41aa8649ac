"""Which function a build runs for an op, from the dispatch table that the build carries.

The table is torchgen's `native_functions.yaml`. A build may be a stranger's, so the file is read as lines of text, up
to a limit, and only names made of letters, digits and underscores are taken from it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from repro_runner.builds import Build
from repro_runner.judge.conclusion import Conclusion
from repro_runner.records.base import Device
from repro_runner.records.evidence import Kernel
from repro_runner.sandbox import read_untrusted

TABLE = Path("torchgen/packaged/ATen/native/native_functions.yaml")
MAX_TABLE_BYTES = 4 * 2**20  # torch's own has about 600 kB
_NAME = r"[A-Za-z0-9_]{1,100}"
_FUNC = re.compile(rf"- func: ({_NAME})(?:\.({_NAME}))?\(")
_DELEGATE = re.compile(rf"  structured_delegate: ({_NAME})(?:\.({_NAME}))?")
_DISPATCH = re.compile(rf"    ([A-Za-z0-9, ]{{1,300}}): +(?:\w{{1,20}}::)?({_NAME}) *(?:#|$)")

Overload = tuple[str, str]
"""An op's name and its overload's, which is empty for the default one."""


@dataclass
class _Entry:
    functions: dict[str, str] = field(default_factory=dict)
    """By dispatch key."""
    delegate: Overload | None = None


def blamed_op(conclusions: Sequence[Conclusion]) -> str | None:
    """The op that a showing build leaks in or gets wrong, with its overload if that is known. The oldest is first."""
    showing = [each for each in reversed(conclusions) if each.outcome == "shows" and not each.explanation]
    for each in showing:
        if each.isolated:
            return with_overload(each.isolated.op, each.isolated.overload)
    for each in showing:
        if each.location.cause.leaking_ops:
            return each.location.cause.leaking_ops[0].op
        if each.seen.divergence:
            return each.seen.divergence.op
    return next((each.tried.first_op for each in conclusions if each.tried.first_op), None)


def with_overload(op: str, overload: str | None) -> str:
    return f"{op}.{overload}" if overload else op


def kernel_of(build: Build, op: str, device: Device) -> Kernel | None:
    """`op` is such as `aten::gelu` or `aten::add.Tensor`. None if the build has no table, or the table no such op."""
    for path in _places_of_the_table(build):
        text = read_untrusted(path, MAX_TABLE_BYTES + 1)
        if 0 < len(text) <= MAX_TABLE_BYTES:
            return kernel_in(text.decode(errors="replace"), op, device)
    return None


def kernel_in(table: str, op: str, device: Device) -> Kernel | None:
    if not op.startswith("aten::"):
        return None
    name, _, overload = op.removeprefix("aten::").partition(".")
    entries = entries_in(table)
    if overload:
        candidates = [(name, "" if overload == "default" else overload)]
    else:
        candidates = sorted((key for key in entries if key[0] == name), key=lambda key: key[1] != "")
    found = [_kernel(f"aten::{name}", entries, key, device) for key in candidates if key in entries]
    kernels = [kernel for kernel in found if kernel]
    # Without an overload, the one that has a function for the device is the one that does the work.
    on_the_device = [kernel for kernel in kernels if kernel.kind in ("own", "shared")]
    if not on_the_device and None in found:
        return None
    return next(iter(on_the_device + kernels), None)


def _kernel(op: str, entries: dict[Overload, _Entry], overload: Overload, device: Device) -> Kernel | None:
    entry, key = entries[overload], device.upper()
    functions = entry.functions
    if entry.delegate in entries:
        functions = {**entries[entry.delegate].functions, **functions}
    if key in functions:
        is_shared = key != "CPU" and functions[key] == functions.get("CPU")
        return Kernel(op=op, kind="shared" if is_shared else "own", function=functions[key])
    for other_key, function in functions.items():
        if other_key.startswith("Composite") and "Nested" not in other_key:
            return Kernel(op=op, kind="composite", function=function)
    if not functions and entry.delegate is None:  # torchgen's default for an entry without `dispatch`
        return Kernel(op=op, kind="composite", function=overload[0])
    if f"Sparse{key}" in functions or f"SparseCsr{key}" in functions:
        return None  # the call may have been a sparse one, which does have a function
    return Kernel(op=op, kind="missing")


def entries_in(table: str) -> dict[Overload, _Entry]:
    entries: dict[Overload, _Entry] = {}
    entry, in_dispatch = _Entry(), False
    for line in table.splitlines():
        if named := _FUNC.match(line):
            entry = entries[named[1], named[2] or ""] = _Entry()
        elif delegate := _DELEGATE.match(line):
            entry.delegate = delegate[1], delegate[2] or ""
        elif in_dispatch and (row := _DISPATCH.match(line)):
            entry.functions.update(dict.fromkeys(row[1].replace(",", " ").split(), row[2]))
        if re.match(r"- |  \w", line):
            in_dispatch = line.startswith("  dispatch:")
    return entries


def _places_of_the_table(build: Build) -> Iterator[Path]:
    """Below the folders that the build imports from. A link that leads out of such a folder is not followed."""
    for folder in build.read_paths:
        roots = [folder, *sorted(folder.glob("python*/site-packages")), *sorted(folder.glob("lib/*/site-packages"))]
        places = [root / TABLE for root in roots]
        if folder.name == "torchgen":
            places.append(folder.parent / TABLE)
        for place in places:
            if place.is_file() and place.resolve().is_relative_to(folder.resolve()):
                yield place
