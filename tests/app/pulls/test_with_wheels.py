"""Checks whose wheels are really fetched, unpacked and run in the sandbox, through each executor."""

import pytest

from tests.app.conftest import ACTIONS, World
from tests.app.material import headline
from tests.app.pulls.material import MINUTE, built, open_pull, unheard_command
from tests.app.test_story import LEAK_REPORT
from tests.app.watched import WATCHING, WatchedWorld
from tests.builds.package_index import write_what_every_build_needs, write_wheel
from tests.searches.material import HEALTHY, LEAKS
from tests.standin.served import HURRIED, eventually
from tests.standin.wheels import artifact_of, toy_artifact
from tests.toy_torch import SOURCE
from tests.workflow.steps import run_workflow

MESSAGE = "the kernel does not support this size"


def failing(call):
    return f"```python\nimport torch\n\n{call}\n```\n\n```\nRuntimeError: {MESSAGE}\n```\n"


class ToyTorch:
    """Its one op fails at some sizes. It has no values, so its broken fix fails in another way."""

    calls = [f'torch.op({size}, device="mps")' for size in range(5)]
    base = f"if size < 4: raise RuntimeError({MESSAGE!r})"
    head = f"if size == 2: raise RuntimeError({MESSAGE!r})\nif size == 3: raise ValueError('something else')"
    pack = staticmethod(toy_artifact)


class SimulatedTorch:
    ops = ["cumsum", "flip", "roll", "tril", "triu"]
    calls = [
        f'print(torch.{op}(torch.ones(4, 4, device="mps"), {argument}))'
        for op, argument in zip(ops, ["0", "[0]", "1", "0", "0"], strict=True)
    ]
    base = [f"{op}:raise={MESSAGE}" for op in ops[:4]]
    head = [f"roll:raise={MESSAGE}", "tril:wrong"]

    def __init__(self, simulated_wheel, folder):
        self._write, self._folder = simulated_wheel, folder

    def pack(self, commit, faults):
        wheel = self._write(self._folder, f"2.10.0a0+git{commit}", *faults)
        return artifact_of(wheel.name, wheel.read_bytes())


@pytest.fixture
def torch(request, tmp_path):
    if request.param == "toy":
        return ToyTorch()
    return SimulatedTorch(request.getfixturevalue("simulated_wheel"), tmp_path / "built")


@pytest.mark.parametrize(
    ("executor", "torch"),
    [
        ("local", "toy"),
        pytest.param("local", "simulated", marks=pytest.mark.long),
        pytest.param("actions", "simulated", marks=pytest.mark.long),
    ],
    indirect=["torch"],
)
def test_one_pull_request_of_a_stack_gets_each_kind_of_answer(serve, github, tmp_path, executor, torch):
    fixed, half, other_half, broken, not_shown = torch.calls
    issues = [
        github.open_issue(f"# RuntimeError on MPS\n\n{failing(call)}", age=30 * 24 * 3600, announce=False)
        for call in (fixed, half, broken, not_shown)
    ]
    further = github._add_comment(issues[1], f"This fails too:\n\n{failing(other_half)}", "passer-by")
    further["created_at"] = further["updated_at"] = github.issues[issues[1]]["created_at"]
    body = "\n".join(f"Fixes #{number}" for number in issues)
    pull = open_pull(github, body, torch.base, torch.base, pack=torch.pack, base="gh/author/1/base")
    deliver = unheard_command(github, pull, "/repro", age=MINUTE / 2)
    head = github.push_to_pull(pull)
    built(github, head, torch.pack(head, torch.head), age=0)

    if executor == "local":  # with no webhook and no public address
        world = World(serve("--poll", **HURRIED, webhook_secret=None))
        github.webhook_url = None
    else:
        world = World(serve(**ACTIONS | {"check_seconds": 30}))  # the webhook tells when a job has ended
        machine = {"TRIAGEBOT_DATA_DIR": str(tmp_path / "mac"), "no_proxy": "127.0.0.1"}
        github.runner = lambda run: run_workflow(run.inputs, tmp_path / str(run.id), machine).files()
        deliver(world.app.webhook_url)
    assert "nothing was run" in headline(*world.comment_arrives(pull)) and github.artifact_downloads == []

    github.say(pull, "/repro")
    eventually(lambda: "nothing was run" not in headline(*github.bot_comments(pull)))
    eventually(lambda: "checking" not in headline(*github.bot_comments(pull)), seconds=3600)
    (comment,) = world.comments(pull)
    answers = [world.runs(number)[-1].pull_answer for number in issues]
    assert answers == ["fixes", "does_not_fix", "does_not_fix", "cannot_tell"], comment
    assert all(reason in comment for reason in ("gone in part", "wrong result or fails", "base does not show it"))
    assert github.artifact_downloads == [github.main[-1], head]
    assert [world.comments(number) for number in issues] == [[]] * 4


@pytest.mark.long
def test_a_leak_goes_from_its_report_through_its_pull_request_to_fixed_in_nightly(serve, github, tmp_path):
    wheels = write_what_every_build_needs(tmp_path / "wheels")

    def publish(version, op, commit):
        source = SOURCE.format(version=version, commit=commit, has_gpu=True, fault=f"    {op}", cpu_fault="    pass")
        wheel = write_wheel(tmp_path / "building", "torch", version, source=source)
        wheel.rename(wheels / wheel.name)

    def night(day, op):
        publish(f"2.7.0.dev202501{day}", op, github.cut_nightly())
        world.watch()

    def said():
        return [[headline(comment) for comment in world.comments(number)] for number in (issue, pull)]

    publish("2.6.0", LEAKS, github.main[0])
    world = WatchedWorld(serve(f"--wheels={wheels}", **HURRIED, **WATCHING))
    world.configure("verdict_labels: {reproducible: confirmed, fixed_in_nightly: fixed}")
    night(20, LEAKS)
    issue = world.open(LEAK_REPORT, labels=["module: mps"])
    pull = open_pull(github, f"Fixes #{issue}", None, LEAKS, pack=toy_artifact)
    ci = built(github, github.head_of(pull), None, status="in_progress")
    world.say(pull, "/repro")
    (reported,), (waiting,) = said()
    assert "reproducible" in reported and "waiting for ci" in waiting

    ci.artifact = toy_artifact(ci.commit, HEALTHY)
    eventually(lambda: world.runs(issue)[-1].pull_answer == "fixes")
    (comment,) = world.comments(pull)
    assert f"#{issue} is fixed" in headline(comment) and "```mermaid" in comment
    night(21, LEAKS)  # the issue is still watched, so its one comment is brought up to date
    assert said() == [[reported.replace("20250120", "20250121")], [headline(comment)]]
    assert github.labels(issue) == ["module: mps", "confirmed"]

    fix = github.push(f"[MPS] Release op's buffer (#{pull})\n\nFixes #{issue}")
    for number in (pull, issue):
        github.change(number, "closed", state="closed")
    night(22, HEALTHY)
    night(23, HEALTHY)
    assert world.verdicts(issue) == ["reproducible", None, "reproducible", "fixed_in_nightly"]
    _, fixed = world.comments(issue)
    assert "fixed in nightly" in headline(fixed) and f"`2.7.0.dev20250122` contains {fix}" in fixed
    assert world.comments(pull) == [comment] and github.labels(issue) == ["module: mps", "fixed"]
