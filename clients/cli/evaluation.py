"""Scoring predictions against known labels, for each task."""

from collections.abc import Iterable
from statistics import fmean, pstdev
from typing import Any

from liveforest.data.scores import Pairs, class_scores, label_set_scores, number_scores
from liveforest.errors import InvalidInput
from liveforest.limits import COVERAGE

from ..exchange import Reply
from ..readers.sources import SourceItem
from .reports import CONFUSION, Evaluation, ReportRows

NO_ANSWER = "(no answer)"
N_MISTAKES = 100
PredictedItems = Iterable[tuple[SourceItem, Reply]]


def _where(prediction: Reply) -> str:
    return prediction.get("path") or f"row {prediction['row']}"


def _mistake_rows(mistakes: list[dict[str, Any]], *columns: str) -> ReportRows:
    def cell(name: str, value: Any) -> Any:
        return f"{value:.1%}" if name == "probability" else ", ".join(value) if isinstance(value, list) else value

    return [list(columns), *([cell(name, each[name]) for name in columns] for each in mistakes)]


def _classes(model: str, predictions: PredictedItems) -> Evaluation:
    pairs, mistakes, generation = Pairs(), [], 0
    for sample, prediction in predictions:
        label, predicted = sample["label"], prediction["label"]
        generation = prediction["generation"]
        pairs[label, predicted] += 1
        if predicted not in (label, None):
            where = _where(prediction)
            probability = prediction["probabilities"][predicted]
            mistakes.append({"sample": where, "label": label, "predicted": predicted, "probability": probability})
    classes = class_scores(pairs)
    confusion: dict[str, dict[str, int]] = {label: {} for label in classes}
    for (label, predicted), count in pairs.items():
        confusion[label][predicted or NO_ANSWER] = count
    commonest = max(classes, key=lambda label: classes[label]["support"])
    report: Reply = {
        "model": model,
        "generation": generation,
        "samples": pairs.total(),
        "accuracy": sum(pairs[label, label] for label in classes) / pairs.total(),
        "baseline": {"label": commonest, "accuracy": classes[commonest]["support"] / pairs.total()},
        "unanswered": sum(count for (_, predicted), count in pairs.items() if predicted is None),
        "classes": classes,
        "confusion": confusion,
        "mistakes": sorted(mistakes, key=lambda mistake: -mistake["probability"])[:N_MISTAKES],
    }
    worst = _mistake_rows(report["mistakes"], "sample", "label", "predicted", "probability")
    tables = {"Classes": _class_rows(report), CONFUSION: _confusion_rows(report), "The surest mistakes": worst}
    return Evaluation(report, [_headline(report), _baseline(report)], tables, CONFUSION)


def _headline(report: Reply) -> str:
    unanswered = f", of which {report['unanswered']} got no answer and count as wrong" if report["unanswered"] else ""
    return f"Accuracy {report['accuracy']:.1%} on {report['samples']} samples{unanswered}."


def _baseline(report: Reply) -> str:
    baseline = report["baseline"]
    return f"Always guessing the commonest class, {baseline['label']!r}, would score {baseline['accuracy']:.1%}."


def _class_rows(report: Reply, *more: str) -> ReportRows:
    rows: ReportRows = [["class", "precision", "recall", *more, "samples"]]
    for label, each in report["classes"].items():
        shares = ("-" if each[key] is None else f"{each[key]:.1%}" for key in ("precision", "recall", *more))
        rows.append([label, *shares, each["support"]])
    return rows


def _confusion_rows(report: Reply) -> ReportRows:
    columns = [*report["classes"], *([NO_ANSWER] if report["unanswered"] else [])]
    rows = [[label, *(row.get(column, 0) for column in columns)] for label, row in report["confusion"].items()]
    return [["label \\ predicted", *columns], *rows]


def _numbers(model: str, predictions: PredictedItems) -> Evaluation:
    answers = list(predictions)
    given = [(sample["label"], each) for sample, each in answers if each["value"] is not None]
    if not given:
        raise InvalidInput("the model abstained on every sample, so there is nothing to score.")
    held = [each["interval"][0] <= label <= each["interval"][1] for label, each in given if each["interval"]]
    mistakes = [{"sample": _where(each), "label": label, "predicted": each["value"]} for label, each in given]
    report: Reply = {
        "model": model,
        "generation": given[-1][1]["generation"],
        "samples": len(answers),
        **number_scores([(label, each["value"]) for label, each in given]),
        "coverage": fmean(held) if held else None,
        "baseline": {"rmse": pstdev(label for label, _ in given)},
        "unanswered": len(answers) - len(given),
        "mistakes": sorted(mistakes, key=lambda each: -abs(each["label"] - each["predicted"]))[:N_MISTAKES],
    }
    figures = [
        [name, "-" if report[name] is None else f"{report[name]:.4g}"] for name in ("rmse", "mae", "r2", "coverage")
    ]
    sentences = [
        f"RMSE {report['rmse']:.4g} on {len(given)} samples.",
        f"Always guessing their mean would score {report['baseline']['rmse']:.4g}.",
    ]
    sentences += [f"The {COVERAGE:.0%} intervals hold {report['coverage']:.1%} of them."] if held else []
    sentences += [f"{report['unanswered']} more got no answer."] if report["unanswered"] else []
    worst = _mistake_rows(report["mistakes"], "sample", "label", "predicted")
    return Evaluation(
        report, sentences, {"Figures": [["figure", "value"], *figures], "The largest errors": worst}, "Figures"
    )


def _label_sets(model: str, predictions: PredictedItems) -> Evaluation:
    answers = [(sample["label"], each) for sample, each in predictions]
    mistakes = [
        {"sample": _where(each), "label": labels, "predicted": each["labels"]}
        for labels, each in sorted(answers, key=lambda pair: -len(set(pair[0]) ^ set(pair[1]["labels"])))
        if set(labels) != set(each["labels"])
    ]
    always = sorted({label for labels, _ in answers for label in labels})
    report: Reply = {
        "model": model,
        "generation": answers[-1][1]["generation"],
        "samples": len(answers),
        "accuracy": 1 - len(mistakes) / len(answers),
        **label_set_scores((labels, each["labels"]) for labels, each in answers),
        "baseline": {"macro_f1": label_set_scores((labels, always) for labels, _ in answers)["macro_f1"]},
        "mistakes": mistakes[:N_MISTAKES],
    }
    sentences = [
        f"Macro F1 {report['macro_f1'] or 0:.3f} and micro F1 {report['micro_f1'] or 0:.3f} on {len(answers)} samples.",
        f"Always giving every label would have a macro F1 of {report['baseline']['macro_f1'] or 0:.3f}.",
    ]
    worst = _mistake_rows(report["mistakes"], "sample", "label", "predicted")
    return Evaluation(report, sentences, {"Labels": _class_rows(report, "f1"), "The worst mistakes": worst}, "Labels")


EVALUATIONS = {"classification": _classes, "regression": _numbers, "multilabel": _label_sets}
