import pytest

from tests import toy_torch

LEAK, HEALTHY = "memory.driver += 500_000", "pass"
LOOP = "for _ in range(3000):\n    torch.op()\n"
CACHE = "memory.cache[size] = 300_000"


@pytest.fixture
def on_own_clock(investigate):
    """With the default time budget, in which these builds make 3,000 calls."""
    return lambda code, **keywords: investigate("leak", code, op_seconds=0.02, limits={"seconds": 60}, **keywords)


@pytest.mark.parametrize(
    "code",
    [
        LOOP.replace("3000", "100_000"),
        "while True:\n    torch.op()\n",
        "for _ in range(5):\n    torch.op()\n",
        "torch.op()\n",
        "sizes = [n % 7 for n in range(1200)]\ntorch.op(sizes[0])\n",
        "def steps():\n    for _ in range(10**6):\n        yield torch.op()\nlist(steps())\n",
        "n = 0\nwhile n < 50:\n    torch.op()\n    n += 1\n",
        "for epoch in range(3):\n    for batch in range(40):\n        torch.op()\n",
        "for _ in range(5000):\n    for layer in range(3):\n        abs(layer)\n    torch.op()\n",
        "steps = iter(range(30))\nfor _ in steps:\n    torch.op()\n",
        "def main():\n    for _ in range(2000):\n        torch.op()\n    return 0\nraise SystemExit(main())\n",
        "for device in ['cpu', 'mps']:\n    for _ in range(100):\n        torch.op(device=device)\n",
        "budget = list(range(20))\nfor _ in range(20):\n    torch.op()\n    budget.pop()\n",
    ],
    ids=[
        *(
            "long",
            "endless",
            "short",
            "no loop",
            "a list of numbers",
            "generator",
            "short while",
            "epochs",
            "layers",
            "one-shot iterator",
        ),
        *("exit at the end", "cases", "not repeatable"),
    ],
)
def test_every_shape_of_loop_gives_the_rate_and_clears_the_fixed_build(on_own_clock, code):
    run = on_own_clock(code, stable=LEAK, nightly=HEALTHY)
    assert run.verdict == "fixed_in_nightly"
    assert run.stable.memory.bytes_per_iteration == pytest.approx(500_000, rel=0.05)
    assert (run.stable.memory.counter, run.stable.shown) == ("driver", 2)
    assert run.nightly.memory.iterations >= 1000


def test_the_probe_does_not_hide_growth_that_a_synchronize_would_free(investigate):
    memory = investigate("leak", LOOP, stable="memory.queued += 500_000").stable.memory
    assert (memory.pattern, memory.returned_bytes) == ("reclaimable", memory.grown_bytes)


def test_our_own_repetition_does_not_clear_a_cache_that_grows_through_the_reporters_loop(investigate):
    run = investigate("leak", "for n in range(200):\n    torch.op(n)\n", stable=CACHE)
    assert (run.verdict, run.stable.memory.pattern) == ("reproducible", "keyed_by_shape")
    assert run.stable.memory.bytes_per_iteration == pytest.approx(300_000, rel=0.05)


def test_nor_does_it_clear_five_iterations_that_each_grow(investigate):
    assert investigate("leak", "for n in range(5):\n    torch.op(n)\n", stable=CACHE).verdict == "reproducible"


def test_a_cache_that_levels_off_within_the_reporters_loop_is_no_leak(investigate):
    run = investigate("leak", "for n in range(20_000):\n    torch.op(n % 1100)\n", stable=CACHE)
    assert (run.verdict, run.stable.shown) == ("not_reproduced", 1)


def test_a_tensor_that_grows_with_the_loop_variable_is_no_leak(investigate):
    run = investigate("leak", "for n in range(3000):\n    torch.op(n)\n", stable="memory.allocated = size * 4096")
    assert run.verdict == "not_reproduced"


def test_a_leak_that_starts_late_is_found_and_the_fixed_build_runs_as_long(investigate):
    run = investigate("leak", LOOP.replace("3000", "9000"), stable=f"if calls > 5000: {LEAK}", nightly=HEALTHY)
    assert (run.verdict, run.nightly.memory.iterations) == ("fixed_in_nightly", 9000)


