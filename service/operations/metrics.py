"""Prometheus metrics."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from liveforest.errors import Unavailable
from liveforest.store.catalog import ModelInfo
from liveforest.store.checkpoints import MANIFEST, parse_manifest
from liveforest.store.jobs import STATE, parse_state
from liveforest.store.roles import Store
from liveforest.workers.directory import API
from liveforest.workers.reading.reader import Reader
from liveforest.workers.runtime import WORKERS

from .models import Models
from .progress import Progress
from .quality import QualityReports
from .siblings import Siblings

ReplyCounts = Counter[tuple[str, int]]  # by the scope that the request needed, and the status
STORE_PATIENCE_S = 2
PER_MODEL = {
    "samples_learned": (CounterMetricFamily, "Distinct samples learnt. Deleting one does not lower it."),
    "dead_letters": (CounterMetricFamily, "Stream entries refused."),
    "discards": (CounterMetricFamily, "Trees discarded."),
    "trimmed": (CounterMetricFamily, "Stream entries that a producer removed before they were learnt."),
    "tuning_jobs": (CounterMetricFamily, "Rounds, approvals and rollbacks that have ended."),
    "lag": (GaugeMetricFamily, "Samples stored but not yet learnt by this process."),
    "queue_bytes": (GaugeMetricFamily, "The size of the samples that are not yet embedded."),
    "samples_remembered": (GaugeMetricFamily, "Samples in memory."),
    "accuracy": (GaugeMetricFamily, "How often the model is estimated to be right now."),
    "rmse": (GaugeMetricFamily, "For a number, the root of the mean squared error on the last 1,000 samples."),
    "macro_f1": (GaugeMetricFamily, "For several labels, their mean F1 on the last 1,000 samples."),
    "automation_max_error": (GaugeMetricFamily, "The share of its answers that may be wrong, if that is set."),
    "automation_share": (GaugeMetricFamily, "Under max_error, the share of the traffic that it decides alone."),
    "automation_error": (GaugeMetricFamily, "The estimated share of those that are wrong."),
    "automation_error_bound": (GaugeMetricFamily, "Its upper bound, with 90% confidence."),
    "passed_waiting": (GaugeMetricFamily, "Predictions that were passed to a person, and wait."),
    "audits_waiting": (GaugeMetricFamily, "Audits that wait."),
    "audits_unanswered": (GaugeMetricFamily, "Whether it answers less because its audits are overdue."),
    "traffic_accuracy": (GaugeMetricFamily, "Accuracy on the latest predictions, estimated without their labels."),
    "traffic_unfamiliar": (GaugeMetricFamily, "Whether the latest inputs are unlike the remembered samples."),
    "waiting": (GaugeMetricFamily, "Predictions and unlabelled samples that wait for a label."),
    "new_groups": (GaugeMetricFamily, "Groups of those that look like no class that the model knows."),
    "generation": (GaugeMetricFamily, "The serving generation."),
    "failing": (GaugeMetricFamily, "Whether the status has an error."),
    "unsaved_blocks": (GaugeMetricFamily, "Blocks of features since the last checkpoint."),
    "store_nearly_full": (GaugeMetricFamily, "Whether pushes are refused to keep room for a checkpoint."),
    "tuning_running": (GaugeMetricFamily, "Whether a tuner is at work."),
    "tuning_rejections": (GaugeMetricFamily, "Jobs in a row that brought no better generation."),
    "tuning_last_seconds": (GaugeMetricFamily, "How long the last job took."),
}


class Total:
    """Deletions, resets and new generations lower a model's figure. A counter takes only its rises."""

    def __init__(self) -> None:
        self._by_model: dict[str, tuple[int, int]] = {}  # the last figure, and the total

    def of(self, figures: dict[str, int]) -> dict[str, int]:
        totals = {}
        for name, figure in figures.items():
            last, total = self._by_model.get(name, (0, 0))
            totals[name] = total + max(0, figure - last)
        self._by_model = {name: (figures[name], total) for name, total in totals.items()}
        return totals


def _per_model(metric: CounterMetricFamily | GaugeMetricFamily, figures: dict[str, Any]) -> Metric:
    for name, figure in figures.items():
        if figure is not None:
            metric.add_metric([name], figure)
    return metric


def _merged(metrics: Iterable[Metric]) -> Iterable[Metric]:
    by_name: dict[str, Metric] = {}
    for metric in metrics:
        if (first := by_name.setdefault(metric.name, metric)) is not metric:
            first.samples += metric.samples
    return by_name.values()


