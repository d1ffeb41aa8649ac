import pytest

from repro_runner.judge.output.messages import operator_in, same_message, shares_a_line

CALL = "torch.op(1, 'mps')\ntorch.op(2, 'mps')\n"
REPORTED = {"error_type": "RuntimeError", "error_message": "Input size 26 must be divisible by 4"}
RAISES = "if size == 2: raise RuntimeError('Input size 39 must be divisible by 2')"
ASSERTION = "failed assertion `[MPSNDArray init] Error: buffer is not large enough. Must be {} bytes"
ABORTS = f"if size == 2: print('/Sources/MPSNDArray.mm:850: {ASSERTION.format(15)}', file=sys.stderr); os.abort()"
CRASH = {"error_message": f"/Library/x/MPSNDArray.mm:891: {ASSERTION.format(76640)}", "signal": "SIGABRT"}


def missing(op):
    return f"raise NotImplementedError(\"The operator 'aten::{op}' is not currently implemented for the MPS device.\")"


def test_a_fix_takes_four_failures_against_five_passes(investigate):
    run = investigate("exception", CALL, stable=RAISES, nightly="pass", **REPORTED)
    assert (run.verdict, run.control.outcome) == ("fixed_in_nightly", "clear")
    assert [(build.shown, build.trials) for build in (run.stable, run.nightly)] == [(4, 4), (0, 5)]


def test_lucky_passes_fix_nothing(investigate):
    run = investigate("exception", CALL, stable=RAISES, nightly="pass", limits={"trials": 3}, **REPORTED)
    assert (run.nightly.outcome, run.verdict) == ("clear", "inconclusive")


def test_a_regression_is_counted_out_too(investigate):
    assert investigate("exception", CALL, stable="pass", nightly=RAISES, **REPORTED).verdict == "regressed"


@pytest.mark.parametrize(
    ("code", "fault", "outcome"),
    [
        (CALL, "raise RuntimeError('Placeholder storage has not been allocated')", "other_failure"),
        (CALL, RAISES.replace("RuntimeError", "ValueError"), "other_failure"),
        (CALL, RAISES.replace("size == 2", "size == 1"), "other_failure"),
        (CALL, "os.abort()", "other_failure"),
        ("torch.op(undefined)\n", RAISES, "not_run"),
        ("import absent_package\n" + CALL, RAISES, "not_run"),
        ("try:\n    torch.op(2)\nexcept Exception as error:\n    print(error)\n", RAISES, "shows"),
    ],
    ids=["other message", "other type", "in set-up", "a crash", "our NameError", "missing package", "caught"],
)
def test_only_the_reported_exception_shows(investigate, code, fault, outcome):
    run = investigate("exception", code, stable=fault, failing_statement="torch.op(2, 'mps')", **REPORTED)
    assert run.stable.outcome == outcome


@pytest.mark.parametrize(("op", "outcome"), [("index", "shows"), ("index_put_", "other_failure")])
@pytest.mark.sandboxed
def test_a_missing_op_is_the_same_whatever_the_overload_and_wording(investigate, op, outcome):
    message = "The operator 'aten::index.Tensor_out' is not current implemented"
    assert investigate("unsupported_op", CALL, stable=missing(op), error_message=message).stable.outcome == outcome


@pytest.mark.sandboxed
def test_a_metal_assertion_is_matched_without_its_path_and_numbers(investigate):
    run = investigate("crash", CALL, stable=ABORTS, nightly="os.abort()", **CRASH)
    assert (run.verdict, run.stable.failure.name, run.stable.failure.lines) == ("changed", "SIGABRT", [3])


def test_last_words_that_a_c_library_leaves_in_its_stdout_buffer_are_heard(investigate):
    fault = "import ctypes; ctypes.CDLL(None).puts(b'overflow in big integer'); os.abort()"
    assert investigate("crash", CALL, stable=fault, error_message="overflow in big integer").verdict == "reproducible"


def test_a_gpu_fault_that_only_prints_is_a_crash(investigate):
    message = "Error: command buffer exited with error status."
    run = investigate("crash", CALL, stable=f"print('{message}', file=sys.stderr)", error_message=message)
    assert run.verdict == "reproducible"