def test_a_smaller_leak_is_never_a_fix(investigate):
    run = investigate("leak", LOOP, stable="memory.driver += 3_000_000", nightly="memory.driver += 10_000")
    assert run.verdict == "improved"


@pytest.mark.long
@pytest.mark.parametrize("period", [450, 700])
def test_rare_steps_extend_the_trial_until_they_show(investigate, period):
    run = investigate("leak", LOOP, stable=LEAK, nightly=f"if calls % {period} == 0: memory.driver += 2**25")
    assert run.nightly.outcome == "shows"


@pytest.mark.parametrize(
    "code",
    [
        "for size in range(3):\n    for _ in range(2000):\n        torch.op(size)\n",
        "for size in [0] * 1500 + [1] * 1500:\n    torch.op(size)\n",
    ],
    ids=["one case of three", "second half"],
)
def test_a_leak_that_remains_later_in_the_loop_is_not_fixed(investigate, code):
    assert investigate("leak", code, stable=LEAK, nightly=f"if size == 1: {LEAK}").nightly.outcome == "shows"


@pytest.mark.parametrize(
    "later",
    [
        "    if step >= 50_000:\n        torch.op(2)\n",
        "    if step % 50_000 == 0:\n        torch.op(2)\n",
        "    if step < 50_000:\n        continue\n    torch.op(2)\n",
        "    torch.op(1 + step // 50_000)\n",
        "    torch.op(([1] * 19 + [2])[min(step // 1500, 19)])\n",
        "    for op in ([torch.op] * 29 + [abs])[: step // 1500]:\n        op(1)\n",
        "    match step // 1500:\n        case 30: torch.op(2)\n",
        "    torch.op([1, 1, 2][int(step / 100_000.0 * 1)])\n",
        "    for start, value in [(0, 1), (50_000, 2)]:\n        if step >= start: size = value\n    torch.op(size)\n",
        "    n = step and n\n    if step % 700 == 0 and n < 23:\n        n += 1\n    torch.op(range(24)[n])\n",
        "    torch.op(max(0.0, (step - 50_000) / 1e6))\n",
        "    torch.op(0.0 if step < 50_000 else 0.5)\n",
    ],
    ids=[
        "a late step",
        "rare steps",
        "a continue",
        "no if",
        "a late stage",
        "more layers",
        "a match",
        "a share of the way",
        "a schedule",
        "counted by hand",
        "a ramp",
        "a float from 0",
    ],
)
def test_a_loop_that_is_cut_before_a_branch_that_works_is_unsure(on_own_clock, later):
    run = on_own_clock(f"for step in range(300_000):\n    torch.op()\n{later}", stable=LEAK, nightly=HEALTHY)
    assert (run.verdict, "cut before the branch at line" in run.nightly.reason) == ("inconclusive", True)


def test_a_last_stage_that_is_within_reach_is_run(on_own_clock):
    code = "sizes = [1, 1, 1, 2]\nfor step in range(300_000):\n    torch.op(sizes[min(step // 2000, 3)])\n"
    assert on_own_clock(code, stable=LEAK, nightly=f"if size == 2: {LEAK}").nightly.outcome == "shows"


def test_a_late_epoch_that_picks_other_work_is_run(on_own_clock):
    code = "for epoch in range(30):\n    for _ in range(400):\n        torch.op(([1] * 20 + [2] * 10)[epoch])\n"
    assert on_own_clock(code, stable=LEAK, nightly=f"if size == 2: {LEAK}").nightly.outcome == "shows"


def test_more_loops_than_can_be_measured_clear_nothing(on_own_clock):
    code = "for a in [1] * 5 + [2]:\n    for b in [0] * 8:\n        for _ in range(1000):\n            torch.op(a)\n"
    assert "too many loops" in on_own_clock(code, nightly=f"if size == 2: {LEAK}").nightly.reason


@pytest.mark.parametrize(("fault", "outcome"), [("calls < 150", "clear"), ("size == 8", "shows")])
def test_growth_in_the_first_of_many_cases_counts_if_it_comes_again(on_own_clock, fault, outcome):
    code = "for size in range(8, 168, 8):\n    for _ in range(100):\n        torch.op(size)\n"
    assert on_own_clock(code, nightly=f"if {fault}: {LEAK}").nightly.outcome == outcome


