import pytest

from repro_runner.judge.symptoms.slow import printed_timings, reported_pair

# The toy's op returns its "duration", so that these tests do not depend on the machine's speed.
PRINTS = "print('fp32: 2.0 ms')\nprint(f'fp16: {torch.op():.1f} ms')\n"
PASTED = "fp32: 4.0 ms\nfp16: 200.0 ms"


@pytest.mark.parametrize(
    ("nightly", "outcome"), [("return 52", "shows"), ("return 16", "unsure"), ("return 12", "clear")]
)
def test_slow_means_half_the_reported_ratio_and_somewhat_less_is_no_fix(investigate, nightly, outcome):
    run = investigate("slow", PRINTS, stable="return 60", nightly=nightly, output=PASTED)
    assert (run.stable.outcome, run.stable.timing.ratio, run.stable.timing.reported_ratio) == ("shows", 30, 50)
    assert run.nightly.outcome == outcome


def test_a_baseline_that_got_slower_is_no_fix(investigate):
    code = "import sys\nprint('%.1f ms, %.1f ms' % torch.op())\nsys.exit(0)\n"
    run = investigate("slow", code, stable="return 4, 200", nightly="return 200, 250", output=PASTED)
    assert (run.stable.outcome, run.nightly.outcome) == ("shows", "unsure")


@pytest.mark.sandboxed
def test_mending_one_of_two_slow_calls_is_no_fix(investigate):
    code = "for seconds in (0.1, 0.2, 0.1, torch.op()):\n    print(seconds)\n"
    run = investigate("slow", code, stable="return 8.0", output="0.1\n9.5\n0.1\n9.0", limits={"trials": 1})
    assert run.stable.outcome == "shows"


def test_a_script_that_times_one_device_is_compared_with_the_cpu(investigate):
    code = "import timeit\nprint(timeit.timeit(lambda: torch.op(device='mps'), number=100_000))\n"
    run = investigate("slow", code, stable="time.sleep(0.01)", limits={"trials": 1, "seconds": 2})
    assert (run.verdict, run.stable.timing.compared) == ("reproducible", "the CPU")


def test_the_scripts_clock_waits_for_queued_work(investigate):
    code = (
        "import time\ntorch.op()\ntime.perf_counter()\nprint('a: 1.0 s')\nprint(f'b: {torch.memory.queued + 1.0} s')\n"
    )
    run = investigate("slow", code, stable="memory.queued = 99", output="a: 1.0 s\nb: 9.0 s", limits={"trials": 1})
    assert run.stable.timing.ratio == 1


def test_one_timing_with_nothing_to_compare_is_unsure(investigate):
    assert investigate("slow", "torch.op(device='cpu')\n", stable="pass", device="cpu").stable.outcome == "unsure"


def test_timings_are_read_in_seconds_and_paired_with_their_neighbour():
    timings = printed_timings("torch 2.6.0, size 512\ncpu 4.0 ms\nmps 1.5s (375.0x)\nother 1 ms")
    assert (timings, reported_pair(timings)) == ([0.004, 1.5, 0.001], (1, 0))


FIRST_CALL_COMPILES = "return 200 if calls == 1 else 2"


def test_a_first_call_that_compiles_is_not_slowness(investigate):
    run = investigate("slow", PRINTS, stable=FIRST_CALL_COMPILES, output=PASTED, limits={"trials": 1})
    assert (run.stable.outcome, run.stable.timing.ratio) == ("clear", 1)


def test_a_program_that_cannot_run_twice_is_timed_without_a_warm_up(investigate):
    code = "assert not hasattr(torch, 'registered')\ntorch.registered = True\n" + PRINTS
    run = investigate("slow", code, stable="return 200", output=PASTED, limits={"trials": 1})
    assert run.stable.outcome == "shows"


def test_a_ratio_in_the_prose_cannot_clear_a_build(investigate):
    code = "import time\nclock = time.perf_counter()\ntorch.op(device='mps')\ntime.perf_counter()\n"
    stable = ("time.sleep(0.5)", "time.sleep(0.02)")
    assert investigate("slow", code, stable=stable, slowdown=10**6, limits={"trials": 1}).stable.outcome == "unsure"
