"""A command, with what its handler needs to answer it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from triagebot.app.commands.syntax import SlashCommand
from triagebot.app.issue.builds import is_build_name
from triagebot.app.issue.config import CONFIG_PATH, MAX_BUILDS, BrokenConfig
from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.screen import code_hash, objections
from triagebot.app.issue.threads import FetchedThread, LiveIssue
from triagebot.app.issue.transaction import HISTORY_RUNS, IssueTransaction
from triagebot.app.runs.start import HeldForNow, Question, start_run
from triagebot.errors import TriageError
from triagebot.github.models import GitHubComment, GitHubIssue
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.store.database import insert_once
from triagebot.store.leases import Lease
from triagebot.store.tables import Delivery, HandledCommand, Run

UPDATE_LAG_SECONDS = 1  # GitHub can date an issue's update a second after the comment that caused it


class AlreadyAnswered(TriageError):
    """The comment came twice, as by the webhook and by the poll."""


class Refusal(TriageError):
    """The command is not carried out, and is answered with this reply."""

    def __init__(self, reply: str, /, **values: object) -> None:
        super().__init__(reply)
        self.reply, self.values = reply, values


class Mistyped(TriageError):
    """The command gets the usage. `problem` is our own wording, and `word` the person's."""

    def __init__(self, problem: str, word: str = "") -> None:
        super().__init__(problem)
        self.problem, self.word = problem, word


@dataclass(frozen=True)
class Request:
    live: LiveIssue
    lease: Lease[Delivery]
    told: GitHubIssue
    """The issue as the delivery has it."""
    comment: GitHubComment
    invocation: SlashCommand

    @property
    def author(self) -> str:
        return self.comment.user.login

    def fetch_thread(self, *, every_link: bool = False) -> FetchedThread:
        """Fetches the issue as it stood when the command was written, since that is the code which it approves."""
        fetched = self.live.fetch_thread(self.told if self.told.body else None, until=self.comment.created_at)
        return self.live.require_links(fetched, every_link=every_link)

    def report(self) -> tuple[Thread, ReproSpec]:
        fetched = self.fetch_thread()
        return fetched.thread, self.live.report_in(fetched)

    def build_names(self, words: Sequence[str]) -> list[str]:
        operator = self.live.context.builds
        written = " ".join(words).replace(",", " ").split()
        names = [name if is_build_name(name, operator) else name.lower() for name in written]
        if unknown := [name for name in names if not is_build_name(name, operator)]:
            raise Mistyped("That is neither a command nor a build", unknown[0])
        if len(names) > MAX_BUILDS:
            raise Mistyped(f"One command takes at most {MAX_BUILDS} builds")
        return names

    def start_run(self, transaction: IssueTransaction, question: Question) -> Run | None:
        """Approves the code and runs it. Returns None, with the reason as the answer, if the command came too late."""
        if self.comment.id < transaction.issue.last_cancel_id:
            transaction.comment(render_reply("cancelled_since"))
            return None
        if self._may_have_changed_unseen(transaction, question.spec):
            transaction.comment(render_reply("code_changed"))
            return None
        asked = replace(question, requested_by=self.author, comment_id=self.comment.id, is_approved=True)
        return start_run(self.live.context, transaction, self.live.config, asked)

    def _may_have_changed_unseen(self, transaction: IssueTransaction, spec: ReproSpec) -> bool:
        """Whether code that needs approval may have been put in after the command was written.

        A webhook brings the issue as it was at the command. A poll brings it as it is a little later.
        """
        written = self.comment.created_at  # rounded down, so a doubt counts as a change
        if self.lease.row.source != "poll" or self.live.issue.updated_at <= written + UPDATE_LAG_SECONDS:
            return False
        earlier = [run.spec for run in transaction.runs(HISTORY_RUNS) if run.created_at < written]
        seen_before = {code_hash(program) for other in earlier for program in other.programs()}
        unseen = [program for program in spec.programs() if code_hash(program) not in seen_before]
        return any(objections(program, self.live.config.extra_packages) for program in unseen)

    @contextmanager
    def commit(self, reaction: str = "eyes") -> Iterator[IssueTransaction]:
        """Records and acknowledges the command. A handler enters this once, after all its reading."""
        with self.lease.commit() as (session, delivery):
            delivery.state = "done"
            transaction = IssueTransaction.locking(session, self.live.row.id)
            row = {"issue_id": transaction.issue.id, "comment_id": self.comment.id, "author": self.author}
            if not insert_once(transaction.session, HandledCommand, **row, text=str(self.invocation)):
                raise AlreadyAnswered
            transaction.react(self.comment.id, reaction)
            if transaction.issue.prompted_at:  # what its upkeep has read so far may not hold after the command
                transaction.prompt()
            yield transaction

    def refuse(self, reply: str, /, **values: object) -> None:
        with self.commit("confused") as transaction:
            transaction.comment(render_reply(reply, **values))

    def require_settings(self) -> None:
        """Raises Refusal if the settings are broken. Where the bot may not speak, the command waits for them."""
        config = self.live.config
        if not isinstance(config, BrokenConfig):
            return
        if config.shadow:
            raise HeldForNow(config.reason)
        raise Refusal("bad_config", path=CONFIG_PATH, problem=config.problem)