def test_cases_that_ran_one_by_one_on_the_baseline_may_run_as_one_loop(on_own_clock):
    code = f"for size in {[1] * 20}:\n    for _ in range(100):\n        torch.op(size)\n"
    assert on_own_clock(code, stable=LEAK, nightly=HEALTHY).verdict == "fixed_in_nightly"


def test_a_list_that_each_of_many_cases_fills_is_the_programs_own(on_own_clock):
    inner = "    kv = []\n    for _ in range(200):\n        torch.op(size)\n        kv.append(torch.Tensor(200_000))\n"
    assert on_own_clock(f"for size in {[1] * 20}:\n{inner}", nightly=HEALTHY).verdict in ("explained", "not_reproduced")


def test_a_pool_that_fills_through_the_screen_is_no_leak(on_own_clock):
    code = "for _ in range(3000):\n    torch.op()\n    torch.op()\n"
    run = on_own_clock(code, stable="if calls < 640: memory.driver += 250_000", nightly=HEALTHY)
    assert run.verdict == "not_reproduced"


def test_a_fix_that_gives_memory_back_only_after_the_screen_is_a_fix(on_own_clock):
    code = "for _ in range(1500):\n    torch.op()\n    torch.op()\n"
    run = on_own_clock(code, stable="memory.queued += 250_000", nightly="memory.queued = calls % 600 * 250_000")
    assert run.verdict == "fixed_in_nightly"


def test_every_case_that_the_source_spells_out_is_run(on_own_clock):
    code = f"for size in {[1] * 25 + [2]}:\n    for _ in range(300):\n        torch.op(size)\n"
    assert on_own_clock(code, stable=LEAK, nightly=f"if size == 2: {LEAK}").nightly.outcome == "shows"


@pytest.mark.parametrize(
    "code",
    [
        "step, done = 0, False\nwhile not done:\n    torch.op()\n    step += 1\n    done = step >= 300_000\n",
        "on = False\nfor n in range(300_000):\n    torch.op()\n    if on and n and n % 9 == 0:\n        torch.op(2)\n",
        "sizes = [1, 2, 3]\nfor step in range(300_000):\n    torch.op(sizes[min(step // 500, 2)])\n",
        "sizes = [1, 2, 3, 4]\nfor step in range(300_000):\n    for n in range(2):\n        torch.op(sizes[n + 1])\n",
        "sizes = [1, 2, 3]\nfor step in range(300_000):\n    torch.op(sizes[step // 500 % 3])\n",
        "rates = [0.1, 0.01, 0.001]\nfor step in range(300_000):\n    torch.op(rates[step // 100_000])\n",
        "for step in range(300_000):\n    for n in range(4):\n        torch.op(n // 2)\n",
        "totals = [0] * 4\nfor step in range(300_000):\n    totals[step // 4 % 4] += torch.op(step // 4) or 1\n",
        "for step in range(300_000):\n    torch.op(step // 900)\n",
        "for size in [512]:\n    for step in range(300_000):\n        torch.op([1, 2, 3][size // 512])\n",
        "for step in range(300_000):\n    torch.op([1, 2, 3][sum(step >= start for start in [100, 500])])\n",
        "data = [1] * 400_000\nfor step in range(300_000):\n    torch.op(data[step + 1])\n",
    ],
    ids=[
        "a flag that ends the loop",
        "an option that is off",
        "stages that all ran",
        "some layers",
        "stages in turn",
        "rates",
        "pairs of layers",
        "a quick quotient",
        "a seed",
        "a constant",
        "a finished schedule",
        "data",
    ],
)
def test_a_test_that_leads_to_no_further_work_does_not_hold_a_fix_back(on_own_clock, code):
    assert on_own_clock(code, stable=LEAK, nightly=HEALTHY).verdict == "fixed_in_nightly"


@pytest.mark.parametrize(
    ("argument", "nightly"),
    [("n", "memory.cache[size % 1200] = 500_000"), ("", "memory.queued = calls % 200 * 500_000")],
    ids=["a cache", "queued work"],
)
def test_a_fix_that_bounds_the_same_growth_is_a_fix(on_own_clock, argument, nightly):
    code = f"for n in range(3000):\n    torch.op({argument})\n"
    assert on_own_clock(code, stable=LEAK, nightly=nightly).verdict == "fixed_in_nightly"


