"""What each `/repro` command does. A new command is a handler and a row of VERBS, or of PULL_VERBS."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, cast, get_args

from sqlalchemy import func, select

from repro_runner.records.base import Symptom
from repro_runner.records.requests import SEARCH_REQUESTS
from triagebot.answer.searches.definition import definition_of
from triagebot.app.commands.pulls import check_a_pull, check_this_pull
from triagebot.app.commands.request import Mistyped, Refusal, Request
from triagebot.app.commands.script import post_script
from triagebot.app.commands.searches import search
from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.threads import LinkUnavailable
from triagebot.app.issue.transaction import HISTORY_RUNS, VERDICT, IssueTransaction
from triagebot.app.runs.start import Question, on_builds
from triagebot.errors import BadInput
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.store.tables import VERDICT_KINDS, HandledCommand, Run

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
    issue = request.live.issue
    is_maintainer = request.live.api.can_triage(request.author)
    if not is_maintainer and _commands_today(request) >= STRANGERS_COMMANDS_PER_DAY:
        return
    is_on_a_pull = issue.pull_request is not None
    verbs = PULL_VERBS if is_on_a_pull else VERBS
    try:
        verb, arguments = _understood(request, verbs)
        is_reporter = request.author == issue.user.login
        if not (is_maintainer or verb.who == "anyone" or (is_reporter and verb.who != "maintainers")):
            raise Refusal("pull_not_permitted" if is_on_a_pull else "not_permitted", usage=verb.usage)
        verb.handle(request, arguments)
    except Refusal as refusal:
        request.refuse(refusal.reply, **refusal.values)
    except Mistyped as mistake:
        request.refuse("usage", verbs=verbs.values(), problem=mistake.problem, word=mistake.word[:100])
    except LinkUnavailable as error:
        if request.lease.row.attempts < _LINK_ATTEMPTS:
            raise
        request.refuse("not_possible", reason=str(error))
    except BadInput as error:
        request.refuse("not_possible", reason=str(error))


def _understood(request: Request, verbs: dict[str, Verb]) -> tuple[Verb, Sequence[str]]:
    words = request.invocation.words
    if request.invocation.mistyped:
        raise Mistyped("The command is spelt `/repro`")
    if not words or words[0].lower() not in verbs:
        # Builds are checked before permissions, so that anyone who mistypes a command is shown the table.
        return verbs[""], request.build_names(words) if verbs is VERBS else words
    verb = verbs[words[0].lower()]
    if words[1:] and not verb.takes_arguments:
        raise Mistyped(f"Nothing may follow `{verb.usage}`", words[1])
    return verb, words[1:]


def _commands_today(request: Request) -> int:
    theirs = select(func.count()).where(
        HandledCommand.author == request.author, HandledCommand.created_at > time.time() - 24 * 3600
    )
    with request.live.context.database.read() as session:
        return session.scalars(theirs).one()


def _repro(request: Request, names: Sequence[str]) -> None:
    _run(request, *request.report(), names, code_from=request.live.row.code_from)


def _cut_down(request: Request, arguments: Sequence[str]) -> None:
    names, (thread, spec) = request.build_names(arguments), request.report()
    _run(
        request, thread, spec.model_copy(update={"cut_down_models": True}), names, code_from=request.live.row.code_from
    )


def _from(request: Request, arguments: Sequence[str]) -> None:
    if not arguments:
        raise Mistyped("`/repro from` needs the link to a comment")
    names, fetched = request.build_names(arguments[1:]), request.fetch_thread(every_link=True)
    thread, link = fetched.thread, arguments[0]
    if anchor := re.search(r"#issuecomment-\d+$", link):
        url = next((each.url for each in thread.comments if each.url and each.url.endswith(anchor[0])), None)
    else:
        url = thread.url if link.partition("#issue-")[0] == thread.url else None
    if url is None:
        raise Refusal("no_such_comment")
    _run(request, thread, fetched.report(url, request.live.row.symptom), names, code_from=url)


def _run(request: Request, thread: Thread, spec: ReproSpec, names: Sequence[str], *, code_from: str | None) -> None:
    request.require_settings()
    with request.commit() as transaction:
        is_latest = all((earlier.comment_id or 0) < request.comment.id for earlier in transaction.runs(HISTORY_RUNS))
        if _ask_for_verdict(request, transaction, thread, spec, names) and is_latest:
            transaction.issue.code_from = code_from


def _ask_for_verdict(
    request: Request, transaction: IssueTransaction, thread: Thread, spec: ReproSpec, names: Sequence[str]
) -> bool:
    """Runs the report in place of any run that is held. Returns False if the command came too late."""
    choose = partial(request.live.builds(spec).with_baseline, names, transaction.runs(HISTORY_RUNS))
    if request.start_run(transaction, Question("repro", thread, spec, on_builds(request.live.context, choose))) is None:
        return False
    transaction.issue.followed = True
    transaction.cancel_runs(f"{request.author} has asked for it", Run.state == "held")
    return True


def _read_as(request: Request, words: Sequence[str]) -> None:
    """Reads the report with that symptom, now and in every later run."""
    symptom = _named_symptom(words)
    request.require_settings()
    fetched = request.fetch_thread()
    spec = fetched.report(request.live.row.code_from, symptom)
    with request.commit() as transaction:
        if request.comment.id < transaction.issue.last_symptom_id:
            return  # a later comment has overruled it
        transaction.issue.symptom, transaction.issue.last_symptom_id = symptom, request.comment.id
        _drop_other_readings(request, transaction, spec.symptom)
        _ask_for_verdict(request, transaction, fetched.thread, spec, [])


def _named_symptom(words: Sequence[str]) -> Symptom | None:
    """People also write `wrong result` and `wrong-result`."""
    name = "_".join(words).lower().replace("-", "_")
    if name == "auto":
        return None
    for symptom in get_args(Symptom):
        if name == symptom:
            return cast(Symptom, symptom)
    symptoms = ", ".join(f"`{symptom}`" for symptom in get_args(Symptom))
    raise Mistyped(f"`/repro as` takes {symptoms} or `auto`", " ".join(words))


def _drop_other_readings(request: Request, transaction: IssueTransaction, symptom: Symptom | None) -> None:
    """A verdict on another symptom is retracted, or else the watch could go on to call that symptom fixed."""
    reason = f"the report is now read as {symptom or 'having no symptom'}"
    misread = [
        run for run in transaction.runs(HISTORY_RUNS) if run.kind in VERDICT_KINDS and run.spec.symptom != symptom
    ]
    transaction.cancel_runs(reason, Run.id.in_([run.id for run in misread]), Run.state == "running")
    standing = transaction.standing_run()
    if standing and standing.executions and standing.spec.symptom != symptom and not standing.retracted_by:
        why = f"It was about the symptom {standing.spec.symptom}, and {reason}."
        _retract(transaction, standing, request.author, why)


def _cancel(request: Request, _: Sequence[str]) -> None:
    """Stops what earlier comments asked for, also if one of them is delivered after this one."""
    id = request.comment.id
    with request.commit("+1") as transaction:
        transaction.issue.last_cancel_id = max(transaction.issue.last_cancel_id, id)
        # A held run that would start by itself is ended too, or the next news of the issue would take it up again.
        states = ("running", "held") if transaction.issue.report_pending else ("running",)
        transaction.issue.report_pending = transaction.issue.rerun_pending = False
        is_earlier = func.coalesce(Run.comment_id, 0) < id
        count = len(transaction.cancel_runs(f"cancelled by {request.author}", Run.state.in_(states), is_earlier))
        count += transaction.cancel_retries(is_earlier) + transaction.cancel_verifications(request.author, id)
        transaction.comment(render_reply("cancelled", count=count, is_pull=transaction.issue.is_pull))


def _set_muted(muted: bool, request: Request, _: Sequence[str]) -> None:
    with request.commit("+1") as transaction:
        if request.comment.id < transaction.issue.last_mute_id:
            return  # a later comment has overruled it
        transaction.issue.muted, transaction.issue.last_mute_id = muted, request.comment.id
        if muted:
            transaction.suspend_runs(f"muted by {request.author}", Run.requested_by.is_(None))
        else:
            transaction.prompt()
        transaction.comment(render_reply("muted" if muted else "unmuted"))


def _wrong(request: Request, reason: Sequence[str]) -> None:
    if not reason:
        raise Mistyped("`/repro wrong` needs a reason, on the same line")
    with request.commit("+1") as transaction:
        run = transaction.standing_run()
        if run is None or run.retracted_by:
            transaction.comment(render_reply("nothing_to_retract"))
            return
        _retract(transaction, run, request.author, " ".join(reason)[:MAX_REASON_CHARACTERS])
        transaction.comment(render_reply("retraction_noted", run=run))


def _retract(transaction: IssueTransaction, run: Run, author: str, reason: str) -> None:
    run.retracted_by, run.retraction = author, reason
    transaction.keep_comment(VERDICT, render_reply("retracted", run=run), run=run, only_by_editing=True)
    transaction.label("retracted", asked=True)


def _help(request: Request, _: Sequence[str]) -> None:
    with request.commit("+1") as transaction:
        verbs = PULL_VERBS if transaction.issue.is_pull else VERBS
        transaction.comment(render_reply("usage", verbs=verbs.values()))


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
    "as": Verb(
        "/repro as SYMPTOM",
        "Reads the report as a `leak`, a `wrong_result` or another symptom, now and later. `auto` undoes that.",
        "maintainers",
        _read_as,
        takes_arguments=True,
    ),
    "pr": Verb(
        "/repro pr NUMBER [COMMIT]",
        "Checks whether that pull request fixes this issue, on the wheels that CI built.",
        "maintainers",
        check_a_pull,
        takes_arguments=True,
    ),
    "cut-down": Verb(
        "/repro cut-down [BUILD ...]",
        "Runs a model that is too large with few layers and random weights.",
        "maintainers",
        _cut_down,
        takes_arguments=True,
    ),
    "script": Verb("/repro script", "Posts the script, to run on your own Mac.", "anyone", post_script),
    "cancel": Verb("/repro cancel", "Stops this issue's runs.", "maintainers", _cancel),
    "mute": Verb(
        "/repro mute",
        "Stops comments that nobody asked for.",
        "maintainers and the reporter",
        partial(_set_muted, True),
    ),
    "unmute": Verb("/repro unmute", "Allows them again.", "maintainers", partial(_set_muted, False)),
    "wrong": Verb(
        "/repro wrong REASON",
        "Retracts the verdict, and keeps its evidence.",
        "maintainers",
        _wrong,
        takes_arguments=True,
    ),
    "help": Verb("/repro help", "Shows this table.", "anyone", _help),
}
PULL_VERBS: dict[str, Verb] = {
    "": Verb(
        "/repro [COMMIT]",
        "Runs the issues that this pull request says it fixes, on the wheels that CI built for its base and its head.",
        "maintainers",
        check_this_pull,
        takes_arguments=True,
    ),
    "cancel": Verb("/repro cancel", "Stops that check.", "maintainers", _cancel),
    "help": VERBS["help"],
}
