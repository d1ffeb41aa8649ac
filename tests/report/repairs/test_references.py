"""Programs that repeat an MPS call on the CPU, where it raises. All are model-written and model-labelled."""

import pytest

from tests.report.material import fenced, read

SET_UP = "import torch\nx = torch.arange(3.)\ni = torch.tensor([7])\n"
ON_MPS, ON_CPU = 'print(x.to("mps").gather(0, i.to("mps")))', "print(x.gather(0, i))"
FUNCTION = "def f(device):\n    return x.to(device).gather(0, i.to(device))\n"
TITLE = "gather: inconsistent behaviour between CPU and MPS"


def traceback(*statements, message="index 7 is out of bounds"):
    frames = "".join(f'  File "t.py", line 5, in <module>\n    {each}\n' for each in statements)
    return fenced(
        f"tensor([0.], device='mps:0')\nTraceback (most recent call last):\n{frames}IndexError: {message}", ""
    )


def caught(statement):
    return f"try:\n    {statement}\nexcept Exception:\n    pass\n"


@pytest.mark.parametrize(
    ("code", "frames"),
    [
        (f"{ON_MPS}\n", [ON_CPU]),
        (f'{FUNCTION}print(f("mps"))\n', ['print(f("cpu"))', "return x.to(device).gather(0, i.to(device))"]),
        ('a, b = x.to("mps"), i.to("mps")\nprint(a.gather(0, b))\n', ["wanted = x.gather(0, i)"]),
    ],
)
def test_the_cpus_traceback_is_not_the_bug(code, frames):
    spec = read(fenced(SET_UP + code + frames[0]) + traceback(*frames), TITLE)
    assert (spec.symptom, spec.error_type, spec.error_message) == ("wrong_result", None, None)
    assert (spec.code, spec.output) == (SET_UP + code + caught(frames[0]), "tensor([0.], device='mps:0')")


@pytest.mark.parametrize(
    ("code", "statement", "message"),
    [
        (f"{ON_CPU}\n", ON_MPS, "bad index"),
        (f'{ON_MPS}\nx = x.to("mps")\n', ON_CPU, "bad index"),
        (f"{ON_MPS}\n", ON_CPU, "expected a tensor on mps:0"),
        ('def f(i):\n    return x.to(device)[i]\ndevice = "mps"\nprint(f(i.to(device)))\n', "f(i)", "bad index"),
    ],
)
def test_a_traceback_that_may_come_from_mps_is_the_bug(code, statement, message):
    spec = read(fenced(SET_UP + code + statement) + traceback(statement, message=message), TITLE)
    assert (spec.symptom, spec.error_message, spec.repairs) == ("exception", message, [])


@pytest.mark.parametrize("statements", [[ON_CPU], ["wanted = x.gather(0, i)", "print(wanted)"]])
def test_where_an_error_is_missed_the_cpus_does_not_end_the_program(statements):
    spec = read(fenced(SET_UP + "\n".join([*statements, ON_MPS])), "MPS gather silently accepts bad indices")
    assert spec.code == SET_UP + "".join(map(caught, statements)) + f"{ON_MPS}\n"
    assert ["CPU" in repair for repair in spec.repairs] == [True]


def test_the_cpus_call_stays_as_written_where_no_error_is_missed():
    assert read(fenced(f"{SET_UP}{ON_CPU}\n{ON_MPS}"), "gather is wrong on MPS").repairs == []


@pytest.mark.parametrize(("devices", "symptom"), [(["mps", "cpu"], "wrong_result"), (["cpu", "mps"], "exception")])
def test_a_loops_traceback_is_the_cpus_if_mps_has_had_its_turn(devices, symptom):
    code = f"{SET_UP}{FUNCTION}for device in {devices}:\n    print(f(device))"
    assert read(fenced(code) + traceback("print(f(device))"), TITLE).symptom == symptom


def test_a_loop_over_devices_goes_on_after_the_cpus_error_only():
    loop = 'for d in ["cpu", "mps"]:\n'
    spec = read(fenced(f"{SET_UP}{FUNCTION}{loop}  y = f(d)\n  print(y)"), "MPS gather silently accepts bad indices")
    handled = '  try:\n    y = f(d)\n    print(y)\n  except Exception:\n    if d != "cpu":\n      raise\n'
    assert spec.code == SET_UP + FUNCTION + loop + handled