@pytest.mark.parametrize(
    ("nightly", "outcome", "lengths"),
    [(HEALTHY, "clear", (2990, 3010)), (LEAK, "shows", (490, 540)), (f"if calls < 200: {LEAK}", "clear", (2990, 3010))],
    ids=["level", "growing", "warming up"],
)
def test_after_one_build_has_grown_the_next_ones_screen_goes_on_unless_it_grows(
    on_own_clock, nightly, outcome, lengths
):
    run = on_own_clock("while True:\n    torch.op()\n", stable=LEAK, nightly=nightly)
    assert (run.nightly.outcome, run.nightly.trials) == (outcome, 2 if "calls" in nightly else 1)
    assert lengths[0] < run.nightly.memory.iterations < lengths[1]


def test_a_slow_build_gets_the_time_to_run_as_far_as_the_baseline(investigate_on, tmp_path):
    late = f"if calls > 300: {LEAK}"
    pythons = {
        "stable": toy_torch.write_build(tmp_path / "stable", "2.6.0", late, op_seconds=0.002),
        "nightly": toy_torch.write_build(tmp_path / "nightly", "2.7.0.dev1", late, op_seconds=0.25),
    }
    assert investigate_on("leak", LOOP, pythons, limits={"seconds": 60}).verdict == "reproducible"


def test_a_build_that_skips_the_lines_that_leaked_is_unsure(on_own_clock):
    code = "for _ in range(2000):\n    if torch.op():\n        torch.op(2)\n"
    run = on_own_clock(code, stable=f"if size == 2: {LEAK}\nreturn True", nightly=HEALTHY)
    assert (run.verdict, "never took the branch" in run.nightly.reason) == ("inconclusive", True)


def test_the_largest_counter_leads_and_each_has_its_rate(on_own_clock):
    run = on_own_clock(LOOP, stable=LEAK, nightly=f"{LEAK}\nmemory.allocated += 512")
    assert (run.verdict, run.nightly.memory.counter) == ("reproducible", "driver")
    assert run.nightly.memory.rates == pytest.approx({"allocated": 512, "driver": 500_000}, rel=0.01)


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ({"bytes_per_iteration": 5e6}, "inconclusive"),
        ({"grown_bytes": 5e9}, "inconclusive"),
        ({"bytes_per_iteration": 5e4}, "fixed_in_nightly"),
        ({"bytes_per_iteration": 5e6, "grown_bytes": 5e6}, "fixed_in_nightly"),
    ],
    ids=["per step", "in all", "within a hundred times", "per epoch"],
)
def test_a_leak_far_below_the_reported_size_is_another_finding(on_own_clock, claim, verdict):
    assert on_own_clock(LOOP, stable="memory.allocated += 512", nightly=HEALTHY, **claim).verdict == verdict


@pytest.mark.parametrize(
    ("end", "verdict"),
    [
        ("torch.mps.synchronize()\nprint(torch.mps.driver_allocated_memory())", "fixed_in_nightly"),
        ("torch.mps.synchronize()", "inconclusive"),
        ("print(torch.mps.driver_allocated_memory())\ntorch.mps.synchronize()", "reproducible"),
    ],
    ids=["looks after the wait", "never looks", "looks before it"],
)
def test_growth_that_the_programs_own_wait_gives_back_counts_only_if_it_was_seen(on_own_clock, end, verdict):
    queued, code = "memory.queued += 200_000", f"for _ in range(100):\n    torch.op()\n{end}\n"
    assert on_own_clock(code, stable=f"{queued}\nmemory.driver += 100_000", nightly=queued).verdict == verdict


def test_a_lengthened_loop_keeps_its_wait(on_own_clock):
    code = "for _ in range(3):\n    torch.op()\ntorch.mps.synchronize()\n"
    assert on_own_clock(code, stable="memory.queued += 20_000").verdict == "not_reproduced"


