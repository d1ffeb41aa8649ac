from dataclasses import replace

from matplotlib.backends.backend_agg import FigureCanvasAgg

from tests.factories import build, result
from triagebot.answer.charts import CONTROL, charts_of
from triagebot.answer.picture import curves_figure, curves_png
from triagebot.answer.text import Text


def measured(name, outcome, leaking=None, length=1000, **rates):
    """A build whose counters rise at these rates."""
    row = build(name, "clear", length=length)
    curve = row.memory.curve
    counters = {counter: [2**25 + rate * n for n in curve.iterations] for counter, rate in rates.items()}
    rate = rates.get(leaking, 0)
    memory = replace(row.memory, counter=leaking, bytes_per_iteration=rate, curve=replace(curve, counters=counters))
    return replace(row, outcome=outcome, memory=memory)


def drawn(*builds, control=None):
    charts = charts_of(result(*builds, control=control))
    return [(chart.counter, [series.name for series in chart.series]) for chart in charts]


def test_an_unsure_build_is_drawn_on_the_counter_that_moved():
    assert drawn(measured("stable", "unsure", driver=0, process=9000)) == [("process", ["stable"])]
    assert drawn(measured("stable", "clear", driver=0, process=9)) == [("driver", ["stable"])]


def test_builds_that_leak_on_different_counters_each_get_their_chart():
    stable = measured("stable", "shows", "driver", driver=9000, process=0)
    nightly = measured("nightly", "shows", "process", driver=0, process=9000)
    assert [counter for counter, _ in drawn(stable, nightly)] == ["process", "driver"]


def test_the_cpu_control_is_drawn_where_it_says_whether_the_device_is_to_blame():
    in_process = measured("stable", "shows", "process", driver=0, process=9000)
    in_driver = measured("stable", "shows", "driver", driver=9000, process=0)
    level, leaking = measured("stable", "clear", process=0), measured("stable", "shows", "process", process=9000)
    assert drawn(in_process, control=level) == [("process", ["stable", CONTROL])]
    assert drawn(in_driver, control=level) == [("driver", ["stable"])]
    assert drawn(in_driver, control=leaking) == [("driver", ["stable"]), ("process", ["stable", CONTROL])]
    assert drawn(in_process, control=measured("stable", "clear", length=20, process=0)) == [("process", ["stable"])]


def test_the_picture_has_a_title_versions_and_rates_and_nothing_is_cut_off():
    builds = build("stable", "shows", rate=90_000_000), build("_$a^$", "clear", version="2.7.0")
    figure = curves_figure(Text("Fixed in {}.", "nightly " * 40), result(*builds))
    (panel,) = figure.axes
    assert figure.get_suptitle().startswith("Fixed in nightly") and "Apple M2, macOS 15.5" in figure.get_suptitle()
    labels = [text.get_text() for text in panel.get_legend().get_texts()]
    assert labels == ["stable (2.6.0): +85.8 MiB per iteration", "_$a^$ (2.7.0): level"]
    FigureCanvasAgg(figure).draw()
    content = figure.get_tightbbox()
    assert all(figure.bbox_inches.contains(x, y) for x, y in content.corners())


def test_a_result_without_curves_has_no_picture():
    assert curves_png(Text("Inconclusive."), result(stable="unsure")) is None


def test_a_chart_counts_what_the_rate_is_given_in():
    stable = build("stable", "shows")
    (chart,) = charts_of(result(replace(stable, memory=replace(stable.memory, unit="epoch"))))
    assert 'x-axis "epoch"' in chart.mermaid()