def test_a_gpu_fault_that_a_newer_build_raises_is_the_same_crash(investigate):
    message = "Error: command buffer exited with error status."
    raises = "raise RuntimeError('MPS command buffer execution failed: Internal Error (0000000e)')"
    run = investigate("crash", CALL, nightly=raises, error_message=message)
    assert (run.nightly.outcome, run.nightly.failure.name) == ("shows", "GPU fault")


@pytest.mark.parametrize(
    ("reported", "outcome"), [("CppCompileError: C++ compile error", "not_run"), ("No module named 'sympy'", "shows")]
)
def test_a_failed_import_is_ours_however_it_is_wrapped_unless_it_is_the_report(investigate, reported, outcome):
    wrapper = "backend='inductor' raised:\n"
    fault = f"raise RuntimeError({wrapper + 'ModuleNotFoundError: No module named ' + repr('sympy')!r})"
    run = investigate("exception", CALL, stable=fault, error_type="RuntimeError", error_message=wrapper + reported)
    assert run.stable.outcome == outcome


REFUSES = "if size == 2: raise ValueError('size 2 is not supported')"


@pytest.mark.parametrize(
    ("older_cpu", "nightly", "verdict"),
    [
        (REFUSES, (REFUSES, REFUSES), "fixed_in_nightly"),
        (REFUSES, (REFUSES, "pass"), "changed"),
        ("pass", (REFUSES, REFUSES), "changed"),
        (REFUSES, (REFUSES.replace("== 2", "== 1"),) * 2, "changed"),
        (REFUSES, ("if size == 2: " + missing("another"), REFUSES), "changed"),
        (REFUSES, ("if size == 2: raise RuntimeError('INTERNAL ASSERT FAILED')", REFUSES), "changed"),
    ],
    ids=["both refuse", "the CPU answers", "it used to be valid", "another call", "a missing op", "internal"],
)
def test_a_new_error_is_the_fix_only_where_the_cpu_refuses_the_call(investigate, older_cpu, nightly, verdict):
    run = investigate("crash", CALL, stable=(ABORTS, older_cpu), nightly=nightly, wants_error=True, **CRASH)
    assert run.verdict == verdict


SEGFAULTS = "if size == 2: os.kill(os.getpid(), signal.SIGSEGV)"
INVALID = "if size == 2: raise ValueError('the size must be odd')"


def on_the_cpu(fault):
    return "pass", fault


@pytest.mark.parametrize(
    ("nightly", "claim", "outcome"),
    [
        (INVALID, {}, "clear"),
        (INVALID, {"blames_input": False}, "other_failure"),
        (INVALID, {"wants_result": True}, "other_failure"),
        (INVALID, {"expected": ["[1, 2]"]}, "other_failure"),
        (REFUSES, {}, "other_failure"),
        (REFUSES, {"wants_error": True}, "clear"),
        (INVALID.replace("== 2", "== 1"), {}, "other_failure"),
        (INVALID.replace("the size must be odd", "cannot create std::vector"), {}, "other_failure"),
    ],
    ids=[
        "invalid",
        "ordinary",
        "called valid",
        "a value is due",
        "unsupported",
        "asked for",
        "another call",
        "not worded",
    ],
)
def test_on_the_cpu_alone_a_plain_error_mends_a_crash_on_an_invalid_call(investigate, nightly, claim, outcome):
    builds = {"stable": on_the_cpu(SEGFAULTS), "nightly": on_the_cpu(nightly)}
    run = investigate("crash", CALL, device="cpu", limits={"trials": 1}, **builds, **{"blames_input": True, **claim})
    assert (run.stable.outcome, run.nightly.outcome) == ("shows", outcome)


def test_on_the_cpu_alone_no_error_mends_a_call_that_was_once_answered_or_plainly_refused(investigate):
    builds = {"reported": on_the_cpu("pass"), "stable": on_the_cpu(SEGFAULTS), "nightly": on_the_cpu(INVALID)}
    run = investigate("crash", CALL, device="cpu", limits={"trials": 1}, blames_input=True, **builds)
    assert run.verdict == "changed"


def test_on_the_cpu_alone_one_plain_error_does_not_mend_another(investigate):
    builds = {"stable": on_the_cpu(RAISES), "nightly": on_the_cpu(INVALID)}
    assert investigate("exception", CALL, device="cpu", wants_error=True, **builds, **REPORTED).verdict == "changed"