@pytest.mark.parametrize(("on_cpu", "outcome"), [(10_000, "unsure"), (80_000, "shows")])
def test_the_control_shows_only_at_a_comparable_rate(on_own_clock, on_cpu, outcome):
    faults = ("memory.driver += 200_000", f"memory.lost.append(b'x' * {on_cpu})")
    assert on_own_clock(LOOP.replace("op()", "op(device='mps')"), stable=faults).control.outcome == outcome


@pytest.mark.parametrize(("period", "outcome"), [(2000, "shows"), (10**6, "clear")])
def test_one_step_is_run_longer(investigate, period, outcome):
    steps = f"if calls % {period} == 1700: memory.driver += 2**25"
    assert investigate("leak", LOOP.replace("3000", "2000"), stable=steps, op_seconds=1e-5).stable.outcome == outcome


@pytest.mark.parametrize(("bound", "outcome"), [(1500, "clear"), (10**6, "unsure")])
@pytest.mark.parametrize(
    "cache",
    [
        "kept = collections.deque(maxlen={})\nkeep = lambda step: kept.append(torch.Tensor(8192))",
        "@functools.lru_cache({})\ndef keep(step):\n    return torch.Tensor(8192)",
    ],
    ids=["deque", "lru_cache"],
)
def test_a_bounded_cache_is_run_until_it_is_full_and_is_otherwise_unsure(on_own_clock, cache, bound, outcome):
    loop = "for step in range(100_000):\n    torch.op()\n    keep(step)\n"
    run = on_own_clock(f"import collections, functools\n{cache.format(bound)}\n{loop}", stable=HEALTHY)
    assert run.stable.outcome == outcome


@pytest.mark.parametrize(("left", "verdict"), [(0, "fixed_in_nightly"), (40_000, "inconclusive")])
@pytest.mark.parametrize(
    "code",
    [
        "kept = collections.deque(maxlen=100_000)\nfor step in range(1500):\n    {}\n",
        "kept = []\nfor step in range(600):\n    {}\nfor each in kept:\n    id(each)\n",
    ],
    ids=["a replay buffer", "features for a later loop"],
)
def test_a_leak_does_not_hide_behind_what_a_loop_means_to_keep(investigate, code, left, verdict):
    program = "import collections\n" + code.format("kept.append(torch.op() or torch.Tensor(120_000))")
    builds = {"stable": "memory.driver += 800_000", "nightly": f"memory.allocated += {left}"}
    assert investigate("leak", program, **builds).verdict == verdict


def test_a_main_loop_that_also_keeps_a_log_is_not_set_up(investigate):
    code = "log = []\nfor _ in range(500):\n    torch.op()\n    log.append(object())\nfor row in log:\n    id(row)\n"
    assert investigate("leak", code, stable=LEAK).verdict == "reproducible"


def test_repeating_a_program_does_not_repeat_its_definitions(investigate):
    code = "@lambda function: torch.op(2) or function\ndef step():\n    torch.op(1)\nstep()\n"
    assert investigate("leak", code, stable=f"if size == 2: {LEAK}").verdict == "not_reproduced"


def test_an_error_caught_by_name_does_not_keep_a_lone_build_from_being_clear(investigate):
    code = GUARDED.replace("Exception", "TypeError")
    assert investigate("leak", code, stable="raise TypeError('refused')").verdict == "not_reproduced"


def test_a_broken_gpu_that_is_full_while_empty_shows_nothing(investigate):
    fault = "raise RuntimeError('MPS backend out of memory (MPS allocated: 0 bytes, other allocations: 0 bytes)')"
    assert investigate("leak", LOOP, stable=fault, out_of_memory=True).verdict == "cannot_run"


def test_a_loop_that_prepares_data_is_not_the_leak(investigate):
    code = """
        data = []
        for _ in range(1500):
            data.append(bytearray(20_000) + b"x")
        for step in range(1500):
            torch.op(len(data[step]), data[1499] and "mps")
    """
    assert investigate("leak", code, stable=HEALTHY).verdict == "not_reproduced"


def test_the_reporters_own_list_of_measurements_is_not_the_leak(investigate):
    code = "seen = []\nfor n in range(150_000):\n    torch.op()\n    seen.append((n, n / 7))\n"
    assert investigate("leak", code, stable=HEALTHY).verdict == "not_reproduced"


