"""Which verdicts are taken for one bug, and how a comment names the others."""

import pytest

from repro_runner.records.evidence import Conditions, Divergence, Explanation, Failure
from tests.app.dashboard.material import add_issue, add_run, build, result_of
from tests.factories import SPEC, result
from triagebot.answer.verdict import render_comment
from triagebot.answer.words.duplicates import Duplicate
from triagebot.store.database import Database
from triagebot.store.signatures import duplicates_of, stored_signatures
from triagebot.verdict import decide

SPECIFIC = "Output channels > {} not supported at the MPS device."
GENERIC = "Placeholder storage has not been allocated on MPS device!"
METAL = "MPSNDArray.mm:126: failed assertion `buffer is not large enough. Must be 64 bytes'"
IN_SILU = 'File "functional.py", line 2375 in silu\nFile "program.py", line 1 in <module>'


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    database = Database.in_file(tmp_path_factory.mktemp("signatures") / "app.db")
    database.migrate()
    yield database
    database.close()


def wrong(op, *needs, dtypes=("float32", "float16"), untried=(), is_measured=True):
    conditions = Conditions(needs=list(needs), untried=list(untried), dtypes=list(dtypes), ranks=[2])
    return "pass", {
        "divergence": Divergence(op=op, error="it gave 3"),
        "conditions": conditions if is_measured else None,
    }


def raises(message, code="y = model(x)"):
    return code, {"failure": Failure(kind="exception", name="RuntimeError", message=message, lines=[1])}


def crashes(message, code="y = model(x)", stack=""):
    return code, {"failure": Failure(kind="crash", name="SIGABRT", message=message, lines=[1], stack=stack)}


def leaks(op, **fields):
    return "pass", {"leaking_op": op, "conditions": Conditions(), **fields}


def are_linked(database, one, other, is_other_private=False):
    with database.read() as session:  # never committed
        runs = []
        for number, (code, fields) in enumerate([one, other]):
            issue = add_issue(session, number, private=is_other_private and number == 1)
            runs.append(add_run(session, issue, result_of(builds=[build("nightly", "shows", **fields)]), code=code))
        return bool(duplicates_of(session, runs[0].issue, stored_signatures(session, runs[0])))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (leaks("aten::relu"), leaks("aten::relu_")),
        (wrong("aten::gelu"), wrong("aten::gelu", dtypes=["float16", "bfloat16"])),
        (wrong("aten::gelu", "size"), wrong("aten::gelu_", "size")),
        (raises(SPECIFIC.format(65536)), raises(SPECIFIC.format(2), "y = F.conv1d(x, w)")),
        (raises(GENERIC, "print(F.embedding(i, w).cpu())"), raises(GENERIC, "y = torch.embedding(w, i)")),
        (crashes(METAL, stack=IN_SILU), crashes(METAL.replace("64", "128"), "x.silu_()")),
    ],
)
def test_one_bug_is_linked_through_other_programs_and_sizes(database, one, other):
    assert are_linked(database, one, other) and are_linked(database, other, one)
    assert not are_linked(database, one, other, is_other_private=True)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (leaks("aten::relu"), leaks("aten::gelu")),
        (leaks("aten::relu", conditions=Conditions()), leaks("aten::relu", conditions=Conditions(needs=["size"]))),
        (wrong("aten::gelu", "storage_offset"), wrong("aten::gelu", "size")),
        (wrong("aten::gelu", "dtype", dtypes=["float16"]), wrong("aten::gelu", "dtype", dtypes=["bfloat16"])),
        (wrong("aten::gelu"), wrong("aten::gelu", untried=["size"])),
        (raises(SPECIFIC, "F.conv1d(x, w)"), raises(SPECIFIC, "F.linear(x, w)")),
        (raises(GENERIC, "F.embedding(i, w)"), raises(GENERIC)),
        (crashes(METAL, stack=IN_SILU), crashes(METAL, "x.tanh()")),
    ],
)
def test_another_op_or_other_conditions_are_another_bug(database, one, other):
    assert not are_linked(database, one, other)


@pytest.mark.parametrize(
    "vague",
    [
        leaks(None),
        leaks("aten::relu", conditions=None),
        leaks("aten::relu", explanation=Explanation(kind="kept_by_program")),
        raises(GENERIC),
        raises("MPS backend out of memory (MPS allocated: 9 GB, other allocations: 1 GB)"),
        raises("the two devices gave very different answers", "raise RuntimeError(why.strip())"),
        crashes(METAL),
        crashes("", stack=IN_SILU),
        wrong("aten::gelu", is_measured=False),
    ],
)
def test_what_does_not_identify_a_bug_links_nothing(database, vague):
    assert not are_linked(database, vague, vague)


def test_the_comment_links_without_a_cross_reference_and_without_their_titles():
    def duplicate(number, host, was_fixed):
        return Duplicate("a/b", number, "@someone", f"https://{host}/a/b/issues/{number}", True, was_fixed)

    duplicates = [duplicate(7, "github.com", True), duplicate(9, "git.example.com", False)]
    text = render_comment(SPEC, decide(SPEC, [result(nightly="shows")]), None, duplicates=duplicates)
    assert ": [#7](https://redirect.github.com/a/b/issues/7) (was fixed, so this may be its return), `#9`.\n" in text
    assert "someone" not in text
