import pytest

from tests.report.material import CODE, fenced, read

ON_THE_CPU = "import torch\nprint(torch.ones(3).sum())"
READS_MEMORY = (
    "import resource, torch\nfor i in range(9):\n    print(torch.ones(3).sum(), resource.getrusage(0).ru_maxrss)"
)


def with_output(output, closing="", code=ON_THE_CPU):
    return f"{fenced(code)}\nOutput:\n{fenced(output, '')}\n{closing}"


@pytest.mark.parametrize(
    ("title", "symptom"),
    [
        ("Causal mask leaks future tokens on MPS", "wrong_result"),
        ("BatchNorm freezes running stats on MPS", "wrong_result"),
        ("MPS does not return contiguous strides", "wrong_result"),
        ("MPS does not return from elapsed_time", "hang"),
        ("Training on mps stops making progress", "hang"),
        ("Python uses 60GB for a tiny model on mps", "leak"),
        ("Inference time doubled on MPS", "slow"),
        ("Inconsistent timings of matmul on MPS", "slow"),
        ("Notebook kernel keeps dying with mps", "crash"),
        ("EXC_BAD_ACCESS in at::native::mps::copy_", "crash"),
    ],
)
def test_a_word_is_read_with_what_it_is_said_of(title, symptom):
    assert read(fenced(CODE), title).symptom == symptom


@pytest.mark.parametrize(
    ("title", "sentence", "symptom"),
    [
        ("MPS performs worse than CPU", "CPU: 1.2 s per epoch. MPS: 8.4 s per epoch.", "slow"),
        ("MPS performs worse than CPU", "Accuracy is 91% on the CPU and 34% on MPS after 20 s.", "wrong_result"),
        ("Performance degradation on MPS", "The F1 score drops from 0.9 to 0.5.", "wrong_result"),
        ("Poor performance of cumsum on MPS", "The loss is the same. Here are the results.", "slow"),
        ("Loss is stuck on MPS", "It stays near 6.0.", "wrong_result"),
        ("Model fails to converge on MPS", "The CPU needs 30 seconds.", "wrong_result"),
        ("Model converges slower on MPS", "With one seed.", "wrong_result"),
        ("Masked positions leak into the output on MPS", "Change one to see it.", "wrong_result"),
        ("cumsum returns stale memory on MPS", "See the first element.", "wrong_result"),
        ("cumsum doesn't work on MPS", "I get 1, 1, 1 where I should get 1, 2, 3.", "wrong_result"),
        ("cumsum on MPS", "With the CPU it is slower, but MPS gives zeros.", "wrong_result"),
        ("cumsum on MPS", "The results are correct. An epoch went from 5 min to 50 min.", "slow"),
        ("cumsum on MPS", "The call never ends.", "hang"),
        ("cumsum on MPS", "Nothing happens, and Ctrl-C is ignored.", "hang"),
        ("cumsum on MPS", "The notebook kernel restarts at this cell.", "crash"),
        ("cumsum on MPS", "It ends with exit code 139.", "crash"),
        ("cumsum on MPS fills up my RAM", "The Mac finally freezes.", "leak"),
        ("cumsum drops an element on MPS", "No exception is raised.", "wrong_result"),
        ("Training is unstable on MPS", "The loss increases; memory is flat.", "wrong_result"),
        ("MPS cache grows without bound", "One entry for each shape.", "leak"),
        ("cumsum on MPS", "Python is killed by signal 11.", "crash"),
        ("No MPS kernel for cumsum", "I need it.", "unsupported_op"),
    ],
)
def test_a_symptom_can_be_told_in_words_alone(title, sentence, symptom):
    assert read(sentence + fenced(CODE), title).symptom == symptom


def test_a_memory_log_outweighs_a_title_that_names_a_nan():
    body = with_output("rss 200 MB\nrss 500 MB", code=READS_MEMORY)
    assert read(body, "A NaN loss holds on to the graph").symptom == "leak"


@pytest.mark.parametrize("code", [ON_THE_CPU, CODE])
@pytest.mark.parametrize("title", ["pad no longer accepts a tuple", "pad silently broke in 2.4"])
def test_a_traceback_stands_unless_the_title_misses_an_error(title, code):
    assert read(with_output("TypeError: bad pad", code=code), title).error_type == "TypeError"


@pytest.mark.parametrize(
    ("closing", "expected"),
    [
        ("The answer is about 100.69.", ["100.69"]),
        ("It should be close to 1e-30.", ["1e-30"]),
        ("NumPy gives `nan`.", ["nan"]),
        ("On 2.1.2 the same script prints `count: 256`.", ["count: 256"]),
        ("With float64 I get `256`, which is correct.", ["256"]),
        ("On 2.1.2 it prints `count: 0`, which is wrong too.", []),
        ("On 2.7.1 it prints `count: 255`.", []),
        ("Sometimes it prints `count: 3`.", []),
    ],
)
def test_only_a_healthy_run_gives_an_expected_value(closing, expected):
    assert read(with_output("count: 255", closing), "sum is wrong").expected == expected


@pytest.mark.parametrize(
    ("lines", "is_uncommented"),
    [
        ("# x.flip(0)  # crashes", True),
        ("# uncomment to see the crash\n# x.flip(0)", True),
        ("# uncomment to avoid the crash\n# x.flip(0)", False),
        ("# x.flip(0)", False),
        ("x.sum()  # crashes\n# x.flip(0)  # crashes too", False),
        ("# x.flip(unknown)  # crashes", False),
    ],
)
def test_a_commented_line_runs_only_if_it_alone_is_blamed(lines, is_uncommented):
    assert ("\nx.flip(" in read(fenced(CODE + lines), "MPS crashes").code) == is_uncommented


def test_the_source_line_under_a_warning_is_not_output():
    pasted = "/lib/torch/_tensor_str.py:103: UserWarning: falls back\n  values = select(view)\ntensor(2.)"
    assert read(with_output(pasted)).output == "tensor(2.)"
