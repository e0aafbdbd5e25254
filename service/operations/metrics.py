"""Prometheus metrics."""

import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from liveforest.errors import Unavailable
from liveforest.store.catalog import Card
from liveforest.store.checkpoints import MANIFEST, parse_manifest
from liveforest.store.jobs import STATE, parse_state
from liveforest.workers.directory import API
from liveforest.workers.runtime import WORKERS, Runtime

from .models import Models
from .progress import Progress

ReplyCounts = Counter[tuple[str, int]]  # by the scope that the request needed, and the status
STORE_PATIENCE_S = 2
PER_MODEL = {
    "samples_learned": (CounterMetricFamily, "Distinct samples learnt. Deleting one does not lower it."),
    "predictions": (CounterMetricFamily, "Samples that this process has predicted."),
    "dead_letters": (CounterMetricFamily, "Stream entries refused."),
    "discards": (CounterMetricFamily, "Trees discarded."),
    "trimmed": (CounterMetricFamily, "Stream entries that a producer removed before they were learnt."),
    "tuning_jobs": (CounterMetricFamily, "Rounds, approvals and rollbacks that have ended."),
    "lag": (GaugeMetricFamily, "Samples stored but not yet learnt by this process."),
    "queue_bytes": (GaugeMetricFamily, "The size of the samples that are not yet embedded."),
    "samples_remembered": (GaugeMetricFamily, "Samples in memory."),
    "accuracy": (GaugeMetricFamily, "Test-then-train accuracy on the last 1,000 samples."),
    "rmse": (GaugeMetricFamily, "For a number, the root of the mean squared error on the last 1,000 samples."),
    "macro_f1": (GaugeMetricFamily, "For several labels, their mean F1 on the last 1,000 samples."),
    "generation": (GaugeMetricFamily, "The serving generation."),
    "failing": (GaugeMetricFamily, "Whether the status has an error."),
    "unsaved_blocks": (GaugeMetricFamily, "Blocks of features since the last checkpoint."),
    "store_nearly_full": (GaugeMetricFamily, "Whether pushes are refused to keep room for a checkpoint."),
    "tuning_running": (GaugeMetricFamily, "Whether a tuner is at work."),
    "tuning_rejections": (GaugeMetricFamily, "Jobs in a row that brought no better generation."),
    "tuning_last_seconds": (GaugeMetricFamily, "How long the last job took."),
}


class Metrics(Collector):
    def __init__(self, runtime: Runtime, models: Models, progress: Progress) -> None:
        self.replies = ReplyCounts()
        self._store = runtime.store
        self._models, self._progress = models, progress
        self._totals: dict[tuple[str, str], tuple[int, int]] = {}  # by model and field: the last figure, and the total
        self._asking, self._lock = ThreadPoolExecutor(1, "metrics"), threading.Lock()
        self._roles: Future[Counter[str]] | None = None
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self.prediction_seconds = Histogram(
            "liveforest_prediction_seconds",
            "Time to answer a prediction request.",
            registry=self._registry,
            buckets=(0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10),
        )

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily("liveforest_requests", "HTTP requests.", labels=["scope", "status"])
        for (scope, status), count in list(self.replies.items()):
            requests.add_metric([scope, str(status)], count)
        yield requests
        try:
            roles = self._count_roles()
            with self._lock:
                models = self._rising([self._figures(card) for card in self._models.cards()])
        except (Unavailable, TimeoutError):
            yield GaugeMetricFamily("liveforest_store_up", "Whether the store answers.", value=0)
            return
        yield GaugeMetricFamily("liveforest_store_up", "Whether the store answers.", value=1)
        workers = GaugeMetricFamily("liveforest_workers", "Running processes that have a role.", labels=["role"])
        for role in (API, *WORKERS):
            workers.add_metric([role], roles[role])
        yield workers
        for field, (family, meaning) in PER_MODEL.items():
            metric = family(f"liveforest_{field}", meaning, labels=["model"])
            for figures in models:
                if figures[field] is not None:
                    metric.add_metric([figures["name"]], figures[field])
            yield metric

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def _count_roles(self) -> Counter[str]:
        """The first question to the store. One that hangs is waited for by later scrapes too, but only briefly."""
        if self._roles is None or self._roles.done():
            self._roles = self._asking.submit(self._store.leases.count_roles)
        return self._roles.result(STORE_PATIENCE_S)

    def _rising(self, models: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Deletions, resets and new generations lower a model's figures. A counter takes only their rises."""
        totals = {}
        for figures in models:
            for field in (field for field, (family, _) in PER_MODEL.items() if family is CounterMetricFamily):
                last, total = self._totals.get((figures["name"], field), (0, 0))
                totals[figures["name"], field] = figures[field], total + max(0, figures[field] - last)
                figures[field] = totals[figures["name"], field][1]
        self._totals = totals
        return models

    def _figures(self, card: Card) -> dict[str, Any]:
        status, replica = self._models.status_of(card), self._progress.replica_of(card)
        tuning, kept = parse_state(card.blobs.get(STATE)), parse_manifest(card.blobs.get(MANIFEST))
        return dict(status) | {
            "predictions": replica.n_predictions if replica else 0,
            "queue_bytes": self._store.queue.size_bytes(card.name) if card.tail.n_queued else 0,
            "failing": status.error is not None,
            "unsaved_blocks": card.tail.number - (kept[-1].number if kept else 0),
            "store_nearly_full": self._store.registry.is_nearly_full(card.name, replica.view.nbytes if replica else 0),
            "tuning_jobs": tuning.n_jobs,
            "tuning_running": tuning.running is not None,
            "tuning_rejections": tuning.rejections,
            "tuning_last_seconds": (tuning.outcome or {}).get("seconds"),
        }
