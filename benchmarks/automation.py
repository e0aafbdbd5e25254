"""Deciding alone within a stated error, through the service: python -m benchmarks.automation --data FOLDER [PART ...]

People label only what is passed on or audited, after every 50 predictions.
"""

import argparse
from collections.abc import Callable
from itertools import count

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from liveforest.clients import Client

from . import data
from .report import Run, parse_arguments, print_table
from .text import _bare, service, split

MAX_ERROR, EVERY, LAST, RECOVERY = 0.03, 50, 2000, 1000
RIVALS = {"threshold 0.6": {"below": 0.6}, "threshold 0.9": {"below": 0.9}}
_names = (f"m{n}" for n in count())

Stream = tuple[list[dict], np.ndarray]  # the samples without their labels, and those


def _stream(rows: data.Rows) -> Stream:
    return [{"features": row} for row in rows.x.tolist()], rows.y.astype(str)


def served(client: Client, stream: Stream, **settings) -> pd.DataFrame:
    """A row for each prediction."""
    (samples, labels), answers = stream, []
    client.create(name := next(_names), **settings)
    for start in range(0, len(samples), EVERY):
        ids = range(start, min(start + EVERY, len(samples)))
        said = client.predict_many(name, [samples[i] | {"id": str(i)} for i in ids], top_k=1)
        if asked := [int(each["id"]) for each in said if each["label"] is None or each.get("audit")]:
            client.label_many(name, {str(i): labels[i] for i in asked})
        answers += said
    client.delete(name)
    likeliest = [next(iter(each["probabilities"].items()), (None, 0)) for each in answers]
    frame = pd.DataFrame(likeliest, columns=["likeliest", "confidence"])
    frame["alone"] = [each["label"] is not None for each in answers]
    frame["audit"] = [each.get("audit", False) for each in answers]
    return frame.assign(wrong=frame["likeliest"] != labels)


def _error(frame: pd.DataFrame) -> float:
    return frame["wrong"][frame["alone"]].mean() if frame["alone"].any() else 0.0


def _oracle(frame: pd.DataFrame) -> pd.DataFrame:
    """The same answers under the best threshold, chosen afterwards with all their labels."""
    frame = frame.sort_values("confidence", ascending=False)
    places = np.arange(len(frame))
    n_alone = (places + 1)[frame["wrong"].cumsum() <= MAX_ERROR * (places + 1)].max(initial=0)
    return frame.assign(alone=places < n_alone, audit=False)


def _row(frames: list[pd.DataFrame]) -> list[str]:
    errors = np.array(list(map(_error, frames)))
    alone, audited = (100 * np.mean([each[name].mean() for each in frames]) for name in ("alone", "audit"))
    return [
        f"{alone:.1f}",
        f"{100 * errors.mean():.2f}",
        f"{sum(errors <= MAX_ERROR)} of {len(errors)}",
        f"{audited:.1f}",
    ]


def _compare(title: str, run: Run, stream_of: Callable[[int], Stream], part: slice) -> list[pd.DataFrame]:
    with service() as client:
        own = [served(client, stream_of(seed), abstain={"max_error": MAX_ERROR}) for seed in run.seeds]
        frames = {"max_error": [each[part] for each in own]}
        for name, abstain in RIVALS.items():
            frames[name] = [served(client, stream_of(seed), abstain=abstain)[part] for seed in run.peer_seeds]
    frames["oracle"] = list(map(_oracle, frames["max_error"]))
    columns = ["alone, %", "wrong of those, %", "runs within 3%", "audited, %"]
    print_table(title, columns, {name: _row(each) for name, each in frames.items()})
    return own


def _letter(run: Run, seed: int) -> data.Rows:
    return data.table(run.data, "letter")[0].shuffled(seed)


def letter(run: Run) -> None:
    _compare("letter", run, lambda seed: _stream(_letter(run, seed).take(slice(8000))), slice(-LAST, None))


def _tickets(run: Run, seed: int) -> pd.DataFrame:
    return split(run, "banking77-train")[0].sample(6000, random_state=seed)


def banking(run: Run) -> None:
    def stream_of(seed: int) -> Stream:
        return (frame := _tickets(run, seed))[["text"]].to_dict("records"), frame["label"].to_numpy()

    _compare("Banking77", run, stream_of, slice(-LAST, None))


def banking_vectors(run: Run) -> None:
    """Embedded once, so that many seeds take less time."""
    train = split(run, "banking77-train")[0]
    rows = data.Rows(_bare("stages")(train["text"].tolist()).astype(float), train["label"].to_numpy())
    _compare(
        "Banking77's vectors", run, lambda seed: _stream(rows.shuffled(seed).take(slice(6000))), slice(-LAST, None)
    )


def _print_recovery(frames: list[pd.DataFrame]) -> None:
    """Of the stretches in which it is over the limit, those that are followed by one in which it is not."""
    starts = range(0, len(frames[0]) - RECOVERY + 1, RECOVERY)
    over = np.array([[_error(each[start : start + RECOVERY]) > MAX_ERROR for start in starts] for each in frames])
    n_over, n_back = over[:, :-1].sum(), (over[:, :-1] & ~over[:, 1:]).sum()
    print(
        f"\nOver 3% in {n_over} of {over[:, :-1].size} stretches of 1,000, and back under it in the next in {n_back}."
    )


