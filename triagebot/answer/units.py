"""Sizes and times as a person reads them."""

_SIZES = {"GiB": 2**30, "MiB": 2**20, "KiB": 2**10}


def size_unit(count: float) -> tuple[str, int]:
    """Give the name and the bytes of the largest unit that the count fills."""
    for name, scale in _SIZES.items():
        if abs(count) >= scale:
            return name, scale
    return "B", 1


def figure(value: float) -> str:
    """Write three significant digits, or the whole number if it has more."""
    if abs(value) >= 100:
        return f"{value:,.0f}"
    if abs(value) >= 0.01:
        return f"{value:.3g}"
    return "0"


def factor(ratio: float) -> str:
    """Write two significant digits, since a ratio of two measured rates is no surer than that."""
    return figure(float(f"{ratio:.2g}"))


def size(count: float) -> str:
    name, scale = size_unit(count)
    return f"{figure(count / scale)} {name}"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{figure(seconds)} s"
    if seconds >= 1e-3:
        return f"{figure(seconds * 1e3)} ms"
    return f"{figure(seconds * 1e6)} µs"
