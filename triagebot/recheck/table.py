"""A recheck's one table, as Markdown and as JSON."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from repro_runner.records.evidence import BuildResult
from triagebot.answer.markdown import comment_environment
from triagebot.answer.summary import summary_of
from triagebot.answer.words.headlines import headline
from triagebot.report.spec import ReproSpec
from triagebot.verdict import Verdict

# What a maintainer can act on comes first.
ORDER = (
    *("fixed_in_stable", "fixed_in_nightly", "explained", "regressed", "changed", "partly_fixed", "improved"),
    *("reproducible", "not_reproduced", "inconclusive", "cannot_run", "needs_info", "out_of_scope", "error", "pending"),
)


@dataclass(frozen=True)
class RecheckedReport:
    spec: ReproSpec | None = None
    verdict: Verdict | None = None
    error: str | None = None
    is_resumed: bool = False

    @property
    def status(self) -> str:
        return self.verdict.kind if self.verdict else "error" if self.error else "pending"

    @property
    def builds(self) -> dict[str, BuildResult]:
        deciding = self.verdict and self.verdict.deciding
        return {build.name: build for build in deciding.result.builds} if deciding else {}

    def summary(self) -> dict[str, Any]:
        found = summary_of(self.spec, self.verdict) if self.spec and self.verdict else {"verdict": None, "builds": {}}
        own = {"status": self.status, "error": self.error, "resumed": self.is_resumed}
        return {"title": self.spec and self.spec.title, **own, **found}


@dataclass
class Table:
    entries: dict[str, RecheckedReport]
    builds: list[str]
    ending: str = "interrupted"

    @property
    def rows(self) -> list[tuple[str, RecheckedReport]]:
        return sorted(self.entries.items(), key=lambda row: ORDER.index(row[1].status))

    @property
    def counts(self) -> dict[str, int]:
        return Counter(entry.status for _, entry in self.rows)

    def summary(self) -> dict[str, Any]:
        reports = {name: entry.summary() for name, entry in self.rows}
        return {"ending": self.ending, "counts": self.counts, "reports": reports}

    def markdown(self) -> str:
        return comment_environment().get_template("comments/recheck.md.j2").render(table=self, headline=headline)
