"""Prometheus metrics. No label holds anything from a header."""

import collections
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import select

from dicom_node.store import history
from dicom_node.store.database import Store
from dicom_node.store.schema import OWED, alerts

registry = CollectorRegistry()
objects = Counter("dicom_node_objects", "Objects dealt with", ["status", "reason"], registry=registry)
refusals = Counter("dicom_node_refusals", "Associations and objects refused", ["cause"], registry=registry)
for _cause in ("sender", "tls", "associations", "size", "disk", "storage"):
    refusals.labels(_cause)  # a series that begins at 1 shows no increase
stage_seconds = Histogram(
    "dicom_node_stage_seconds",
    "Time that one object spends in a stage",
    ["stage"],
    buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
    registry=registry,
)


class Backlog(Collector):
    def __init__(self, store: Store, destinations: list[str]) -> None:
        self._store, self._destinations = store, destinations

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("dicom_node_disk_free_bytes", "Free space for the spool", self._store.spool.disk()[0])
        yield GaugeMetricFamily(
            "dicom_node_database_up", "Whether the database answers", up := int(self._store.answers())
        )
        if not up:
            return
        with self._store.reading() as connection:
            queued, backlog = history.queued(connection), history.backlog(connection)
            raised = collections.Counter(key.partition(" ")[0] for key in connection.scalars(select(alerts.c.key)))
        yield GaugeMetricFamily("dicom_node_queued_jobs", "Images that await analysis", queued)
        alerting = GaugeMetricFamily("dicom_node_alerts", "The node's own alerts that are raised", labels=["kind"])
        for kind in ("destination", "disk", "drift"):
            alerting.add_metric([kind], raised[kind])
        yield alerting
        waiting = GaugeMetricFamily("dicom_node_undelivered", "Results not delivered", labels=["destination", "state"])
        none = {(name, state): 0 for name in self._destinations for state in OWED}
        for labels, count in (none | backlog).items():
            waiting.add_metric(labels, count)
        yield waiting
