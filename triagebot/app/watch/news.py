"""What the bot says after a rerun that nobody asked for, which is mostly nothing."""

from dataclasses import dataclass

from repro_runner.records.evidence import BuildResult
from triagebot.app.engine.context import Context
from triagebot.app.issue.replies import render_reply
from triagebot.app.issue.transaction import VERDICT, IssueTransaction
from triagebot.app.watch.fixes import awaited_fixes
from triagebot.store.tables import Fix, FixState, Issue, Run
from triagebot.verdict import FIXED, History, Verdict, is_news


@dataclass(frozen=True)
class Newest:
    """The newest build that ran on the deciding machine."""

    build: BuildResult
    commits: set[str]
    """The awaited fixes and reverts that it contains."""
    has_failing_neighbours: bool = False

    @property
    def still_shows(self) -> bool:
        return self.build.outcome == "shows" or self.has_failing_neighbours


def newest_build(context: Context, issue: Issue, verdict: Verdict) -> Newest | None:
    """None if the verdict says nothing about the bug."""
    if verdict.kind in ("cannot_run", "inconclusive") or verdict.deciding is None:
        return None
    history = History(verdict.deciding.leading)
    with context.database.read() as session:
        shas = {sha for fix in awaited_fixes(session, issue.id) for sha in (fix.sha, fix.reverted_by) if sha}
    commits = context.github.commits(issue.repository, issue.installation_id)
    return Newest(history.newest, commits.in_build(history.newest.commit or "", shas), bool(history.failing_neighbours))


def announce_rerun(transaction: IssueTransaction, run: Run, verdict: Verdict, body: str, newest: Newest) -> None:
    standing = transaction.standing_run()
    if not (standing and standing.verdict) or standing.id > run.id or standing.retracted_by or transaction.issue.muted:
        return
    awaited = awaited_fixes(transaction.session, transaction.issue.id)
    arrived = [fix for fix in awaited if (fix.reverted_by or fix.sha) in newest.commits]
    landed = [fix for fix in arrived if not fix.reverted_by]
    if transaction.issue.state != "open" and not arrived:
        return
    if verdict.kind in FIXED and not landed and any(fix.reverted_by for fix in awaited if fix not in arrived):
        return  # this nightly may owe its health to a commit that main has dropped since
    changed = is_news(standing.verdict, verdict)
    refuted = bool(landed) and newest.still_shows
    if not (changed or refuted or verdict.kind == standing.verdict_kind):
        return
    for fix in arrived:
        fix.state = _state(fix, verdict, newest)
    body = _with_commits(body, arrived, newest.build)
    is_unsaid = transaction.shown_comment(VERDICT) is None and verdict.kind == standing.verdict_kind
    if changed or is_unsaid:
        transaction.comment(body, asked=False, run=run, when_closed=bool(arrived), topic=VERDICT)
        transaction.label(verdict.kind, asked=False, when_closed=bool(arrived))
    elif refuted:
        transaction.comment(body, asked=False, run=run, when_closed=True)
    else:
        transaction.keep_comment(VERDICT, body, asked=False, run=run, only_by_editing=True)
    if changed or verdict.kind == standing.verdict_kind:
        transaction.issue.verdict_run_id = run.id


def _state(fix: Fix, verdict: Verdict, newest: Newest) -> FixState:
    if fix.reverted_by:
        return "reverted"
    if newest.still_shows:
        return "refuted"
    return "verified" if verdict.kind in FIXED else "unclear"


def _with_commits(body: str, fixes: list[Fix], build: BuildResult) -> str:
    """They follow the headline, unless they are the news."""
    if not fixes:
        return body
    commits = render_reply("commits", fixes=fixes, version=build.version or build.name)
    if any(fix.state == "refuted" for fix in fixes):
        return f"{render_reply('still_shows')}\n\n{commits}\n\n{body}"
    headline, _, rest = body.partition("\n\n")
    return f"{headline}\n\n{commits}\n\n{rest}"
