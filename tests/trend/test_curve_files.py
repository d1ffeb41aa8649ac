import json

import pytest

from repro_runner.records.evidence import Curve
from triagebot.cli.main import judge
from triagebot.curve_csv import Samples, as_judged, judge_curve, read_curve, write_curve
from triagebot.errors import BadInput

PLAIN = "iteration,driver_bytes\n0,1000000\n5,2500000\n"


def written(path, rate):
    iterations = list(range(100))
    counters = {"process": [rate * i for i in iterations], "allocated": [7] * 100}
    write_curve(path, Curve(line=3, iterations=iterations, counters=counters))
    return path


def test_a_written_curve_reads_back_the_same(tmp_path):
    path = written(tmp_path / "curve.csv", 9)
    assert path.read_text().startswith("iteration,allocated_bytes,process_bytes\n0,7,0\n1,7,9\n")
    assert read_curve(path) == Samples(list(range(100)), {"allocated": [7] * 100, "process": list(range(0, 900, 9))})


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        b"##########\n# lstm, 3, float32\n" + PLAIN.encode() + b"##########\n# done, at last\n",
        b"note,iteration,driver_bytes\n#1,0,1000000\n#REF!,5,2500000\n",
        b"My run\n\nIteration; Driver Bytes\n0; 1.000.000\n;\n5; 2.5E+06\n",
        b'note,driver_bytes,iteration,process_bytes\nstart,"1,000,000",0,\n# later\n,2500000.0,5,\n',
    ],
)
def test_a_curve_saved_by_a_spreadsheet_reads_the_same(tmp_path, data):
    (tmp_path / "curve.csv").write_bytes(data)
    assert read_curve(tmp_path / "curve.csv") == Samples([0, 5], {"driver": [1_000_000, 2_500_000]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\0\1\2", "not a text file"),
        ("step,memory\n0,1\n", "no header with `iteration`"),
        ("iteration,driver_bytes\n", "no samples"),
        ("iteration,driver_bytes\n0,\n", "no values under driver_bytes"),
        ("iteration,driver_bytes,driver_bytes\n0,1,2\n", "twice"),
        (PLAIN + "6,nan\n", "line 4: driver_bytes is 'nan'"),
        (PLAIN + "6,1.5\n", "line 4: driver_bytes is '1.5'"),
        (PLAIN + "6.000,1\n", "line 4: iteration is '6.000'"),
        (PLAIN + "#REF!,3000000\n7,4000000\n", "line 4: iteration is '#REF!'"),
        (PLAIN + "#BEZUG!,#BEZUG!\n", "line 4: iteration is '#BEZUG!'"),
        (PLAIN + "#N/A,\n", "line 4: iteration is '#N/A'"),
        (PLAIN + "####,#######\n", "line 4: iteration is '####'"),
        (PLAIN + "#6,3000000\n", "line 4: iteration is '#6'"),
        (PLAIN + "6\n", "line 4: driver_bytes is ''"),
        (PLAIN + "6,1,000\n", "line 4 has 3 cells"),
        (PLAIN + "5,1\n", "line 4: iteration 5 follows 5"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(BadInput, match=rf"bad\.csv: .*{message}"):
        read_curve(tmp_path / "bad.csv")


def test_the_command_prints_a_json_line_for_each_file_in_order(tmp_path, capsys):
    paths = [written(tmp_path / "z.csv", 2**20), written(tmp_path / "a.csv", 0)]
    judge(paths, as_json=True)
    leak, flat = map(json.loads, capsys.readouterr().out.splitlines())
    assert (leak["file"], leak["trend"], leak["counter"], flat["trend"]) == (str(paths[0]), "leak", "process", "flat")
    assert leak["interval"][0] < leak["bytes_per_iteration"] == pytest.approx(2**20)


def test_the_command_states_a_leaks_rate_and_a_flat_curves_bound(tmp_path, capsys):
    judge([written(tmp_path / "a.csv", 2**20), written(tmp_path / "b.csv", 0)])
    leak, flat = capsys.readouterr().out.splitlines()
    assert "a.csv: leak, process changes by 1 MiB per iteration" in leak
    assert "b.csv: flat, any growth in process is under 6.4 KiB per iteration" in flat


def test_the_command_answers_nothing_when_a_file_is_missing(tmp_path, capsys):
    with pytest.raises(BadInput, match=r"missing\.csv: No such file"):
        judge([written(tmp_path / "a.csv", 0), tmp_path / "missing.csv"])
    assert capsys.readouterr().out == ""


def test_a_saved_cache_is_judged_as_the_run_judged_it(tmp_path):
    curve = Curve(3, list(range(1000)), {"driver": [min(step, 200) * 500_000 for step in range(1000)]}, 200)
    write_curve(tmp_path / "curve.csv", as_judged(curve, "keyed_by_shape"))
    trend = judge_curve(tmp_path / "curve.csv")
    assert (trend.kind, round(trend.bytes_per_iteration)) == ("leak", 500_000)
