"""Memory curves as a PNG."""

import io

from matplotlib.figure import Figure

from repro_runner.records.base import COUNTERS
from repro_runner.records.evidence import Curve


def curves_png(curves: dict[str, Curve]) -> bytes:
    """A panel for each counter, with a line for each name."""
    counters = [counter for counter in COUNTERS if any(counter in curve.counters for curve in curves.values())]
    figure = Figure(figsize=(8, 1 + 2.2 * len(counters)))
    panels = figure.subplots(len(counters), 1, sharex=True, squeeze=False)[:, 0]
    for panel, counter in zip(panels, counters, strict=True):
        for number, (name, curve) in enumerate(curves.items()):
            if values := curve.counters.get(counter):
                style = {"color": f"C{number}", "linestyle": ("-", "--", "-.", ":")[number % 4]}
                panel.plot(
                    curve.iterations, [value / 2**20 for value in values], label=name.replace("$", r"\$"), **style
                )
        panel.set_ylabel(f"{counter} (MiB)")
        panel.ticklabel_format(useOffset=False, style="plain")
        panel.grid(alpha=0.3)
    panels[-1].set_xlabel("iteration")
    panels[-1].legend()
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return image.getvalue()
