"""Prometheus metrics. Counters are this instance's; gauges come from the database, so all instances agree on them."""

import time
from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Counter, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import ColumnElement, func, select

from triagebot.store.database import Database
from triagebot.store.tables import UNFINISHED, Delivery, Execution, Issue, Post, Run, Verification


class Metrics:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.webhooks = Counter("triagebot_webhooks", "Webhook requests.", ["outcome"], registry=self.registry)
        self.steps = Counter("triagebot_steps", "Reconcile steps.", ["table", "outcome"], registry=self.registry)

    def exposition(self, issues: ColumnElement[bool]) -> bytes:
        """The gauges count the runs, executions and posts of these issues alone."""
        return generate_latest(_Rows(self._database, issues)) + generate_latest(self.registry)


class _Rows(Collector):
    def __init__(self, database: Database, issues: ColumnElement[bool]) -> None:
        self._database, self._issues = database, issues

    def collect(self) -> Iterator[GaugeMetricFamily]:
        rows = GaugeMetricFamily("triagebot_rows", "Rows by state.", labels=["table", "state"])
        age = GaugeMetricFamily("triagebot_oldest_seconds", "Age of the oldest unfinished row.", labels=["table"])
        verdicts = GaugeMetricFamily("triagebot_verdicts", "Runs by verdict.", labels=["verdict"])
        with self._database.read() as session:
            for table in (Delivery, Verification, Run, Execution, Post):
                for state, count in session.execute(
                    self._select(table, table.state, func.count()).group_by(table.state)
                ):
                    rows.add_metric([table.__tablename__, state], count)
                unfinished = table.state.in_(("pending", "running", *UNFINISHED))
                oldest = session.scalar(self._select(table, func.min(table.created_at)).where(unfinished))
                age.add_metric([table.__tablename__], time.time() - oldest if oldest else 0)
            oldest = session.scalar(select(func.min(Issue.prompted_at)).where(self._issues))
            age.add_metric([Issue.__tablename__], time.time() - oldest if oldest else 0)
            kinds = self._select(Run, Run.verdict_kind, func.count()).group_by(Run.verdict_kind)
            for kind, count in session.execute(kinds):
                verdicts.add_metric([kind or "none"], count)
        yield from (rows, age, verdicts)

    def _select(self, table: Any, *columns: Any) -> Any:
        query = select(*columns).select_from(table)
        if table is Delivery:  # a delivery belongs to no issue
            return query
        if table is Execution:
            return query.join(Execution.run).join(Run.issue).where(self._issues)
        return query.join(Issue, table.issue_id == Issue.id).where(self._issues)
