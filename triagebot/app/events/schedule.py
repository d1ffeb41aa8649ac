"""Which recurring work an App does, and how often."""

from functools import partial
from pathlib import Path

from triagebot.app.answers.findings import show_progress
from triagebot.app.engine.context import Context
from triagebot.app.events.recurring import HOUR, Poll, RecurringWorker, TaskDefinition, catch_up, prune
from triagebot.app.events.repairs import repair
from triagebot.app.executors.base import Executor
from triagebot.app.issue.whereabouts import survey
from triagebot.app.watching.rounds import watch


def recurring_workers(
    context: Context, executor: Executor, *, polls: bool, wheels: Path | None
) -> list[RecurringWorker]:
    """Each has a thread of its own, so that a long round never holds up the tasks that bring in commands."""
    settings = context.settings
    listening = [TaskDefinition("progress", settings.progress_seconds, show_progress)]
    if polls:
        listening.append(TaskDefinition("poll", settings.poll_seconds, Poll()))
    if settings.webhook_secret:
        listening.append(TaskDefinition("catch_up", settings.catch_up_seconds, catch_up))
    survey_seconds = settings.poll_seconds if polls else settings.catch_up_seconds
    upkeep = [
        TaskDefinition("survey", survey_seconds, partial(survey, survey_seconds)),
        TaskDefinition("repair", settings.repair_seconds, partial(repair, executor)),
        TaskDefinition("prune", HOUR, prune),
    ]
    groups = [listening, upkeep]
    if settings.watch_runs_per_day:
        groups.append([TaskDefinition("watch", settings.watch_seconds, partial(watch, executor, wheels))])
    return [RecurringWorker(context, definitions) for definitions in groups]
