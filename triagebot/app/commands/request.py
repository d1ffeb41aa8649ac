"""A command, with what its handler needs to answer it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from triagebot.app.commands.syntax import SlashCommand
from triagebot.app.issue.builds import is_build_name
from triagebot.app.issue.config import CONFIG_PATH, MAX_BUILDS, BrokenConfig
from triagebot.app.issue.event import IssueEvent
from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.screen import code_hash, objections
from triagebot.app.issue.transaction import HISTORY_RUNS, IssueTransaction
from triagebot.errors import TriageError
from triagebot.github.models import GitHubComment
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.store.database import insert_once
from triagebot.store.tables import HandledCommand, Run

_UPDATE_LAG_SECONDS = 1  # GitHub can date an issue's update a second after the comment that caused it


class AlreadyAnswered(TriageError):
    """The comment came twice, as by the webhook and by the poll."""


class Mistyped(TriageError):
    """The command gets the usage. `problem` is our own wording, and `word` the person's."""

    def __init__(self, problem: str, word: str = "") -> None:
        super().__init__(problem)
        self.problem, self.word = problem, word


@dataclass(frozen=True)
class Request:
    event: IssueEvent
    comment: GitHubComment
    invocation: SlashCommand

    @property
    def author(self) -> str:
        return self.comment.user.login

    def thread(self, *, every_link: bool = False) -> Thread:
        """The issue as it stood when the command was written, since that is the code which it approves."""
        seen = self.event.payload.issue
        issue = seen if seen and seen.body else self.event.issue
        return self.event.thread(issue, until=self.comment.created_at, every_link=every_link)

    def report(self) -> tuple[Thread, ReproSpec]:
        thread = self.thread()
        return thread, self.event.report(thread)

    def build_names(self, words: Sequence[str]) -> list[str]:
        operator = self.event.context.builds
        written = " ".join(words).replace(",", " ").split()
        names = [name if is_build_name(name, operator) else name.lower() for name in written]
        if unknown := [name for name in names if not is_build_name(name, operator)]:
            raise Mistyped("That is neither a command nor a build", unknown[0])
        if len(names) > MAX_BUILDS:
            raise Mistyped(f"One command takes at most {MAX_BUILDS} builds")
        return names

    def add_run(
        self, transaction: IssueTransaction, thread: Thread, spec: ReproSpec, kind: str = "repro"
    ) -> Run | None:
        """None, with the reason as the answer, if the command may not start a run after all."""
        if self.comment.id < transaction.issue.last_cancel_id:
            transaction.comment(render_reply("cancelled_since"))
            return None
        if self.may_have_changed_unseen(transaction, spec):
            transaction.comment(render_reply("code_changed"))
            return None
        run = transaction.add_run(thread, spec, requested_by=self.author, forced=True, kind=kind)
        run.comment_id = self.comment.id
        return run

    def may_have_changed_unseen(self, transaction: IssueTransaction, spec: ReproSpec) -> bool:
        """Whether code that needs approval may have been put in after the command was written.

        A webhook brings the issue as it was at the command. A poll brings it as it is a little later.
        """
        event, written = self.event, self.comment.created_at  # rounded down, so a doubt counts as a change
        if event.lease.row.source != "poll" or event.issue.updated_at <= written + _UPDATE_LAG_SECONDS:
            return False
        earlier = [run.spec for run in transaction.runs(HISTORY_RUNS) if run.created_at < written]
        seen_before = {code_hash(program) for other in earlier for program in other.programs()}
        unseen = [program for program in spec.programs() if code_hash(program) not in seen_before]
        return any(objections(program, event.config.extra_packages) for program in unseen)

    @contextmanager
    def commit(self, reaction: str = "eyes") -> Iterator[IssueTransaction]:
        """Records and acknowledges the command. A handler enters this once, after all its reading."""
        with self.event.commit() as transaction:
            row = {"issue_id": transaction.issue.id, "comment_id": self.comment.id, "author": self.author}
            if not insert_once(transaction.session, HandledCommand, **row, text=str(self.invocation)):
                raise AlreadyAnswered
            transaction.react(self.comment.id, reaction)
            yield transaction

    def refuse(self, reply: str, /, **values: object) -> None:
        with self.commit("confused") as transaction:
            transaction.comment(render_reply(reply, **values))

    def refuse_or_wait(self, config: BrokenConfig) -> None:
        """Says what is wrong with the settings. Where the bot may not speak, the command waits for them instead."""
        if config.shadow:
            self.event.come_back_later()
        else:
            self.refuse("bad_config", path=CONFIG_PATH, problem=config.problem)
