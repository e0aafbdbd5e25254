"""A user's day against the service, with what it reports beside what is true: python -m benchmarks.day --data FOLDER

Labels come late, 2% of them are typos, and labelling pauses. The truth is measured on rows that are never labelled.
"""

import argparse
from collections.abc import Callable, Iterator
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from liveforest.clients import Client

from .live import calibration_error
from .report import Run, parse_arguments, print_table
from .text import service

TYPOS, BATCH, N_TESTED, N_PAUSED = 0.02, 50, 1000, 500
STAGES = (100, 400, 1500)  # labels
TABLES = {
    "letter": "tabular/letter-train",
    "satimage": "tabular/satimage-train",
    "usps": "tabular/usps-train",
    "Banking77": "text/banking77-train",
    "CLINC150": "text/clinc150-train",
}
_names = (f"day{n}" for n in count())


class Day(NamedTuple):
    """`samples` have their rows' numbers as ids. `given` are the labels as people give them."""

    samples: list[dict[str, Any]]
    truth: np.ndarray
    given: np.ndarray


def _day(frame: pd.DataFrame, typo: Callable[[np.ndarray], np.ndarray], seed: int) -> Day:
    truth, rows = frame["label"].to_numpy(), frame.drop(columns="label")
    parts = rows.to_dict("records") if "text" in rows else [{"features": row} for row in rows.to_dict("records")]
    given = np.where(np.random.default_rng(seed).random(len(truth)) < TYPOS, typo(truth), truth)
    return Day([part | {"id": i} for i, part in enumerate(parts)], truth, given)


def _label(client: Client, name: str, day: Day, ids: list[int]) -> None:
    client.label_many(name, dict(zip(ids, day.given[ids].tolist(), strict=True)))


def _pushed(client: Client, name: str, day: Day) -> Iterator[int]:
    for start, end in pairwise((0, *STAGES)):
        client.push(name, day.samples[start:end], day.given[start:end].tolist(), wait=True)
        yield end


def _late(client: Client, name: str, day: Day) -> Iterator[int]:
    """Each batch is labelled once the next has been predicted. Before the last, labelling pauses."""
    client.predict_many(name, day.samples[:BATCH])
    for end in range(BATCH, STAGES[-1] + 1, BATCH):
        client.predict_many(name, day.samples[end : end + (N_PAUSED if end == STAGES[-1] else BATCH)])
        _label(client, name, day, list(range(end - BATCH, end)))
        if end in STAGES:
            yield end


def _reviewed(client: Client, name: str, day: Day) -> Iterator[int]:
    """A fifth of the predictions are labelled, as the review queue picks them."""
    for n in range(BATCH, STAGES[1] + 1, BATCH):
        client.predict_many(name, day.samples[5 * (n - BATCH) : 5 * n])
        _label(client, name, day, [int(each["id"]) for each in client.review(name, limit=BATCH)])
        if n in STAGES:
            yield n


def _class_figures(client: Client, name: str, day: Day) -> list[str]:
    status, quality, truth = client.status(name), client.quality(name), day.truth[-N_TESTED:]
    answers = client.predict_many(name, day.samples[-N_TESTED:], top_k=1, keep=False)
    said = np.array([each["label"] for each in answers])
    sure, (low, high) = (
        np.array([list(each["probabilities"].values()) for each in answers]),
        status["accuracy_interval"],
    )
    scores = {
        label: each for label, each in quality["classes"].items() if each["recall"] is not None and label in truth
    }
    recalls = [(each["recall"], np.mean(said[truth == label] == label)) for label, each in scores.items()]
    precisions = [
        (each["precision"], np.mean(truth[said == label] == label))
        for label, each in scores.items()
        if each["precision"] is not None and label in said
    ]
    return [
        f"{100 * np.mean(said == truth):.1f}",
        f"{100 * status['accuracy']:.1f} ({100 * low:.0f} to {100 * high:.0f})",
        f"{100 * quality['scored_accuracy']:.1f}",
        f"{100 * status['baseline_accuracy']:.0f} / {100 * pd.Series(truth).value_counts(normalize=True).max():.0f}",
        *("{:.0f} / {:.0f}".format(*100 * np.mean(pairs, axis=0)) for pairs in (precisions, recalls)),
        f"{calibration_error(sure, said == truth):.3f}",
    ]


def classes(run: Run) -> None:
    columns = ["true, %", "`accuracy`", "`scored_accuracy`", "commonest class", "precision", "recall", "calibration"]
    with service() as client:
        for title, file in TABLES.items():
            frame = pd.read_csv(run.data / f"{file}.csv.gz", dtype={"label": str}).sample(frac=1, random_state=7)
            day, table = _day(frame, np.random.default_rng(0).permutation, 0), {}
            for way in (_pushed, _late, _reviewed):
                client.create(name := next(_names), task="classification", tuning={"auto": False})
                table |= {f"{way.__name__[1:]}, {n}": _class_figures(client, name, day) for n in way(client, name, day)}
                client.delete(name)
            print_table(f"{title}: reported / true", columns, table)


def numbers(run: Run) -> None:
    """A typo slips a decimal. The truth is that of the same 1,000 answers, against their true labels."""
    table = {}
    with service() as client:
        for title in ("bike", "house8l", "elevators"):
            day, served = _day(pd.read_csv(run.data / f"regression/{title}.csv.gz")[:4000], lambda y: 10 * y, 0), []
            client.create(name := next(_names), task="regression", tuning={"auto": False})
            for end in range(BATCH, len(day.samples) + 1, BATCH):
                served += client.predict_many(name, day.samples[end - BATCH : end])
                if BATCH < end <= len(day.samples) - N_PAUSED:
                    _label(client, name, day, list(range(end - 2 * BATCH, end - BATCH)))
            answers = pd.DataFrame(served).assign(truth=day.truth)[N_TESTED:]
            low, high = np.array(answers["interval"].tolist()).T
            answers = answers.assign(
                error=answers["value"] - answers["truth"], covered=answers["truth"].between(low, high)
            )
            scored, quality = answers[-N_TESTED - N_PAUSED - BATCH : -N_PAUSED - BATCH], client.quality(name)
            table[title] = [
                f"{quality['rmse']:.4g} / {np.sqrt(np.square(scored['error']).mean()):.4g}",
                f"{quality['mae']:.4g} / {scored['error'].abs().mean():.4g}",
                f"{100 * quality['coverage']:.1f} / {100 * scored['covered'].mean():.1f}",
                f"{100 * answers['covered'][-N_PAUSED:].mean():.1f}",
            ]
    print_table("Reported / true", ["RMSE", "MAE", "coverage, %", "coverage in the pause, %"], table)


PARTS = {each.__name__: each for each in (classes, numbers)}


def main() -> None:
    given = parse_arguments(argparse.ArgumentParser(description=__doc__), PARTS, "tabular/, text/ and regression/")
    for part in given.parts or PARTS:
        PARTS[part](Run(given.data, given.out, range(given.seeds), range(1)))


if __name__ == "__main__":
    main()
