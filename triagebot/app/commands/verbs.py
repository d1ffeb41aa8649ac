"""What each `/repro` command does. A new command is a handler and a row of VERBS."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from sqlalchemy import func, select

from repro_runner.contract import SEARCH_REQUESTS
from triagebot.app.commands.request import Mistyped, Request
from triagebot.app.commands.searches import search
from triagebot.app.issue.config import BrokenConfig
from triagebot.app.issue.event import LinkUnavailable
from triagebot.app.issue.replies import MAX_COMMENT_CHARACTERS, render_reply
from triagebot.app.issue.screen import objections
from triagebot.app.issue.threads import read_report
from triagebot.app.issue.transaction import HISTORY_RUNS
from triagebot.comment.searches.definition import definition_of
from triagebot.errors import BadInput
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.script import render_script
from triagebot.store.tables import HandledCommand
from triagebot.verdict import verdict_without_running

# GitHub allows the App 500 comments an hour, which one stranger must not use up.
STRANGERS_COMMANDS_PER_DAY = 20
MAX_REASON_CHARACTERS = 1000
_LINK_ATTEMPTS = 5  # half a minute, since a person is waiting


@dataclass(frozen=True)
class Verb:
    usage: str
    summary: str
    who: Literal["maintainers", "maintainers and the reporter", "anyone"]
    handle: Callable[[Request, Sequence[str]], None]
    takes_arguments: bool = False


def answer(request: Request) -> None:
    event = request.event
    is_maintainer = event.api.can_triage(request.author)
    if not is_maintainer and _commands_today(request) >= STRANGERS_COMMANDS_PER_DAY:
        return
    try:
        verb, arguments = _understood(request)
        is_reporter = request.author == event.issue.user.login
        if not (is_maintainer or verb.who == "anyone" or (is_reporter and verb.who != "maintainers")):
            request.refuse("not_permitted", usage=verb.usage)
        else:
            verb.handle(request, arguments)
    except Mistyped as mistake:
        request.refuse("usage", verbs=VERBS.values(), problem=mistake.problem, word=mistake.word[:100])
    except LinkUnavailable as error:
        if event.lease.row.attempts < _LINK_ATTEMPTS:
            raise
        request.refuse("not_possible", reason=str(error))
    except BadInput as error:
        request.refuse("not_possible", reason=str(error))


def _understood(request: Request) -> tuple[Verb, Sequence[str]]:
    words = request.invocation.words
    if request.invocation.mistyped:
        raise Mistyped("The command is spelt `/repro`")
    if not words or words[0].lower() not in VERBS:
        return VERBS[""], request.build_names(words)
    verb = VERBS[words[0].lower()]
    if words[1:] and not verb.takes_arguments:
        raise Mistyped(f"Nothing may follow `{verb.usage}`", words[1])
    return verb, words[1:]


def _commands_today(request: Request) -> int:
    theirs = select(func.count()).where(
        HandledCommand.author == request.author, HandledCommand.created_at > time.time() - 24 * 3600
    )
    with request.event.context.database.read() as session:
        return session.scalars(theirs).one()


def _repro(request: Request, names: Sequence[str]) -> None:
    _run(request, *request.report(), names, code_from=request.event.code_from)


def _from(request: Request, arguments: Sequence[str]) -> None:
    if not arguments:
        raise Mistyped("`/repro from` needs the link to a comment")
    names, thread, link = request.build_names(arguments[1:]), request.thread(every_link=True), arguments[0]
    if anchor := re.search(r"#issuecomment-\d+$", link):
        url = next((each.url for each in thread.comments if each.url and each.url.endswith(anchor[0])), None)
    else:
        url = thread.url if link.partition("#issue-")[0] == thread.url else None
    if url is None:
        return request.refuse("no_such_comment")
    return _run(request, thread, read_report(thread, url), names, code_from=url)


def _run(request: Request, thread: Thread, spec: ReproSpec, names: Sequence[str], *, code_from: str | None) -> None:
    event = request.event
    if isinstance(event.config, BrokenConfig):
        return request.refuse_or_wait(event.config)
    with request.commit() as transaction:
        history = transaction.runs(HISTORY_RUNS)
        run = request.add_run(transaction, thread, spec)
        if run is None:
            return None
        if all((earlier.comment_id or 0) < request.comment.id for earlier in history):
            transaction.issue.code_from = code_from
        for held in (earlier for earlier in history if earlier.state == "held"):
            held.state, held.finished_at = "cancelled", time.time()
        if verdict_without_running(spec, forced=True) is None:
            event.queue(transaction, run, event.job(spec, event.builds(spec).with_baseline(names, history)))
    return None


def _script(request: Request, _: Sequence[str]) -> None:
    thread, spec = request.report()
    if verdict_without_running(spec, forced=True):
        body = render_reply("no_script", missing=spec.missing, obstacle=spec.obstacle)
    else:
        body = render_reply(
            "script", script=render_script(spec, request.event.context.device), objections=objections(spec)[:5]
        )
    with request.commit() as transaction:
        transaction.comment(
            body if len(body) <= MAX_COMMENT_CHARACTERS else render_reply("script_too_long", url=thread.url)
        )


def _cancel(request: Request, _: Sequence[str]) -> None:
    """Stops what earlier comments asked for, also if one of them is delivered after this one."""
    id = request.comment.id
    with request.commit("+1") as transaction:
        transaction.issue.last_cancel_id = max(transaction.issue.last_cancel_id, id)
        count = transaction.cancel_runs(
            f"cancelled by {request.author}", held=False, before=id
        ) + transaction.cancel_retries(id)
        transaction.comment(render_reply("cancelled", count=count))


def _set_muted(muted: bool, request: Request, _: Sequence[str]) -> None:
    with request.commit("+1") as transaction:
        if request.comment.id < transaction.issue.last_mute_id:
            return  # a later comment has had the last word
        transaction.issue.muted, transaction.issue.last_mute_id = muted, request.comment.id
        if muted:
            transaction.cancel_runs(f"muted by {request.author}", asked=False, held=False)
        transaction.comment(render_reply("muted" if muted else "unmuted"))


def _wrong(request: Request, reason: Sequence[str]) -> None:
    if not reason:
        raise Mistyped("`/repro wrong` needs a reason, on the same line")
    with request.commit("+1") as transaction:
        run = transaction.standing_run()
        if run is None or run.retracted_by:
            transaction.comment(render_reply("nothing_to_retract"))
            return
        run.retracted_by, run.retraction = request.author, " ".join(reason)[:MAX_REASON_CHARACTERS]
        if comment := transaction.standing_comment():
            transaction.edit(comment, render_reply("retracted", run=run), asked=True, run=run)
        transaction.comment(render_reply("retraction_noted", run=run))
        transaction.label("retracted", asked=True)


def _help(request: Request, _: Sequence[str]) -> None:
    with request.commit("+1") as transaction:
        transaction.comment(render_reply("usage", verbs=VERBS.values()))


def _search_verb(kind: str) -> Verb:
    definition = definition_of(kind)
    usage = f"/repro {kind} {definition.arguments or '[BUILD ...]'}"
    return Verb(usage, definition.summary, "maintainers", partial(search, kind), takes_arguments=True)


VERBS: dict[str, Verb] = {
    "": Verb(
        "/repro [BUILD ...]",
        "Runs the report, as in `/repro nightly`, beside the build that last showed the bug.",
        "maintainers",
        _repro,
        takes_arguments=True,
    ),
    "from": Verb(
        "/repro from COMMENT_URL",
        "Runs that comment's code, now and later.",
        "maintainers",
        _from,
        takes_arguments=True,
    ),
    **{kind: _search_verb(kind) for kind in SEARCH_REQUESTS},
    "script": Verb("/repro script", "Posts the script, to run on your own Mac.", "anyone", _script),
    "cancel": Verb("/repro cancel", "Stops this issue's runs.", "maintainers", _cancel),
    "mute": Verb(
        "/repro mute",
        "Stops comments that nobody asked for.",
        "maintainers and the reporter",
        partial(_set_muted, True),
    ),
    "unmute": Verb("/repro unmute", "Allows them again.", "maintainers", partial(_set_muted, False)),
    "wrong": Verb(
        "/repro wrong REASON", "Retracts the verdict and keeps the case.", "maintainers", _wrong, takes_arguments=True
    ),
    "help": Verb("/repro help", "Shows this table.", "anyone", _help),
}
