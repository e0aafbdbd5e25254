"""Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from liveforest.errors import Unavailable

from .operations import Operations

PER_MODEL = {
    "samples_learned": (CounterMetricFamily, "Distinct samples learnt."),
    "dead_letters": (CounterMetricFamily, "Stream entries refused."),
    "lag": (GaugeMetricFamily, "Samples stored but not yet learnt by this process."),
    "accuracy": (GaugeMetricFamily, "Test-then-train accuracy on the last 1,000 samples."),
    "generation": (GaugeMetricFamily, "The serving generation."),
}


class Metrics(Collector):
    def __init__(self, operations: Operations) -> None:
        self._operations = operations
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self.prediction_seconds = Histogram(
            "liveforest_prediction_seconds",
            "Time to answer a prediction request.",
            registry=self._registry,
            buckets=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10),
        )

    def collect(self) -> Iterator[Metric]:
        try:
            statuses, up = self._operations.statuses(), True
        except Unavailable:
            statuses, up = [], False
        yield GaugeMetricFamily("liveforest_store_up", "Whether the store answers.", value=up)
        for field, (family, meaning) in PER_MODEL.items():
            metric = family(f"liveforest_{field}", meaning, labels=["model"])
            for status in statuses:
                if status[field] is not None:
                    metric.add_metric([status["name"]], status[field])
            yield metric

    def text(self) -> bytes:
        return generate_latest(self._registry)
