"""Text, mixed samples and several labels, through the service: python -m benchmarks.text --data FOLDER [PART ...]"""

import argparse
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score

from liveforest.clients import Client
from liveforest.encoders.networks.text_trunk import load_text_trunk
from liveforest.encoders.recipe import Recipe
from liveforest.settings import DEFAULT_TEXT_BACKBONE

from .deployments import one_serve
from .report import Run, parse_arguments, print_table, seconds_of

SPLITS = ("banking77-train5", "banking77-train10", "banking77-train", "clinc150-train5", "clinc150-train")
N_VALIDATED = 2000
validating = False  # on training rows, as defaults are chosen
_names = (f"m{n}" for n in count())


def _read(run: Run, name: str) -> pd.DataFrame:
    return pd.read_csv(run.data / "text" / f"{name}.csv.gz", keep_default_na=False)


def split(run: Run, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows are shuffled, since the files are sorted by class."""
    train, stem = _read(run, name).sample(frac=1, random_state=0), name.rpartition("-")[0]
    if not validating:
        return train, _read(run, f"{stem}-test")
    if name.endswith("-train"):
        return train[(n := min(N_VALIDATED, len(train) // 4)) :], train[:n]
    others = _read(run, f"{stem}-train")
    return train, others[~others["text"].isin(train["text"])].sample(N_VALIDATED, random_state=0)


def _bare(embedding: str = "output"):
    return load_text_trunk(Recipe(DEFAULT_TEXT_BACKBONE, embedding=embedding, kind="text"), "cpu").embed


@contextmanager
def service() -> Iterator[Client]:
    with one_serve() as (_, _, url), Client(url) as client:
        yield client


def taught(client: Client, train: pd.DataFrame, **settings: str) -> str:
    client.create(name := next(_names), tuning={"auto": False}, **settings)
    client.push(name, train, wait=True)
    return name


def accuracy(client: Client, name: str, test: pd.DataFrame) -> str:
    return f"{100 * np.mean([each['label'] for each in client.predict_many(name, test, top_k=1)] == test['label']):.1f}"


def _after_round(client: Client, name: str, score, **options) -> list[str]:
    """The round is forced, and its reason says what the gate would have done."""
    outcome = client.tune(name, force=True, **options)
    assert outcome["promoted"], outcome["reason"]
    return [score(), "no" if outcome["reason"].startswith("forced") else "yes", f"{outcome['seconds']:.0f}"]


def _probe(x: np.ndarray, y: pd.Series, new: np.ndarray, truth: pd.Series) -> str:
    return f"{100 * LogisticRegression(C=30, max_iter=300).fit(x, y).score(new, truth):.1f}"


def classes(run: Run, splits: tuple[str, ...] = SPLITS) -> None:
    with service() as client:
        for each in splits:
            train, test = split(run, each)
            name, x = taught(client, train), [_bare()(part["text"].tolist()).astype(float) for part in (train, test)]
            row = [_probe(x[0], train["label"], x[1], test["label"]), accuracy(client, name, test)]
            row += _after_round(client, name, lambda name=name, test=test: accuracy(client, name, test))
            print_table(
                "Accuracy, %", ["logistic regression", "no round", "one round", "passed", "seconds"], {each: row}
            )
            client.delete(name)


def mining(run: Run) -> None:
    """Batches and triplets from the leaves beside uniform ones, in rounds of equally many steps."""
    table = {}
    with service() as client:
        for each in ("banking77-train10", "clinc150-train5"):
            train, test = split(run, each)
            for negatives in ("strengthened", "uniform"):
                name = taught(client, train)
                row = _after_round(client, name, partial(accuracy, client, name, test), negatives=negatives)
                last = client.status(name)["last_tuning"]
                table[f"{each}, {negatives}"] = [*row, *(f"{last[key]:.3f}" for key in ("strength", "correlation"))]
                client.delete(name)
    print_table("One round", ["accuracy, %", "passed", "seconds", "strength", "correlation"], table)


def mixed(run: Run) -> None:
    train, test = split(run, "clothing-reviews-train")
    both, n, texts = pd.concat([train, test]), len(train), ["Title", "Review Text"]
    columns = pd.get_dummies(both.drop(columns=[*texts, "label"])).to_numpy(float)
    columns = (columns - columns[:n].mean(axis=0)) / (columns[:n].std(axis=0) + 1e-9)
    words = _bare()((both["Title"] + " " + both["Review Text"]).tolist()).astype(float)
    others = [name for name in test if name not in (*texts, "label")]
    with service() as client:
        name = taught(client, train)
        table = {
            what: [_probe(x[:n], train["label"], x[n:], test["label"]), accuracy(client, name, test.drop(columns=gone))]
            for what, x, gone in (
                ("both", np.hstack([words, columns]), []),
                ("text", words, others),
                ("columns", columns, texts),
            )
        }
    print_table("Accuracy, %, when asked with", ["logistic regression on that", "liveforest on both"], table)


def novelty(run: Run) -> None:
    table, strange = {}, _read(run, "clinc150-out-of-scope")[["text"]]
    with service() as client:
        for each in ("clinc150-train5", "clinc150-train"):
            train, test = split(run, each)
            name, asked = taught(client, train), pd.concat([test[["text"]], strange])
            client.create(name, abstain={"novelty": 0.5})
            answers, is_strange = (
                pd.DataFrame(client.predict_many(name, asked, top_k=1)),
                np.arange(len(asked)) >= len(test),
            )
            known, new = (_bare()(part["text"].tolist()).astype(np.float32) for part in (train, asked))
            areas = (roc_auc_score(is_strange, score) for score in (answers["novelty"], -(new @ known.T).max(axis=1)))
            table[each] = [
                *(f"{area:.3f}" for area in areas),
                *(f"{100 * answers['abstained'][rows].mean():.0f}" for rows in (is_strange, ~is_strange)),
            ]
    print_table("Out of scope", ["AUC", "of the nearest text", "abstains on, %", "and in scope"], table)


def labels(run: Run) -> None:
    train, test = split(run, "goemotions-train")
    known, truth = (part["label"].str.get_dummies("|") for part in (train, test))
    truth = truth.reindex(columns=known.columns, fill_value=0)

    def score() -> str:
        said = [[label in each["labels"] for label in known] for each in client.predict_many(name, test, top_k=1)]
        return f"{f1_score(truth, said, average='macro', zero_division=0):.3f}"

    x, new = (_bare()(part["text"].tolist()).astype(float) for part in (train, test))
    said, n_fitted, cuts = [], len(x) * 4 // 5, np.linspace(0.02, 0.6, 30)
    for _, y in known.items():
        p = LogisticRegression(C=10, max_iter=300).fit(x[:n_fitted], y[:n_fitted]).predict_proba(x[n_fitted:])[:, 1]
        cut = max(cuts, key=lambda cut: f1_score(y[n_fitted:], p >= cut, zero_division=0))
        said.append(LogisticRegression(C=10, max_iter=300).fit(x, y).predict_proba(new)[:, 1] >= cut)
    with service() as client:
        name = taught(client, train, task="multilabel")
        row = [
            f"{f1_score(truth, np.transpose(said), average='macro'):.3f}",
            score(),
            *_after_round(client, name, score),
        ]
    print_table("Macro F1", ["logistic regression", "no round", "one round", "passed", "seconds"], {"GoEmotions": row})


def speed(run: Run) -> None:
    table, embed = {}, _bare()
    with service() as client:
        for _ in range(8):  # so that each process that may embed has loaded the encoder
            taught(client, split(run, SPLITS[0])[0][:10])
        for each in ("banking77-train10", "banking77-train"):
            train, test = split(run, each)
            texts, asked = train["text"].tolist(), test["text"].tolist()[::6]
            bare_s = sum(seconds_of(embed, texts[start : start + 256]) for start in range(0, len(texts), 256))
            started, name = time.perf_counter(), taught(client, train)
            ours_s = time.perf_counter() - started
            pairs = [(seconds_of(embed, [text]), seconds_of(client.predict, name, text, top_k=3)) for text in asked]
            bare_ms, ours_ms = 1000 * np.median(pairs, axis=0)
            label_s = statistics.median(
                seconds_of(client.push, name, [text], [f"new {i}"], wait=True) for i, text in enumerate(asked[:9])
            )
            table[each] = [
                f"{ours_ms:.1f} / {bare_ms:.1f}",
                f"{len(texts) / ours_s:.0f} / {len(texts) / bare_s:.0f}",
                f"{1000 * label_s:.0f}",
            ]
    print_table("Service / bare encoder", ["one prediction, ms", "texts a second", "a new class is served, ms"], table)


def setfit(run: Run) -> None:
    """SetFit trains for as many seconds as a round took, on the same cores, and then fits its head."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments
    from transformers import TrainerCallback

    class Deadline(TrainerCallback):
        def on_step_end(self, args, state, control, **others):
            control.should_training_stop |= time.perf_counter() > started + seconds

    table = {}
    with service() as client:
        for each in ("banking77-train5", "clinc150-train5"):
            train, test = split(run, each)
            name = taught(client, train)
            before, (after, _, took) = (
                accuracy(client, name, test),
                _after_round(client, name, lambda name=name, test=test: accuracy(client, name, test)),
            )
            model, seconds, started = (
                SetFitModel.from_pretrained(DEFAULT_TEXT_BACKBONE),
                float(took),
                time.perf_counter(),
            )
            arguments = TrainingArguments(
                output_dir=str(run.out / "setfit"), num_iterations=20, save_strategy="no", report_to="none"
            )
            Trainer(
                model, arguments, train_dataset=Dataset.from_pandas(train, preserve_index=False), callbacks=[Deadline()]
            ).train()
            theirs_s, right = (
                time.perf_counter() - started,
                np.array(model.predict(test["text"].tolist())) == test["label"],
            )
            table[each] = [before, f"{after} in {took} s", f"{100 * right.mean():.1f} in {theirs_s:.0f} s"]
            x, new = (model.encode(part["text"].tolist()).astype(float) for part in (train, test))
            table[each].append(_probe(x, train["label"], new, test["label"]))  # Its own head is more regularised.
    print_table("Accuracy, %", ["no round", "one round", "SetFit", "its encoder and logistic regression"], table)


PARTS = {each.__name__: each for each in (classes, mining, mixed, novelty, labels, speed, setfit)}


def main() -> None:
    global validating
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--validation", action="store_true", help="score on training rows that are held back")
    given = parse_arguments(parser, PARTS, "text/")
    validating = given.validation
    for part in given.parts or PARTS:
        PARTS[part](Run(given.data, given.out, range(given.seeds), range(1)))


if __name__ == "__main__":
    main()
