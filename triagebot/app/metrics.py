"""Prometheus metrics. Counters are this instance's; gauges come from the database, so all instances agree on them."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from triagebot.store.database import Database
from triagebot.store.tables import UNFINISHED, Delivery, Execution, Post, Run


class Metrics:
    def __init__(self, database: Database) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_Rows(database))
        ProcessCollector(registry=self.registry)
        self.webhooks = Counter("triagebot_webhooks", "Webhook requests.", ["outcome"], registry=self.registry)
        self.steps = Counter("triagebot_steps", "Reconcile steps.", ["table", "outcome"], registry=self.registry)


class _Rows(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        rows = GaugeMetricFamily("triagebot_rows", "Rows by state.", labels=["table", "state"])
        age = GaugeMetricFamily("triagebot_oldest_seconds", "Age of the oldest unfinished row.", labels=["table"])
        verdicts = GaugeMetricFamily("triagebot_verdicts", "Runs by verdict.", labels=["verdict"])
        with self._database.read() as session:
            for table in (Delivery, Run, Execution, Post):
                for state, count in session.execute(select(table.state, func.count()).group_by(table.state)):
                    rows.add_metric([table.__tablename__, state], count)
                unfinished = table.state.in_(("pending", "running", *UNFINISHED))
                oldest = session.scalar(select(func.min(table.created_at)).where(unfinished))
                age.add_metric([table.__tablename__], time.time() - oldest if oldest else 0)
            for kind, count in session.execute(select(Run.verdict_kind, func.count()).group_by(Run.verdict_kind)):
                verdicts.add_metric([kind or "none"], count)
        yield from (rows, age, verdicts)
