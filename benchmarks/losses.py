"""Triplets beside ordinary fine-tuning, on the last stage, wherever there is something left to learn."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from liveforest.workers.tuning import training
from liveforest.workers.tuning.budget import Budget

from .lab import NO_LIMIT_S, Lab, lab_of, pacs_lab, spread
from .report import Run, print_table

N_FEW, N_PER_DOMAIN, N_TESTED = 200, 100, 500


def linear_probe(x: np.ndarray, labels: np.ndarray) -> LogisticRegression:
    return LogisticRegression(C=30, max_iter=500).fit(x, labels)


def _cross_entropy(lab: Lab, train: np.ndarray, test: np.ndarray, seed: int) -> np.ndarray:
    """The same stage, batches, epochs and rate as a round, with a classifier that starts as a linear probe.

    Returns the tuned stages' vectors, so that the same model is grown on them and only the loss differs.
    """
    torch.manual_seed(seed)
    trunk, outputs, probe = lab.trunk, [], linear_probe(lab.frozen[train], lab.labels[train])
    weight, bias = (
        torch.tensor(each, dtype=torch.float32, device=trunk.device) for each in (probe.coef_, probe.intercept_)
    )
    (stage, rate), _ = trunk.unfreeze(whole=False, augment=False)

    def logits(rows: np.ndarray) -> torch.Tensor:
        trunk.vectors(rows, training=True)
        return torch.nn.functional.normalize(outputs.pop().float().mean((2, 3))) @ weight.T + bias

    rng = np.random.default_rng(seed)
    n_batches = len(train) // training.TRUNK_BATCH
    batches = [rows for _ in range(training.CPU_EPOCHS) for rows in np.array_split(rng.permutation(train), n_batches)]
    optimiser = torch.optim.AdamW([{"params": stage}, {"params": [weight.requires_grad_(), bias.requires_grad_()]}])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [rate, 1e-2], len(batches), pct_start=0.1)
    with trunk.embedder.last_stage[-1].register_forward_hook(lambda _, given, output: outputs.append(output)):
        for rows in batches:
            optimiser.zero_grad()
            targets = torch.from_numpy(lab.labels[rows]).to(trunk.device)
            torch.nn.functional.cross_entropy(logits(rows), targets).backward()
            optimiser.step()
            schedule.step()
    vectors = trunk.frozen.copy()
    training.embed_again(trunk, np.union1d(train, test), vectors, Budget(NO_LIMIT_S, 1, 1))
    return vectors


def _scores(lab: Lab, seed: int) -> dict[str, float]:
    (train, test), y = lab.rows, lab.labels
    train = np.random.default_rng(seed).permutation(train)
    features = {
        "no round": lab.first,
        "cross-entropy": _cross_entropy(lab, train, test, seed),
        **{kind: lab.tuned(train, test, seed, negatives=kind)[0] for kind in ("uniform", "strengthened")},
    }
    probe = linear_probe(lab.frozen[train], y[train]).score(lab.frozen[test], y[test])
    return {"logistic regression": probe} | {name: lab.score(x, train, test, seed=seed) for name, x in features.items()}


def compare_losses(run: Run) -> None:
    sketches, scenes, pacs = lab_of(run, "pacs-sketch"), lab_of(run, "scene15"), pacs_lab(run)
    others = np.concatenate([rows[:N_PER_DOMAIN] for rows in pacs.rows[:6:2]])
    cases = {
        f"{N_FEW} sketches": sketches.only(sketches.rows[0][:N_FEW], sketches.rows[1][:N_TESTED]),
        f"{N_FEW} scenes of 15 classes": scenes.only(scenes.rows[0][:N_FEW], scenes.rows[1][:N_TESTED]),
        "sketches, from 300 of the other domains": pacs.only(others, pacs.rows[7]),
    }
    runs = [[_scores(lab, seed) for seed in run.seeds] for lab in cases.values()]
    rows = {name: [spread([one[name] for one in each]) for each in runs] for name in runs[0][0]}
    print_table("Test accuracy, %", cases, rows)