class Metrics(Collector):
    def __init__(
        self, store: Store, reader: Reader[Any], models: Models, progress: Progress, quality: QualityReports
    ) -> None:
        self.replies = ReplyCounts()
        self._store, self._reader = store, reader
        self._models, self._progress, self._quality = models, progress, quality
        self._totals = defaultdict[str, Total](Total)  # by field
        self._predictions, self._counting = Total(), threading.Lock()
        self._asking, self._lock = ThreadPoolExecutor(1, "metrics"), threading.Lock()
        self._roles: Future[Counter[str]] | None = None
        self._siblings: Siblings | None = None
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.prediction_seconds = Histogram(
            "liveforest_prediction_seconds",
            "Time to answer a prediction request.",
            registry=self._registry,
            buckets=(0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10),
        )

    def share_with(self, siblings: Siblings) -> None:
        """Each process's own metrics then bear its number, and the first alone gives those of the store."""

        def offered() -> list[Metric]:
            metrics, label = list(self._of_process()), {"process": str(siblings.number)}
            for metric in metrics:
                metric.samples = [each._replace(labels=each.labels | label) for each in metric.samples]
            return [*metrics, *self._of_store()] if siblings.number == 0 else metrics

        siblings.offer(offered)
        self._siblings = siblings

    def collect(self) -> Iterable[Metric]:
        return _merged(self._siblings.ask()) if self._siblings else [*self._of_process(), *self._of_store()]

    def text(self) -> bytes:
        return generate_latest(self)

    def _of_process(self) -> Iterator[Metric]:
        requests = CounterMetricFamily("liveforest_requests", "HTTP requests.", labels=["scope", "status"])
        for (scope, status), count in list(self.replies.items()):
            requests.add_metric([scope, str(status)], count)
        yield requests
        with self._counting:
            counts = self._predictions.of(
                {name: each.n_predictions for name, each in dict(self._reader.replicas).items()}
            )
        yield _per_model(CounterMetricFamily("liveforest_predictions", "Samples predicted.", labels=["model"]), counts)
        yield from self._registry.collect()

    def _of_store(self) -> Iterator[Metric]:
        try:
            roles = self._count_roles()
            with self._lock:
                models = [self._figures(info) for info in self._models.infos()]
                per_model = [self._metric_of(field, models) for field in PER_MODEL]
        except (Unavailable, TimeoutError):
            yield GaugeMetricFamily("liveforest_store_up", "Whether the store answers.", value=0)
            return
        yield GaugeMetricFamily("liveforest_store_up", "Whether the store answers.", value=1)
        workers = GaugeMetricFamily("liveforest_workers", "Running processes that have a role.", labels=["role"])
        for role in (API, *WORKERS):
            workers.add_metric([role], roles[role])
        yield workers
        yield from per_model
        meaning = "For each unfamiliar column, the share of the inputs that would have to change."
        shifts = GaugeMetricFamily("liveforest_traffic_shift", meaning, labels=["model", "column"])
        for each in models:
            for column, shift in each.get("traffic_shift", {}).items():
                shifts.add_metric([each["name"], column], shift)
        yield shifts

    def _count_roles(self) -> Counter[str]:
        """The first question to the store. One that hangs is waited for by later scrapes too, but only briefly."""
        if self._roles is None or self._roles.done():
            self._roles = self._asking.submit(self._store.leases.count_roles)
        return self._roles.result(STORE_PATIENCE_S)

    def _metric_of(self, field: str, models: list[dict[str, Any]]) -> Metric:
        family, meaning = PER_MODEL[field]
        figures: dict[str, Any] = {each["name"]: each.get(field) for each in models}
        figures = self._totals[field].of(figures) if family is CounterMetricFamily else figures
        return _per_model(family(f"liveforest_{field}", meaning, labels=["model"]), figures)

    def _figures(self, info: ModelInfo) -> dict[str, Any]:
        status, replica = self._models.status_of(info), self._progress.replica_of(info)
        tuning, kept = parse_state(info.blobs.get(STATE)), parse_manifest(info.blobs.get(MANIFEST))
        return (
            dict(status)
            | self._quality.gauges(replica)
            | {
                "queue_bytes": self._store.queue.size_bytes(info.name) if info.tail.n_queued else 0,
                "failing": status.error is not None,
                "unsaved_blocks": info.tail.number - (kept[-1].number if kept else 0),
                "store_nearly_full": self._store.registry.is_nearly_full(
                    info.name, replica.view.nbytes if replica else 0
                ),
                "tuning_jobs": tuning.n_jobs,
                "tuning_running": tuning.running is not None,
                "tuning_rejections": tuning.rejections,
                "tuning_last_seconds": (tuning.outcome or {}).get("seconds"),
            }
        )
