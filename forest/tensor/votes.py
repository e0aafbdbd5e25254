"""The leaves' class weights, and the probabilities that `kernels.votes` would make of them."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ..kernels import votes as compiled
from ..kernels.layout import FRESH, LATEST, N_VOICES, NONE, STEADY, VOTE, Trees
from ..kernels.stakes import LIGHT, MAX_STAKE
from ..kernels.votes import CAME, CORRECTION, SEEN, VOTED, Scores
from .splits import spread_out


class Leaves(NamedTuple):
    """Leaf l of tree t is number t * room + l. Its tallies lie together, in the order of the leaves."""

    count: Tensor  # type: ignore[assignment]  # float64[leaves]
    newest: Tensor  # int64[leaves]
    n_tallies: Tensor  # int64[leaves]
    label: Tensor  # int64[tallies]
    weight: Tensor  # float64[tallies]

    @classmethod
    def of(cls, trees: Trees, room: int, device: torch.device) -> Self:
        leaves, tallies = trees.leaves[:, :room].ravel(), trees.tallies
        owner = np.flatnonzero(
            (leaves["label"] != NONE) & (np.arange(room) <= trees.state["splits_end"][:, None]).ravel()
        )
        entries, parts = leaves[owner], list[tuple[np.ndarray, ...]]()
        while len(owner) or not parts:
            parts.append((owner, entries["label"], entries["weight"]))
            more = entries["next"] != NONE
            owner, entries = owner[more], tallies[owner[more] // room, entries["next"][more]]
        owner, label, weight = map(np.concatenate, zip(*parts, strict=True))
        order = owner.argsort(kind="stable")
        count, newest = leaves["count"].astype(float), leaves["newest"].astype(np.int64)
        n_tallies = np.bincount(owner, minlength=len(leaves))
        arrays = count, newest, n_tallies, label[order].astype(np.int64), weight[order].astype(float)
        return cls(*(torch.from_numpy(array).to(device) for array in arrays))

    @classmethod
    def counted(cls, leaf: Tensor, draws: Tensor, labels: Tensor, weights: Tensor, room: int, n_classes: int) -> Self:
        """From the leaf and the Poisson draw of each [tree, slot]."""
        trees, slots = draws.nonzero(as_tuple=True)
        owner, mass, n = trees * room + leaf[trees, slots], draws[trees, slots].double(), len(leaf) * room
        keys, tally = torch.unique(owner * n_classes + labels[slots], return_inverse=True)
        return cls(
            mass.new_zeros(n).index_add_(0, owner, mass),
            slots.new_full((n,), NONE).scatter_reduce_(0, owner, slots, "amax"),
            torch.bincount(keys // n_classes, minlength=n),
            keys % n_classes,
            mass.new_zeros(len(keys)).index_add_(0, tally, mass * weights[slots]),
        )

    def votes(
        self, reached: Tensor, voices: Tensor, labels: Tensor, weights: Tensor, usual: float, latest: Tensor
    ) -> Tensor:
        """float64[rows, classes, N_VOICES] for each [tree, row]'s leaf. `labels` and the rest are the memory's."""
        (n_trees, n_rows), n_classes = reached.shape, len(latest)
        leaf = reached.flatten()
        row, voice = torch.arange(n_rows, device=leaf.device).repeat(n_trees), voices.repeat_interleave(n_rows)
        visit, rank = spread_out(self.n_tallies[leaf])
        tally = (self.n_tallies.cumsum(0) - self.n_tallies)[leaf[visit]] + rank
        weight = self.weight.new_zeros(len(leaf)).index_add_(0, visit, self.weight[tally])
        count = torch.maximum(self.count[leaf], weight / (MAX_STAKE * usual))
        share = self.weight[tally] * (VOTE / count[visit])
        votes = share.new_zeros(n_rows * n_classes * N_VOICES)

        def cast(rows: Tensor, classes: Tensor, voice: Tensor | int, amounts: Tensor) -> None:
            votes.index_add_(0, (rows * n_classes + classes) * N_VOICES + voice, amounts.floor())

        cast(row[visit], self.label[tally], voice[visit], share)
        steady = ((voice == STEADY) & (self.newest[leaf] != NONE)).nonzero()[:, 0]
        steady = steady[(self.n_tallies[leaf[steady]] == 1) | (weights[self.newest[leaf[steady]]] >= LIGHT * usual)]
        total, newest = share.new_zeros(len(leaf)).index_add_(0, visit, share)[steady], self.newest[leaf[steady]]
        label, age = labels[newest], len(labels) - newest
        cast(row[steady], label, FRESH, total * compiled.FRESH_SPAN / (compiled.FRESH_SPAN + latest[label] - newest))
        cast(row[steady], label, LATEST, total * (age <= 8) / age**2)
        return votes.view(n_rows, n_classes, N_VOICES)


def _normalised(p: Tensor, fallback: Tensor) -> Tensor:
    p = torch.where(p.sum(dim=1, keepdim=True) == 0, fallback, p)
    return p / p.sum(dim=1, keepdim=True).clamp(min=1e-300)


def trees_answers(votes: Tensor, scores: Scores) -> Tensor:
    """Before class weights."""
    trust = np.empty(len(scores.loss))
    correct = compiled.stance(scores.loss, scores.classes, scores.run, trust)
    classes, blends = votes.new_tensor(scores.classes), votes.new_tensor(compiled.BLENDS)
    prior = classes[CAME].sum() * compiled.CLASS_PRIOR / compiled.CLASS_SPAN + 1e-30
    correction = ((classes[CAME] + prior) / (classes[VOTED] + prior)) ** int(correct)
    plain = _normalised(votes @ blends[0, :CORRECTION], classes[SEEN])
    total = plain * trust[0]
    for mix, weight in zip(blends[1:], trust[1:].tolist(), strict=False):
        total += weight * _normalised(votes @ mix[:CORRECTION] * correction ** mix[CORRECTION], plain)
    answers, (running, length, flags) = _normalised(total, plain), scores.run.tolist()
    if flags & (compiled.GUARDED | compiled.WAVE) == compiled.GUARDED and length >= compiled.LONG_RUN:
        is_clear = plain.amax(dim=1, keepdim=True) > compiled.CLEAR * plain[:, running, None]
        return torch.where(is_clear | (length >= 2 * compiled.LONG_RUN), plain, answers)
    return answers


def weighted(answers: Tensor, class_weights: np.ndarray) -> Tensor:
    ties = 1 - np.arange(len(class_weights)) * 2.0**-48
    return _normalised(answers * torch.from_numpy(class_weights * ties).to(answers), answers)
