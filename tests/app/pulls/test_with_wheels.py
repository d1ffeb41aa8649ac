"""Checks whose wheels are really fetched, unpacked and run in the sandbox, through each executor."""

from contextlib import closing

import pytest

from tests.app.material import headline
from tests.app.pulls.material import MINUTE, built, open_pull, unheard_command
from tests.app.world import ACTIONS, LOCAL, World
from tests.searches.material import HEALTHY, LEAKS, LOOP
from tests.standin.served import Served
from tests.standin.wheels import toy_artifact
from tests.workflow.steps import run_workflow

LEAK_REPORT = f"""# MPS memory leak in op

Memory grows on every iteration and is never released.

```python
import torch

{LOOP}```

PyTorch version: 2.6.0
"""
MESSAGE = "the kernel does not support this size"


def failing(call):
    return f"```python\nimport torch\n\n{call}\n```\n\n```\nRuntimeError: {MESSAGE}\n```\n"


# The toy torch's one op fails at some sizes. It has no values, so its broken fix fails in another way.
CALLS = [f'torch.op({size}, device="mps")' for size in range(5)]
BASE = f"if size < 4: raise RuntimeError({MESSAGE!r})"
HEAD = f"if size == 2: raise RuntimeError({MESSAGE!r})\nif size == 3: raise ValueError('something else')"


@pytest.mark.long
def test_one_pull_request_of_a_stack_gets_each_kind_of_answer(serve, github):
    fixed, half, other_half, broken, not_shown = CALLS
    issues = [
        github.open_issue(f"# RuntimeError on MPS\n\n{failing(call)}", age=30 * 24 * 3600, announce=False)
        for call in (fixed, half, broken, not_shown)
    ]
    further = github._add_comment(issues[1], f"This fails too:\n\n{failing(other_half)}", "passer-by")
    further["created_at"] = further["updated_at"] = github.issues[issues[1]]["created_at"]
    body = "\n".join(f"Fixes #{number}" for number in issues)
    pull = open_pull(github, body, BASE, BASE, pack=toy_artifact, base="gh/author/1/base")
    unheard_command(github, pull, "/repro", age=MINUTE / 2)
    head = github.push_to_pull(pull)
    built(github, head, toy_artifact(head, HEAD), age=0)

    world = World(serve("--poll", **LOCAL, webhook_secret=None, public_url=None))
    github.webhook_url = None
    assert "nothing was run" in headline(*world.comment_arrives(pull)) and github.artifact_downloads == []

    github.say(pull, "/repro")
    world.app.until(lambda: "nothing was run" not in headline(*github.bot_comments(pull)))
    world.app.until(lambda: "checking" not in headline(*github.bot_comments(pull)), seconds=3600)
    (comment,) = world.comments(pull)
    answers = [world.runs(number)[-1].pull_answer for number in issues]
    assert answers == ["fixes", "does_not_fix", "does_not_fix", "cannot_tell"], comment
    assert all(reason in comment for reason in ("gone in part", "wrong result or fails", "base does not show it"))
    assert github.artifact_downloads == [github.main[-1], head]
    assert [world.comments(number) for number in issues] == [[]] * 4


@pytest.mark.long
def test_the_workflow_fetches_a_leaks_wheels_from_a_served_app(github, tmp_path):
    machine = {"TRIAGEBOT_DATA_DIR": str(tmp_path / "mac"), "no_proxy": "127.0.0.1"}
    with closing(Served(github, tmp_path / "app", **ACTIONS).start()) as app:
        world, github.webhook_url = World(app), app.webhook_url
        github.runner = lambda run: run_workflow(run.inputs, tmp_path / str(run.id), machine).files()
        issue = github.open_issue(LEAK_REPORT, announce=False)
        pull = open_pull(github, f"Fixes #{issue}", HEALTHY, LEAKS, pack=toy_artifact)
        github.say(pull, "/repro")
        (comment,) = world.comment_arrives(pull)
    assert f"#{issue} is fixed" in headline(comment) and "```mermaid" in comment
