"""All that is known of how a model is doing, in one report."""

from typing import Any, cast

from liveforest.encoders.samples import Encoder
from liveforest.model.automation.report import automation, more_labels, ranking
from liveforest.replies import QualityReport
from liveforest.workers.reading.replica import Replica

from .backlog import assessed
from .headline import Headlines
from .traffic import traffic_report


class QualityReports:
    def __init__(self, headlines: Headlines, device: str) -> None:
        self._headlines, self._device = headlines, device

    def of(self, replica: Replica) -> QualityReport:
        view, assessment, headline = replica.view, assessed(replica), self._headlines.of(replica)
        report: Any = view.quality(assessment.spec)
        for label, scores in report["classes"].items():
            if label in (thresholds := assessment.spec.thresholds or {}):
                scores["threshold"] = round(thresholds[label], 6)
            scores |= ranking(assessment, label)
        with view.contents() as contents:
            gain = more_labels(contents.task.answers.losses, contents.figures.n_scored)
        traffic = traffic_report(view, Encoder(replica.spec, view.trunk, self._device), assessment)
        own = {"automation": automation(assessment), "more_labels": gain, "traffic": traffic}
        scored = {"scored_accuracy": report["accuracy"]} if headline else {}
        return cast(QualityReport, headline | scored | own | report | headline)

    def gauges(self, replica: Replica | None) -> dict[str, Any]:
        """For Prometheus."""
        if not (replica and replica.view.has_learnt):
            return {}
        view, assessment = replica.view, assessed(replica)
        alone: Any = automation(assessment, targets=()) if replica.spec.max_error else {}
        traffic: Any = traffic_report(view, Encoder(replica.spec, view.trunk, self._device), assessment) or {}
        return {
            **{f"automation_{name}": alone.get(name) for name in ("share", "error", "error_bound", "max_error")},
            "passed_waiting": alone.get("passed"),
            "audits_waiting": alone.get("audits"),
            "audits_unanswered": alone["reason"] == "unanswered_audits" if alone else None,
            "traffic_accuracy": traffic.get("accuracy"),
            "traffic_unfamiliar": traffic.get("unfamiliar"),
            "traffic_shift": {each["name"]: each["shift"] for each in traffic.get("columns", ())},
        }
