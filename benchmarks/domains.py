"""Training on three PACS domains and testing on the fourth."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from liveforest.workers.tuning import training

from .lab import DOMAINS, Lab, pacs_lab, spread
from .report import Run, print_table

N_PER_DOMAIN = 200


def linear_probe(x: np.ndarray, labels: np.ndarray) -> LogisticRegression:
    return LogisticRegression(C=30, max_iter=500).fit(x, labels)


def _cross_entropy(lab: Lab, train: np.ndarray, test: np.ndarray, seed: int) -> float:
    """The same stage, batches, epochs and rate as a round, with a classifier that starts as a linear probe."""
    torch.manual_seed(seed)
    trunk, outputs, probe = lab.trunk, [], linear_probe(lab.frozen[train], lab.labels[train])
    weight, bias = (
        torch.tensor(each, dtype=torch.float32, device=trunk.device) for each in (probe.coef_, probe.intercept_)
    )
    (stage, rate), _ = trunk.unfreeze(whole=False, augment=False)

    def logits(rows: np.ndarray, training: bool) -> torch.Tensor:
        trunk.vectors(rows, training)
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
            torch.nn.functional.cross_entropy(logits(rows, True), targets).backward()
            optimiser.step()
            schedule.step()
        predicted = torch.cat([logits(rows, False).argmax(1) for rows in trunk.batches(test)])
    return float(np.mean(predicted.cpu().numpy() == lab.labels[test]))


def generalise(run: Run) -> None:
    lab = pacs_lab(run)
    scores = {
        name: np.zeros((len(DOMAINS), len(run.seeds)))
        for name in ("logistic regression", "cross-entropy", "liveforest")
    }
    for target, seed in np.ndindex(len(DOMAINS), len(run.seeds)):
        rng, test = np.random.default_rng(seed), np.concatenate(lab.rows[2 * target : 2 * target + 2])
        sources = [rows for domain, rows in enumerate(lab.rows[::2]) if domain != target]
        train = rng.permutation(np.concatenate([rng.choice(rows, N_PER_DOMAIN, replace=False) for rows in sources]))
        probe = linear_probe(lab.frozen[train], lab.labels[train])
        scores["logistic regression"][target, seed] = probe.score(lab.frozen[test], lab.labels[test])
        scores["cross-entropy"][target, seed] = _cross_entropy(lab, train, test, seed)
        scores["liveforest"][target, seed] = lab.score(lab.tuned(train, test, seed)[0], train, test, seed=seed)
        print(DOMAINS[target], seed, {name: round(each[target, seed], 3) for name, each in scores.items()}, flush=True)
    rows = {name: [*map(spread, each), spread(each.mean(axis=0))] for name, each in scores.items()}
    print_table("Tested on", [*DOMAINS, "mean"], rows)
