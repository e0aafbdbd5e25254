"""Scoring predictions against known labels, for each task."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean, pstdev
from typing import Any

from liveforest.data.scores import Pairs, class_scores, label_set_scores, number_scores
from liveforest.errors import InvalidInput
from liveforest.limits import COVERAGE
from liveforest.records import GOOD, Box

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


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def _inspection(model: str, predictions: PredictedItems) -> Evaluation:
    answers = [(sample, each) for sample, each in predictions if each["score"] is not None]
    good = sorted(each["score"] for sample, each in answers if sample["label"] == GOOD)
    bad = [(sample, each) for sample, each in answers if sample["label"] != GOOD]
    if not answers:
        raise InvalidInput(f"model {model!r} has no good image yet. Push some first.")
    below = [(bisect_left(good, each["score"]) + bisect_right(good, each["score"])) / 2 for _, each in bad]
    found = [
        any(_overlap(box, region["box"]) for box in sample["regions"] for region in each["regions"])
        for sample, each in bad
        if sample.get("regions") and each["score"] > 1
    ]
    alarms = defaultdict[str, list[bool]](list)
    for sample, each in answers:
        alarms[sample["label"]].append(each["score"] > 1)
    mistakes = [
        {"sample": _where(each), "label": sample["label"], "score": each["score"]}
        for sample, each in answers
        if (sample["label"] == GOOD) == (each["score"] > 1)
    ]
    report: Reply = {
        "model": model,
        "generation": answers[-1][1]["generation"],
        "samples": len(answers),
        "auroc": fmean(below) / len(good) if good and bad else None,
        "caught": fmean(each["score"] > 1 for _, each in bad) if bad else None,
        "false_alarms": fmean(alarms[GOOD]) if good else None,
        "located": fmean(found) if found else None,
        "classes": {label: {"alarms": fmean(each), "support": len(each)} for label, each in sorted(alarms.items())},
        "mistakes": sorted(mistakes, key=lambda each: -abs(each["score"] - 1))[:N_MISTAKES],
    }
    sentences = {
        "caught": f"It catches {{:.1%}} of {len(bad)} defects.",
        "false_alarms": f"It raises a false alarm on {{:.1%}} of {len(good)} good parts.",
        "auroc": "A defect scores above a good part in {:.1%} of the pairs (AUROC).",
        "located": "Of the caught defects that have a mask, {:.1%} have a box on it.",
    }
    kinds = [[label, f"{each['alarms']:.1%}", each["support"]] for label, each in report["classes"].items()]
    worst = _mistake_rows(report["mistakes"], "sample", "label", "score")
    said = [text.format(report[name]) for name, text in sentences.items() if report[name] is not None]
    return Evaluation(
        report, said, {"Kinds": [["label", "alarms", "samples"], *kinds], "The worst mistakes": worst}, "Kinds"
    )


EVALUATIONS = {"classification": _classes, "regression": _numbers, "multilabel": _label_sets, "inspection": _inspection}
