"""Which recurring work an App does, and how often."""

from functools import partial
from pathlib import Path

from triagebot.app.chores import HOUR, Chores, Poll, Routine, catch_up, prune
from triagebot.app.context import Context
from triagebot.app.executors.base import Executor
from triagebot.app.findings import show_progress
from triagebot.app.repairs import repair
from triagebot.app.watching.rounds import watch
from triagebot.app.whereabouts import survey


def chore_workers(context: Context, executor: Executor, *, polls: bool, wheels: Path | None) -> list[Chores]:
    """Each has a thread of its own, so that a long round never holds up the routines that bring in commands."""
    settings = context.settings
    listening = [Routine("progress", settings.progress_seconds, show_progress)]
    if polls:
        listening.append(Routine("poll", settings.poll_seconds, Poll()))
    if settings.webhook_secret:
        listening.append(Routine("catch_up", settings.catch_up_seconds, catch_up))
    survey_seconds = settings.poll_seconds if polls else settings.catch_up_seconds
    upkeep = [
        Routine("survey", survey_seconds, partial(survey, survey_seconds)),
        Routine("repair", settings.repair_seconds, partial(repair, executor)),
        Routine("prune", HOUR, prune),
    ]
    groups = [listening, upkeep]
    if settings.watch_runs_per_day:
        groups.append([Routine("watch", settings.watch_seconds, partial(watch, executor, wheels))])
    return [Chores(context, routines) for routines in groups]
