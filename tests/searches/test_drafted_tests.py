import sys

import pytest

from tests.searches.material import CALL, ERROR, HEALTHY, LEAKS, LOOP, RAISES
from triagebot.answer.searches.finding import finding_summary
from triagebot.report.spec import ReproSpec

IN_MAIN = """
    import sys
    count = 0
    def main():
        global count
        for _ in range(int(sys.argv[1])):
            count += 1
            torch.op(device='mps')
    if __name__ == '__main__':
        sys.exit(main())
"""
CAUGHT = f"try:\n    {CALL}except RuntimeError as error:\n    print(error)\n"
TIMINGS = "print('size 512, fp32: 0.002 s')\nprint(f'fp16: {torch.op():.1f} ms')\n"
ABORTS = "os.kill(os.getpid(), signal.SIGABRT)"
REFUSES = "raise ValueError('bad size')"
# Only on the CPU can an expected value clear a build.
PRINTED = {"output": "7", "expected": ["5"], "device": "cpu"}
CASES = {
    "driver leak": ("leak", IN_MAIN, LEAKS, HEALTHY, {"arguments": ["30"]}, "driver_allocated_memory"),
    "process leak": ("leak", CALL, "sys.path.append('x' * 200_000)", HEALTHY, {}, "process_memory()"),
    "caught exception": ("exception", CAUGHT, RAISES, HEALTHY, ERROR, "repro()"),
    "crash": ("crash", CALL, (ABORTS, REFUSES), (REFUSES, REFUSES), {}, "Regex(ValueError"),
    "hang": ("hang", CALL, "time.sleep(600)", HEALTHY, {"limits": {"stall_seconds": 0.5}}, "faulthandler"),
    "printed": ("wrong_result", f"print({CALL})", ("return 7",) * 2, ("return 5",) * 2, PRINTED, "In('5'"),
    "slow": ("slow", TIMINGS, "return 60", "return 3", {"output": "fp32: 4.0 ms\nfp16: 200.0 ms"}, "baseline"),
}


@pytest.mark.parametrize(("symptom", "code", "bad", "good", "claim", "check"), CASES.values(), ids=CASES)
def test_the_draft_fails_on_the_bad_build_and_passes_on_the_good_one(search, symptom, code, bad, good, claim, check):
    finding = search("test", symptom, code, {"2.7.0": bad, "2.8.0": good}, **claim).finding
    assert (finding.bad.failed, finding.good.passed, finding.discriminates) == (3, 3, True), finding
    assert check in finding.test


def test_a_draft_for_the_cpu_needs_no_gpu(search):
    code = "assert torch.__version__ != '2.7.0'\ntorch.op(device='mps')\n"
    finding = search("test", "wrong_result", code, {"2.7.0": RAISES, "2.8.0": RAISES}, device="cpu").finding
    assert finding.discriminates, finding


def test_with_no_clear_build_it_says_that_the_test_never_passed(search):
    result = search("test", "leak", LOOP, {"2.7.0": LEAKS}, title="`op`\nimport evil")
    assert finding_summary(ReproSpec(), result)["headline"].endswith(
        "No build is clear, so it has never been seen to pass."
    )
    assert "\nimport evil" not in result.finding.test


def test_a_program_that_prints_its_result_has_that_asserted_or_else_the_lack_is_named(search):
    builds = {"2.7.0": RAISES, "2.8.0": "return 5"}
    assert "assertIn('5'" in search("test", "exception", f"print({CALL})", builds, **ERROR).finding.test
    silent = search("test", "exception", CALL, builds, **ERROR)
    assert silent.finding.discriminates and "no assertion on the values" in " ".join(
        finding_summary(ReproSpec(), silent)["notes"]
    )


def test_a_draft_that_misses_the_bug_is_called_that(search):
    only_in_the_script = f"if 'unittest' not in sys.modules: {RAISES}"
    result = search("test", "exception", CALL, {"2.7.0": only_in_the_script, "2.8.0": HEALTHY}, **ERROR)
    assert "does not tell a bad build from a good one" in finding_summary(ReproSpec(), result)["headline"]


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="the simulated device needs Linux")
def test_a_wrong_op_is_called_alone_and_held_against_the_cpu(search_on, simulated_build):
    builds = {"bad": simulated_build("2.9.1", "cat:wrong:1"), "good": simulated_build("2.10.0")}
    code = "x = torch.randn(4, 8, device='mps')\nprint(torch.cat([x, x]).shape)\n"
    finding = search_on("test", "wrong_result", code, builds, limits={"seconds": 60}).finding
    assert finding.discriminates, finding
    assert (finding.op, finding.lacks_value_check) == ("aten::cat", False)
    assert 'assert_close(run("mps"), run("cpu")' in finding.test and "repro()" not in finding.test
