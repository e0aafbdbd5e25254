"""Choosing a test for each of many leaves at once, as `kernels.splits` does for one."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from liveforest.data.cells.values import TEXT_FLOOR

from ..kernels.splits import MIN_STRAYS, WEAK_GAIN
from .splits import Tests, draw_outside, spread_out, uniform

N_SCORED = 256  # of a leaf's members
N_TRIES = 4  # at a feature on which a pair differs
AT_ONCE = 2**24  # values, when all features of some pairs are compared


class Members(NamedTuple):
    """Of the leaves to be split, in order of leaf and then of class. A group is one class of one leaf."""

    slot: Tensor
    mass: Tensor  # its Poisson draw
    group: Tensor
    leaf_start: Tensor
    leaf_size: Tensor
    group_start: Tensor
    group_size: Tensor


class Chooser(NamedTuple):
    x: Tensor
    spread: Tensor  # each feature's variance
    rules: Any
    width: int
    rng: torch.Generator

    def choose(self, members: Members) -> tuple[Tests, Tensor]:
        """A test for each leaf, and whether it gains enough. A thorough search follows one that found little."""
        leaves, n_tests = torch.arange(len(members.leaf_size), device=self.x.device), int(self.rules["n_tests"])
        tests, gain, weak = self._search(members, leaves, n_tests, thorough=False)
        again = ((gain == -torch.inf) | (weak & bool(self.rules["adaptive"]))).nonzero()[:, 0]
        n_tests = max(2, min(4 * n_tests, self.x.shape[1]))
        for some in again.split(max(1, AT_ONCE // (n_tests * N_SCORED))) if len(again) else ():
            others, other_gain, _ = self._search(members, some, n_tests, thorough=True)
            better = other_gain > gain[some]
            for part, other in zip((*tests, gain), (*others, other_gain), strict=True):
                part[some[better]] = other[better]
        return tests, gain >= self.rules["min_gain"] - 1e-6

    def _search(self, members: Members, leaves: Tensor, n_tests: int, thorough: bool) -> tuple[Tests, Tensor, Tensor]:
        start, size = members.leaf_start[leaves, None], members.leaf_size[leaves, None]
        a = start + (uniform((len(leaves), n_tests), self.rng) * size).long()
        own = members.group[a]
        b = draw_outside(start.expand_as(a), size, members.group_start[own], members.group_size[own], self.rng)
        a, b = members.slot[a], members.slot[b]
        tests = self._draw(a, b, self._differing_feature(a, b, thorough))
        gains, strays, ideal = self._score(members, start[:, 0], size[:, 0], tests)
        # Among a few strays many tests are equally good, and taking the first keeps the trees different.
        gain, best = gains.masked_fill(tests.send_right(self.x, a) == tests.send_right(self.x, b), -torch.inf).max(
            dim=1
        )
        chosen = tests.take((torch.arange(len(best), device=best.device), best))
        return chosen, gain, (strays >= MIN_STRAYS) & (gain < WEAK_GAIN * ideal)

    def _differing_feature(self, a: Tensor, b: Tensor, thorough: bool) -> Tensor:
        def differ(u: Tensor, v: Tensor) -> Tensor:
            return (u != v) & ~(u.isnan() & v.isnan())

        tries = (uniform((*a.shape, N_TRIES), self.rng) * self.x.shape[1]).long()
        found, first = differ(self.x[a[..., None], tries], self.x[b[..., None], tries]).byte().max(dim=-1)
        feature = tries.gather(-1, first[..., None])[..., 0]
        if thorough:  # so that sparse rows are parted too
            for some in (found == 0).nonzero().split(max(1, AT_ONCE // self.x.shape[1])):
                at = some.unbind(1)
                different = differ(self.x[a[at]], self.x[b[at]])
                feature[at] = (different * (1 + uniform(different.shape, self.rng))).argmax(dim=1)
        return feature

    def _draw(self, a: Tensor, b: Tensor, first: Tensor) -> Tests:
        """Tests that part each pair: on one feature, or some across the line between the two."""
        feature = (uniform((*a.shape, self.width), self.rng) * self.x.shape[1]).long()
        feature[..., 0] = first
        u, v = self.x[a[..., None], feature].double(), self.x[b[..., None], feature].double()
        numbers, gap = (u < TEXT_FLOOR) & (v < TEXT_FLOOR), u - v
        oblique = (uniform(a.shape, self.rng) < self.rules["hyperplane_share"]) & numbers[..., 0] & (gap[..., 0] != 0)
        used = oblique[..., None] & numbers & (gap != 0)
        weight = torch.where(used, gap / (self.spread[feature] + gap * gap / 16), 0).clamp(-3e38, 3e38)
        weight[..., 0] += ~oblique * torch.where(numbers[..., 0] & (gap[..., 0] < 0), -1, 1)
        tests = Tests(torch.where(used, feature, first[..., None]), weight.float(), gap[..., 0])
        high, low, share = tests.project(self.x, a), tests.project(self.x, b), uniform(a.shape, self.rng)
        between = low + (high - low) * torch.where(oblique, 0.3 + 0.4 * share, share)
        between = torch.where(between < high, between, low).clamp(max=TEXT_FLOOR / 2)
        text = torch.fmax(u[..., 0], v[..., 0])
        otherwise = torch.where(text >= TEXT_FLOOR, text, -torch.inf)  # a category, or whether the value is missing
        return tests._replace(threshold=torch.where(numbers[..., 0], between, otherwise))

    def _score(self, members: Members, start: Tensor, size: Tensor, tests: Tests) -> tuple[Tensor, Tensor, Tensor]:
        """Each test's gain; each leaf's strays from its largest class; and about what parting one class would gain."""
        n_scored = size.clamp(max=N_SCORED)
        leaf, rank = spread_out(n_scored)
        picked = start[leaf] + rank * size[leaf] // n_scored[leaf]
        _, group, counts = torch.unique_consecutive(members.group[picked], return_inverse=True, return_counts=True)
        mass, leaf_of_group = members.mass[picked, None], leaf[counts.cumsum(0) - 1]
        goes_right = tests.take(leaf).send_right(self.x, members.slot[picked, None])

        def summed(values: Tensor, index: Tensor, n: int) -> Tensor:
            return values.new_zeros(n, values.shape[1]).index_add_(0, index, values)

        def purity(by_group: Tensor) -> Tensor:
            side = summed(by_group, leaf_of_group, len(size))
            if self.rules["entropy"]:
                terms = summed(torch.xlogy(by_group, by_group), leaf_of_group, len(size))
                return (terms - torch.xlogy(side, side)) * 1.4426950408889634  # in bits
            return summed(by_group**2, leaf_of_group, len(size)) / side.clamp(min=1)

        total, right = (summed(values, group, len(counts)).double() for values in (mass, mass * goes_right))
        whole, before = summed(total, leaf_of_group, len(size)), purity(total)
        gains = (purity(right) + purity(total - right) - before) / whole

        def largest(values: Tensor) -> Tensor:
            return whole.new_zeros(len(size)).scatter_reduce_(0, leaf_of_group, values, "amax")

        first, whole = largest(total[:, 0]), whole[:, 0]
        second = largest(total[:, 0] * (total[:, 0] < first[leaf_of_group]))
        second, minority = torch.where(second > 0, second, first), whole - first
        impurity = (0 if self.rules["entropy"] else 1) - before[:, 0] / whole
        return gains, size * minority / whole, impurity * second / minority.clamp(min=1)