def _drifting(run: Run, name: str) -> None:
    stream = _stream(data.stream(run.data, name))
    _print_recovery(_compare(name, run, lambda _: stream, slice(None)))


def elec2(run: Run) -> None:
    _drifting(run, "elec2")


def insects(run: Run) -> None:
    _drifting(run, "insects")


def unseen(run: Run) -> None:
    """After 6,000 rows of letter, a tenth are of three letters that it has not seen, under one label."""

    def stream_of(seed: int) -> Stream:
        rows, random = _letter(run, seed), np.random.default_rng(seed)
        is_new = np.isin(rows.y, random.choice(26, 3, replace=False))
        places = np.flatnonzero(~is_new)[:8000]
        late = 6000 + np.flatnonzero(random.random(2000) < 0.1)
        places[late] = np.flatnonzero(is_new)[: len(late)]
        return _stream(data.Rows(rows.x, np.where(is_new, 26, rows.y)).take(places))

    own = _compare("An unseen class, 1,000 to 2,000 samples later", run, stream_of, slice(-RECOVERY, None))
    print("\nIn the first 1,000:", *_row([each[-2 * RECOVERY : -RECOVERY] for each in own]), sep=" | ")


def _whole(run: Run, name: str) -> data.Rows:
    return data.Rows(*map(np.concatenate, zip(*data.table(run.data, name), strict=True)))


def rare(run: Run) -> None:
    """One letter, thinned to 1% of the rows. It learns 10,000 with their labels, and is asked about the rest."""
    table: dict[str, list[list[float]]] = {}
    with service() as client:
        for seed in run.seeds:
            rows = _whole(run, "letter").shuffled(seed)
            rows = rows.take((rows.y != seed % 26) | (np.random.default_rng(seed).random(len(rows.y)) < 0.25))
            samples, is_rare = _stream(rows)[0], rows.y == seed % 26
            labels = np.where(is_rare, "rare", "usual").tolist()
            labelled = [sample | {"label": label} for sample, label in zip(samples, labels, strict=True)]
            client.push(name := next(_names), labelled[:10_000], wait=True)
            truth = is_rare[10_000:]
            for what, settings in {
                "default": {},
                "threshold 0.1": {"thresholds": {"rare": 0.1}},
                "min_recall 0.8": {"thresholds": {}, "min_recall": {"rare": 0.8}},
            }.items():
                client.create(name, **settings)
                said = client.predict_many(name, samples[10_000:])
                flagged = np.array([each["label"] == "rare" for each in said])
                precision = average_precision_score(truth, [each["probabilities"]["rare"] for each in said])
                reported = client.quality(name)["classes"]["rare"]["average_precision"]
                table.setdefault(what, []).append([flagged[truth].mean(), flagged[~truth].sum(), precision, reported])
            client.delete(name)
    columns = ["recall", "false alarms", "average precision", "as reported", "runs with 0.8"]
    rows = {
        what: [
            *(f"{mean:.2f}" for mean in np.mean(runs, axis=0)),
            f"{sum(each[0] >= 0.8 for each in runs)} of {len(runs)}",
        ]
        for what, runs in table.items()
    }
    print_table("1% positives", columns, rows)


def unlabelled(run: Run) -> None:
    """After 3,000 labels, 400 rows that are all from one part of the inputs: the top third of one column."""
    table = {}
    with service() as client:
        for each in ("letter", "satimage", "usps"):
            gaps, naive, alarms, false_alarms = [], [], [], []
            for seed in run.seeds:
                rows = _whole(run, each).shuffled(seed)
                (samples, labels), column = _stream(rows), rows.x[3000:, np.random.default_rng(seed).integers(16)]
                labelled = [sample | {"label": label} for sample, label in zip(samples[:3000], labels, strict=False)]
                client.push(name := next(_names), labelled, wait=True)
                client.predict_many(name, samples[-400:])
                false_alarms.append(client.quality(name)["traffic"]["unfamiliar"])
                chosen = 3000 + np.flatnonzero(column >= np.quantile(column, 2 / 3))[:400]
                said = client.predict_many(name, [samples[i] for i in chosen])
                right, report = np.mean([p["label"] for p in said] == labels[chosen]), client.quality(name)
                gaps.append(100 * abs(report["traffic"]["accuracy"] - right))
                naive.append(100 * abs(report["accuracy"] - right))
                alarms.append(report["traffic"]["unfamiliar"])
                client.delete(name)
            counts = (sum(np.array(gaps) <= 3), sum(alarms), sum(false_alarms))
            table[each] = [f"{np.mean(gaps):.1f}", f"{np.mean(naive):.1f}", *(f"{n} of {len(gaps)}" for n in counts)]
    columns = ["points off", "if it went by the labels", "within 3", "called unfamiliar", "and without a shift"]
    print_table("Accuracy without labels", columns, table)


PARTS = {each.__name__: each for each in (letter, banking, banking_vectors, elec2, insects, unseen, rare, unlabelled)}


def main() -> None:
    given = parse_arguments(argparse.ArgumentParser(description=__doc__), PARTS, "tabular/, streams/ and text/")
    for part in given.parts or PARTS:
        PARTS[part](Run(given.data, given.out, range(given.seeds), range(min(3, given.seeds))))


if __name__ == "__main__":
    main()