@pytest.mark.parametrize(
    ("words", "outcome"), [("free(): invalid pointer", "shows"), ("the queue is in a bad state", "other_failure")]
)
def test_a_damaged_heap_is_the_same_crash_as_a_segfault(investigate, words, outcome):
    fault = f"print({words!r}, file=sys.stderr); os.abort()"
    assert investigate("crash", CALL, stable=fault, signal="SIGSEGV").stable.outcome == outcome


def test_a_missing_gpu_is_not_the_error_of_a_report_that_quotes_none(investigate):
    fault = "raise AssertionError('Torch not compiled with CUDA enabled')"
    assert investigate("exception", CALL, stable=fault).verdict == "cannot_run"


def test_a_program_that_expects_the_refusal_gets_to_see_it(investigate):
    code = "try:\n    torch.op(2, 'mps')\nexcept ValueError:\n    pass\n"
    code += "else:\n    raise RuntimeError('Input size 2 must be divisible by 4')\n"
    run = investigate("exception", code, stable=(RAISES, REFUSES), nightly=(REFUSES, REFUSES), **REPORTED)
    assert run.verdict == "fixed_in_nightly"


def test_a_refusal_does_not_hide_a_later_call_that_still_fails(investigate):
    still_fails = f"{REFUSES}\nif size == 3: raise RuntimeError('Input size 3 must be divisible by 2')"
    run = investigate(
        "exception", CALL + "torch.op(3)\n", stable=(RAISES, REFUSES), nightly=(still_fails, REFUSES), **REPORTED
    )
    assert (run.verdict, run.nightly.failure.lines) == ("changed", [4])


@pytest.mark.parametrize(("on_cpu", "verdict"), [(REFUSES, "fixed_in_nightly"), ("pass", "changed")])
def test_an_error_that_both_builds_catch_is_a_second_bug_unless_the_cpu_raises_it(investigate, on_cpu, verdict):
    code = "try:\n    torch.op(2, 'mps')\nexcept ValueError as error:\n    print(error)\ntorch.op(3, 'mps')\n"
    stable = f"{REFUSES}\n{RAISES.replace('== 2', '== 3')}"
    assert (
        investigate("exception", code, stable=(stable, on_cpu), nightly=(REFUSES, on_cpu), **REPORTED).verdict
        == verdict
    )


def test_the_reported_message_under_another_class_is_no_fix_though_the_cpu_has_it_too(investigate):
    renamed = RAISES.replace("RuntimeError", "ValueError")
    run = investigate("exception", CALL, stable=(RAISES, RAISES), nightly=(renamed, renamed), **REPORTED)
    assert run.verdict == "changed"


def test_one_message_is_one_failure_under_a_subclass(investigate):
    narrowed = RAISES.replace("RuntimeError", "NotImplementedError")
    assert investigate("exception", CALL, stable=RAISES, nightly=narrowed, **REPORTED).verdict == "reproducible"


def test_a_reported_buffer_size_is_the_bug_and_not_our_memory_limit(investigate):
    claim = {"error_type": "RuntimeError", "error_message": "Invalid buffer size: 19.45 GB"}
    run = investigate("exception", CALL, stable="raise RuntimeError('Invalid buffer size: 19.38 GiB')", **claim)
    assert run.verdict == "reproducible"


def falls_back(op):
    warning = f"The operator 'aten::{op}' is not currently supported on the MPS backend and will fall back to run"
    return f'warnings.warn("{warning} on the CPU.")'


@pytest.mark.parametrize(
    ("second", "named"),
    [
        (falls_back("roll"), "aten::roll"),
        (
            "warnings.warn('MPS: nonzero op is supported natively starting from macOS 13.0. Falling back on CPU.')",
            "nonzero",
        ),
    ],
)
def test_a_second_op_that_falls_back_is_seen_although_warnings_are_silenced(investigate, second, named):
    code = "import warnings\nwarnings.simplefilter('ignore')\n" + CALL
    stable, nightly = f"{falls_back('index')}\n{RAISES}", f"{falls_back('index')}\n{second}"
    run = investigate("exception", code, stable=stable, nightly=nightly, **REPORTED)
    assert (run.nightly.outcome, run.nightly.reason) == ("not_run", f"{named} fell back to the CPU")