@pytest.mark.long
def test_a_script_that_keeps_its_outputs_shows_on_the_cpu_too(investigate):
    code = "kept = []\nfor _ in range(50_000):\n    torch.op(device='mps')\n    kept.append(b'x' * 40_000)\n"
    run = investigate("leak", code, stable=HEALTHY)
    assert (run.verdict, run.control.outcome) == ("explained", "shows")


def test_running_out_of_memory_is_evidence(investigate):
    fault = "memory.driver += 2**27\nif calls > 9: raise RuntimeError('MPS backend out of memory')"
    run = investigate("leak", LOOP, stable=fault, nightly=HEALTHY)
    assert (run.verdict, run.stable.memory.out_of_memory) == ("fixed_in_nightly", True)


def test_samples_survive_a_kill(investigate):
    run = investigate("leak", LOOP, stable=f"{LEAK}\nif calls == 400: os.kill(os.getpid(), signal.SIGKILL)")
    assert (run.verdict, run.stable.memory.iterations) == ("reproducible", 399)


def test_the_ceiling_ends_a_loop(investigate):
    run = investigate("leak", LOOP, stable="memory.driver += 2**26", limits={"memory_bytes": 2**30})
    assert (run.verdict, run.stable.memory.iterations) == ("reproducible", 16)


def test_too_few_iterations_on_request_clear_nothing(investigate):
    run = investigate("leak", LOOP, stable=LEAK, nightly=HEALTHY, limits={"iterations": 300})
    assert (run.stable.memory.iterations, run.nightly.outcome, run.verdict) == (300, "unsure", "inconclusive")


GUARDED = "for _ in range(2000):\n    try:\n        torch.op()\n    except Exception:\n        pass\n"
SUPPRESSED = "import contextlib\nfor _ in range(2000):\n    with contextlib.suppress(Exception):\n        torch.op()\n"
FALLBACK = (
    "warnings.warn(\"The operator 'aten::op' is not currently supported on the MPS backend "
    'and will fall back to run on the CPU.")'
)


@pytest.mark.parametrize(
    ("code", "nightly", "outcome"),
    [
        (GUARDED, "raise RuntimeError('gone wrong')", "other_failure"),
        (SUPPRESSED, "raise RuntimeError('gone wrong')", "other_failure"),
        ("import warnings\nwarnings.simplefilter('ignore')\n" + LOOP, FALLBACK, "not_run"),
        (
            "import sys\nfor _ in range(2000):\n    if torch.op():\n        sys.exit(0)\n",
            "return calls > 1500",
            "unsure",
        ),
        (LOOP, "if calls == 20: os._exit(0)", "unsure"),
        (LOOP, "if calls == 20: os.abort()", "other_failure"),
        ("if not torch.op():\n    for _ in range(2000):\n        torch.op()\n", "return True", "unsure"),
    ],
    ids=["caught", "suppressed", "fallback", "early exit", "os._exit", "abort", "loop skipped"],
)
def test_a_level_curve_does_not_clear_a_build_that_sidestepped_the_code(investigate, code, nightly, outcome):
    late = f"if calls > 1200: {LEAK}" if "1500" in nightly else LEAK
    run = investigate("leak", code, stable=late, nightly=nightly, limits={"seconds": 2})
    assert (run.stable.outcome, run.nightly.outcome) == ("shows", outcome)
    assert not run.verdict.startswith("fixed")


def test_an_error_that_the_repro_catches_on_every_build_is_part_of_it(investigate):
    refuse = "raise TypeError('This dtype is refused. Use one of: {} and bool.')"
    builds = {"stable": f"{LEAK}\n{refuse.format('int8')}", "nightly": refuse.format("int8, uint16")}
    assert investigate("leak", GUARDED, **builds).verdict == "fixed_in_nightly"


def test_code_that_never_uses_the_gpu_is_not_run(investigate):
    run = investigate("leak", "for _ in range(2000):\n    torch.op(device='cpu')\n", stable=LEAK)
    assert (run.verdict, run.stable.reason) == ("cannot_run", "the code never used the MPS device")


