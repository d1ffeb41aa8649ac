"""`/repro script`: the program and the settings of a run, as a script that judges itself."""

import shlex
from collections.abc import Sequence

from repro_runner.records.base import DEFAULT_DEVICE
from repro_runner.records.repro import Limits
from triagebot.answer.markdown import MAX_COMMENT_CHARACTERS
from triagebot.app.commands.request import Request
from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.screen import objections
from triagebot.report.spec import ReproSpec
from triagebot.script import packages_of, render_head
from triagebot.verdict import verdict_without_running


def post_script(request: Request, _: Sequence[str]) -> None:
    thread, spec = request.report()
    if verdict_without_running(spec, forced=True):
        body = render_reply("nothing_to_run", missing=spec.missing, obstacle=spec.obstacle)
    else:
        body = _reply(request, spec, thread.url or "")
    with request.commit() as transaction:
        transaction.comment(body)


def _reply(request: Request, spec: ReproSpec, url: str) -> str:
    """Holds the script itself where it fits, so that what is run is what was read, whatever is edited later."""
    context, issue = request.live.context, request.live.row
    command = _command_with(context.settings.limits)
    judges_with = ["numpy"] if spec.symptom == "leak" else []
    reply = render_reply(
        "script",
        head=render_head(spec, context.device),
        command=command,
        packages=sorted({*packages_of(spec), *judges_with}),
        further=spec.cases,
        objections=objections(spec)[:5],
    )
    if len(reply) <= MAX_COMMENT_CHARACTERS:
        return reply
    render = ["triagebot", "render", issue.code_from or url, "-o", "repro.py"]
    if issue.symptom:
        render += ["--symptom", issue.symptom]
    if context.device != DEFAULT_DEVICE:
        render += ["--device", context.device]
    return render_reply("script_too_long", commands=[shlex.join(render), command])


def _command_with(limits: Limits) -> str:
    """Gives the script the App's limits, but for the one on memory, which suits only the App's own machines."""
    words = ["python", "repro.py"]
    for name in ("seconds", "iterations", "stall_seconds"):
        value = getattr(limits, name)
        if value != getattr(Limits(), name):
            words += [f"--{name.replace('_', '-')}", str(value).removesuffix(".0")]
    return " ".join(words)
