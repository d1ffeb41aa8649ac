"""`/repro bisect` and the other searches. Each queues one Job, on one machine."""

from collections.abc import Sequence

from repro_runner.records.requests import BuildRequest
from triagebot.answer.searches.definition import definition_of
from triagebot.app.commands.request import Mistyped, Refusal, Request
from triagebot.app.issue.builds import Builds
from triagebot.app.runs.start import Question
from triagebot.jobs import make_search_job
from triagebot.store.tables import Run
from triagebot.verdict import verdict_without_running


def search(kind: str, request: Request, words: Sequence[str]) -> None:
    live, context = request.live, request.live.context
    if definition_of(kind).arguments:
        names, arguments = [], _assignments(kind, words)
    else:
        names, arguments = request.build_names(words), []
    request.require_settings()
    thread, spec = request.report()
    if verdict_without_running(spec, forced=True):
        raise Refusal("nothing_to_run", missing=spec.missing, obstacle=spec.obstacle)
    with request.commit() as transaction:
        history, builds = transaction.runs_of(spec), live.builds(spec)
        runner = _runner(live.config.machines(context.settings), history)
        chosen = builds.named(names) if names else _default_builds(kind, builds, history, runner)
        job = make_search_job(
            spec, kind, arguments, builds=chosen, device=context.device, limits=context.settings.limits
        )
        request.start_run(transaction, Question(kind, thread, spec, lambda _spec: job, machine=runner))


def _assignments(kind: str, words: Sequence[str]) -> list[str]:
    """Each is NAME=VALUES. The command line's `--vary` may stand before it, also with the dash that phones make."""
    variations = []
    for word in words:
        flag, _, rest = word.partition("=")
        variations.append(rest if flag in ("--vary", "\N{EM DASH}vary", "\N{EN DASH}vary") else word)
    stray = [variation for variation in variations if variation and "=" not in variation]
    if stray:
        raise Mistyped(f"A {kind} takes names with their values and no spaces, as in `C=1..8`", stray[0])
    return [variation for variation in variations if variation]


def _runner(runners: list[str], history: Sequence[Run]) -> str:
    """The machine that showed the bug last, since another may not have it."""
    showed = (
        execution.runner
        for run in history
        for execution in run.executions
        if execution.result and any(build.outcome == "shows" for build in execution.result.builds)
    )
    return next((runner for runner in showed if runner in runners), runners[0])


def _default_builds(kind: str, builds: Builds, history: Sequence[Run], runner: str) -> list[BuildRequest] | None:
    defaults, wanted = builds.defaults(), definition_of(kind).default_builds
    if wanted == "history":
        # None is every release and nightly, which an operator with builds of their own did not offer.
        return defaults if all(build.python for build in defaults) else None
    failing = builds.last("shows", history, runner)
    if failing is None:
        return defaults
    if wanted == "failing":
        return [failing]
    clear = builds.last("clear", history, runner, other_than=failing)
    return [failing, clear] if clear else [failing, *(build for build in defaults if build.name != failing.name)]