def test_a_build_without_a_gpu_or_without_an_interpreter_is_a_row_and_the_others_run(investigate_on, tmp_path):
    pythons = {
        "reported": tmp_path / "absent",
        "stable": toy_torch.write_build(tmp_path / "stable", "2.6.0", LEAK),
        "nightly": toy_torch.write_build(tmp_path / "nightly", "2.7.0.dev1", has_gpu=False),
    }
    run = investigate_on("leak", LOOP, pythons)
    assert (run.verdict, run.reported.outcome, run.nightly.outcome) == ("reproducible", "not_run", "not_run")


def test_a_leak_on_the_simulated_device_is_found_and_its_control_is_clear(investigate_on, simulated_build):
    code = "x = torch.ones(8, device='mps')\nfor _ in range(1000):\n    x.relu()\n    torch.mps.synchronize()\n"
    run = investigate_on(
        "leak", code, {"stable": simulated_build("2.6.0", "relu:tensor_leak:4096")}, limits={"seconds": 20}
    )
    assert (run.stable.memory.pattern, run.control.outcome) == ("live_tensors", "clear")
    assert run.stable.memory.bytes_per_iteration == pytest.approx(4096, rel=0.01)


def test_a_loop_in_a_constructor_is_judged_by_what_it_does_not_keep(on_own_clock):
    code = """
        class Data:
            def __init__(self):
                self.rows = []
                for _ in range(300):
                    self.rows.append((torch.op(2), torch.Tensor(65536)))
        data = Data()
        for _ in range(1000):
            torch.op()
    """
    run = on_own_clock(code, stable=f"if size == 2: {LEAK}", nightly=HEALTHY)
    assert (run.verdict, run.stable.memory.leaking_lines) == ("fixed_in_nightly", [6])


FIRST, SECOND = f"if size == 1: {LEAK}\n", f"if size == 2: {LEAK}\n"
STEPS = "for _ in range(1000):\n    torch.op()\n"


@pytest.mark.parametrize(
    "code",
    [
        "for epoch in range(1000):\n  for batch in range(400):\n    torch.op(2) if epoch > 5 else torch.op()\n",
        "for dim in range(1, 3):\n    for _ in range(100_000):\n        torch.op(dim)\n",
        "made = [torch.op(2) for _ in range(12)]\n" + STEPS,
        "for op in [torch.op] * 19 + [lambda: torch.op(2)]:\n    for _ in range(100_000):\n        op()\n",
        "sizes = [1, 2]\nfor epoch in range(2):\n    for _ in range(100_000):\n        torch.op(sizes[epoch])\n",
    ],
    ids=[
        "as many epochs as a screening has batches",
        "a later case",
        "a short set-up",
        "the last of many cases",
        "a case by its index",
    ],
)
def test_a_second_leak_outside_the_first_stretch_of_the_main_loop_is_not_fixed(on_own_clock, code):
    assert on_own_clock(code, stable=FIRST + SECOND, nightly=SECOND).nightly.outcome == "shows"


@pytest.mark.parametrize(("left", "verdict"), [(40_000, "inconclusive"), (0, "fixed_in_nightly")])
def test_a_part_of_a_leak_that_hides_behind_collected_data_is_not_fixed(on_own_clock, left, verdict):
    code = "data = [(torch.op(2), torch.Tensor(100_000)) for _ in range(300)]\n" + STEPS
    stable, nightly = (f"if size == 2: memory.allocated += {rate}" for rate in (200_000, left))
    assert on_own_clock(code, stable=stable, nightly=nightly).verdict == verdict


def test_a_warm_up_whose_growth_the_programs_wait_gives_back_is_no_leak(on_own_clock):
    code = "made = [torch.op(2) for _ in range(12)]\ntorch.mps.synchronize()\ntorch.mps.driver_allocated_memory()\n"
    assert on_own_clock(code + STEPS, stable="if size == 2: memory.queued += 500_000").verdict == "not_reproduced"


def test_growth_is_followed_past_the_programs_own_clean_up(on_own_clock):
    code = "for step in range(1, 10_000):\n    torch.op()\n    if step % 700 == 0:\n        torch.mps.empty_cache()\n"
    run = on_own_clock(code, stable="memory.driver += 900_000", nightly="memory.cache[calls] = 600_000")
    assert run.verdict == "fixed_in_nightly"
