"""Sizes and times as a person reads them."""

_SIZES = {"GiB": 2**30, "MiB": 2**20, "KiB": 2**10, "B": 1}


def size_unit(count: float) -> tuple[str, int]:
    return next(((name, scale) for name, scale in _SIZES.items() if abs(count) >= scale), ("B", 1))


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}" if abs(value) >= 0.01 else "0"


def size(count: float) -> str:
    name, scale = size_unit(count)
    return f"{figure(count / scale)} {name}"


def size_range(low: float, high: float) -> str:
    name, scale = size_unit(max(abs(low), abs(high)))
    return f"{figure(low / scale)} to {figure(high / scale)} {name}"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{figure(seconds)} s"
    return f"{figure(seconds * 1e3)} ms" if seconds >= 1e-3 else f"{figure(seconds * 1e6)} µs"