IN_A_THREAD = (
    "import threading\nt = threading.Thread(target=lambda: torch.op(2), daemon=True)\nt.start()\nt.join(0.2)\n"
)
IN_A_WORKER = "import os\ntorch.op(1)\nif not os.fork():\n    torch.op(2)\n    os._exit(0)\nos.wait()\n"


@pytest.mark.parametrize(
    ("symptom", "code", "fault", "claim"),
    [
        ("exception", IN_A_THREAD.replace("0.2", ""), RAISES, REPORTED),
        ("hang", IN_A_THREAD, "while True: pass", {}),
        ("crash", IN_A_WORKER, ABORTS, CRASH),
    ],
)
def test_a_failure_outside_the_main_thread_shows(investigate, symptom, code, fault, claim):
    assert investigate(symptom, code, stable=fault, limits={"stall_seconds": 0.5}, **claim).stable.outcome == "shows"


def test_a_message_that_is_not_valid_text_is_still_heard(investigate):
    run = investigate(
        "exception", CALL, stable="raise RuntimeError('bad name ' + chr(0xDCFF))", error_type="RuntimeError"
    )
    assert run.stable.failure.message == "bad name ?"


def test_a_hang_is_a_stall_with_a_stack(investigate):
    run = investigate("hang", CALL, stable="while size == 2: pass", limits={"stall_seconds": 0.5})
    assert (run.verdict, run.stable.failure.lines) == ("reproducible", [3])
    assert "in fault" in run.stable.failure.stack


def test_a_long_program_that_makes_progress_is_no_hang(investigate):
    code = "for _ in range(30):\n    torch.op()\n"
    run = investigate("hang", code, stable="time.sleep(0.05)", limits={"stall_seconds": 1, "trials": 1})
    assert run.stable.outcome == "clear"


@pytest.mark.parametrize(
    ("reported", "ours", "same"),
    [
        (
            'x INTERNAL ASSERT FAILED at "../a.cpp":42, please report a bug to PyTorch.',
            "x INTERNAL ASSERT FAILED at b.cpp:7",
            True,
        ),
        ("view size is not compatible", "view size is not compatible with input tensor's size", True),
        ("does not support float16", "does not support float64", False),
        ("Expected a 'mps:0' generator but found 'cpu'", "Expected a 'mps:0' generator but found 'mps'", False),
        ("Invalid buffer size: 19.45 GB", "Invalid buffer size: 19.38 GiB", True),
        (
            "MPS backend out of memory (MPS allocated: 9.02 GB). Tried to allocate 256 bytes on private pool.",
            "MPS backend out of memory (MPS allocated: 1.00 GiB, max allowed: 2 GiB). Tried 4 MiB on shared pool.",
            True,
        ),
        ("invalid", "invalid shape for this input", False),
    ],
)
def test_messages_match_apart_from_paths_numbers_and_boilerplate(reported, ours, same):
    assert same_message(reported, ours) is same


def test_a_shared_warning_does_not_make_two_crashes_the_same():
    warning = "UserWarning: resource_tracker: There appear to be 1 leaked semaphore objects"
    assert not shares_a_line(f"LLVM ERROR: Failed to infer result types\n{warning}", f"MLIR pass failed\n{warning}")


def test_metals_renamed_methods_leave_a_crash_the_same():
    wording = "failed assertion `[MPSNDArray, {}] Error: buffer is not large enough. Must be 432 bytes"
    older, newer = "initWithBuffer:descriptor:", "initWithBufferImpl:offset:descriptor:isUserBuffer:"
    assert shares_a_line(wording.format(older), wording.format(newer))


def test_a_last_line_that_ends_many_crashes_counts_only_if_the_report_has_no_other():
    generic = "MPSGraphExecutable.mm:1650: failed assertion `Error: MLIR pass manager failed'"
    one, other = f"error: input types are not broadcast compatible\n{generic}", f"error: invalid axis for op\n{generic}"
    assert (shares_a_line(one, other), shares_a_line(one, one), shares_a_line(generic, other)) == (False, True, True)


def test_in_place_and_out_forms_are_one_operator():
    assert {operator_in(f"'aten::{name}'") for name in ("isin.Tensor_Tensor_out", "isin_", "isin")} == {"isin"}
