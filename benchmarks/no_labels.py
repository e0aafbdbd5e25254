"""Starting from names and a pile, through the service: python -m benchmarks.no_labels --data FOLDER [PART ...]"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np

from liveforest.clients import Client

from .images import image_set
from .report import Run, parse_arguments, print_table, seconds_of
from .text import service, split

SETS = ("banking77", "clinc150")
N_PILE, N_TRAFFIC, N_NEW, N_TRIALS, N_LABELLED = 6000, 1000, 30, 10, 3000


def _accuracy(client: Client, name: str, asked: Any, truth: Sequence[str]) -> str:
    return (
        f"{100 * np.mean(np.array([each['label'] for each in client.predict_many(name, asked, top_k=1)]) == truth):.1f}"
    )


def _label_picked(client: Client, name: str, truth: Sequence[str], n: int, at_once: int) -> None:
    """Until it has so many labels. A sample's id is its place."""
    while (left := n - client.status(name)["samples_learned"]) > 0:
        client.label_many(
            name, {each["id"]: truth[int(each["id"])] for each in client.review(name, limit=min(left, at_once))}
        )


def texts(run: Run) -> None:
    rows = {}
    with service() as client:
        for name in SETS:
            train, test = split(run, f"{name}-train")
            pile, classes, truth = train[:N_PILE], sorted(set(train["label"])), test["label"].to_numpy(str)
            client.create(name, classes=classes, tuning={"auto": False})
            client.push_unlabelled(
                name, [{"id": str(i), "text": text} for i, text in enumerate(pile["text"])], wait=True
            )
            rows[name] = [_accuracy(client, name, test["text"].tolist(), truth)]
            for n in (2, 5):
                _label_picked(client, name, pile["label"].tolist(), n * len(classes), len(classes) // 2)
                rows[name].append(_accuracy(client, name, test["text"].tolist(), truth))
            client.push("random", pile[: 2 * len(classes)], wait=True)
            rows[name].append(_accuracy(client, "random", test["text"].tolist(), truth))
            client.reset("random")
    print_table("Test accuracy, %", ["names", "2 picked a class", "5", "2 random, no names"], rows)


def new_classes(run: Run) -> None:
    """Ten classes are left out of the labels. Each in turn joins familiar traffic."""
    rows = {}
    with service() as client:
        for name in SETS:
            train = split(run, f"{name}-train")[0]
            sizes = train["label"].value_counts().sort_index()
            unseen = np.random.default_rng(1).permutation(sizes.index[sizes >= N_NEW])[:N_TRIALS]
            known, n_found, n_false = train[~train["label"].isin(unseen)], 0, 0
            client.create(name, tuning={"auto": False})
            client.push(name, known[:N_LABELLED], wait=True)
            for trial, label in enumerate(unseen):
                if trial % 2 == 0:  # Five lots of familiar texts serve two trials each.
                    for each in client.unlabelled(name, limit=N_TRAFFIC):
                        client.dismiss(name, each["id"])
                    start = N_LABELLED + trial // 2 * (N_TRAFFIC - N_NEW)
                    client.push_unlabelled(name, known["text"][start : start + N_TRAFFIC - N_NEW].tolist(), wait=True)
                    n_false += sum(each["new"] for each in client.groups(name))
                new = [
                    {"id": f"new{i}", "text": text}
                    for i, text in enumerate(train["text"][train["label"] == label][:N_NEW])
                ]
                client.push_unlabelled(name, new, wait=True)
                purities = [
                    np.mean([id.startswith("new") for id in each["ids"]]) for each in client.groups(name) if each["new"]
                ]
                n_found += max(purities, default=0) >= 0.8
                for each in new:
                    client.dismiss(name, each["id"])
            rows[name] = [f"{n_found} of {N_TRIALS}", str(n_false)]
    print_table("New groups", ["found, 80% pure", f"false, in {N_TRIALS // 2 * (N_TRAFFIC - N_NEW):,} texts"], rows)


def images(run: Run, n_pile: int = 450, n_tested: int = 200) -> None:
    (train, test), row = image_set(run.data, "scene15"), []
    (files, labels), (asked, truth) = train.first(n_pile), test.first(n_tested)
    with service() as client:
        client.create("named", input="image", classes=sorted(set(labels)), tuning={"auto": False})
        row.append(_accuracy(client, "named", asked, truth))
        client.push_unlabelled("named", [{"id": str(i), "image": file} for i, file in enumerate(files)], wait=True)
        _label_picked(client, "named", labels, 30, 10)
        row.append(_accuracy(client, "named", asked, truth))
        client.push("plain", files[:75], labels[:75], wait=True)
        row.append(_accuracy(client, "plain", asked, truth))
    print_table("Test accuracy, %", ["names", "and 30 picked", "75 random, DINOv2"], {"Scene-15": row})


def speed(run: Run, n: int = 100_000) -> None:
    """Each text is two of the training set's together."""
    texts, rng = split(run, "banking77-train")[0], np.random.default_rng(0)
    pile = [" ".join(pair)[:60] + f" {i}" for i, pair in enumerate(rng.choice(texts["text"].to_numpy(str), (n, 2)))]
    with service() as client:
        client.create("m", classes=sorted(set(texts["label"])), tuning={"auto": False})
        print(f"\nPushing took {seconds_of(client.push_unlabelled, 'm', pile, wait=True):.0f} s.")
        calls = {
            "review": client.review,
            "groups": client.groups,
            "search": lambda m: client.unlabelled(m, about="a lost card"),
        }
        rows = {name: [f"{seconds_of(call, 'm'):.1f}" for _ in range(2)] for name, call in calls.items()}
    print_table(f"Seconds, with {n:,} waiting", ["at first", "again"], rows)


PARTS = {part.__name__: part for part in (texts, new_classes, images, speed)}


def main() -> None:
    given = parse_arguments(argparse.ArgumentParser(description=__doc__), PARTS, "text/ and images/")
    for part in given.parts or PARTS:
        PARTS[part](Run(given.data, given.out, range(given.seeds), range(1)))


if __name__ == "__main__":
    main()
