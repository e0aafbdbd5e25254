"""The patches that a learner keeps of its remembered images, and the bank of good ones that it chooses from them."""

from collections.abc import Collection

import numpy as np

from liveforest.limits import PATCH_WIDTH
from liveforest.records import Patches

from ..components import Array, Component, DeclaredArrays
from .distances import AT_ONCE, FARTHEST, gaps_of, to_nearest

MOST_BANKED, MOST_POOLED = 8192, 65_536
MEMORY_SHARE = 0.3  # of a forest's limit
N_WITNESSES, N_WITNESSED = 16, 256  # of a good image's oddest patches, and the latest good images that keep theirs

FACTS = np.dtype(
    [
        ("serial", "<i8"),  # It rises with each patch.
        ("owner", "<i8"),  # its sample's number
        ("cover", "<i8"),  # the owner of the nearest good patch when it came
        ("gap", "<f4"),  # what it added to the good patches then
        ("apart", "<f4", 2),  # of a witness: the distance to other images' good patches. Else NaN.
        ("badness", "<f4"),  # above 0 if it shows a defect
        ("place", "<f4", 2),
        ("is_good", "?"),
    ]
)


class Bank(Component):
    """The good patches that add most, which a new one is compared with. One that stays keeps its row."""

    points: np.ndarray
    owners: np.ndarray
    size: int

    def __init__(self) -> None:
        self.points, self.size = np.zeros((0, 2 * PATCH_WIDTH), np.int8), 0
        self.owners, self.serials = np.zeros((2, 0), np.int64)

    def arrays(self) -> DeclaredArrays:
        read = {name: Array(None, getattr(self, name), 0, MOST_BANKED) for name in ("points", "owners")}
        return read | {"size": Array(None, np.array([self.size])), "serials": Array(self.serials)}

    def distances(self, points: np.ndarray, wanted: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """As `to_nearest`, with the owner of the nearest by the later half, or -1."""
        distances, which = to_nearest(points, self.points[: self.size][wanted])
        owners = self.owners[: self.size][wanted]
        return distances, owners[which[1]] if len(owners) else np.full(len(points), -1)


class Pool(Component):
    """Past its room, those go that add least. So the bank can be mended when an image is deleted or relabelled."""

    bank: Bank

    def __init__(self, memory_mb: float) -> None:
        self.room = min(MOST_POOLED, int(MEMORY_SHARE * memory_mb * 1e6 / (2 * PATCH_WIDTH + FACTS.itemsize)))
        self.points, self.facts, self.bank = np.zeros((0, 2 * PATCH_WIDTH), np.int8), np.zeros(0, FACTS), Bank()

    def arrays(self) -> DeclaredArrays:
        bank = {f"bank.{name}": each for name, each in self.bank.arrays().items()}
        return {"points": Array(self.points), "facts": Array(self.facts), **bank}

    @property
    def nbytes(self) -> int:
        return self.points.nbytes + self.facts.nbytes + self.bank.points.nbytes

    def make_room(self, n_pooled: int, n_banked: int) -> None:
        if n_pooled > 2 * MOST_POOLED or n_banked > MOST_BANKED:
            raise ValueError("it has too many patches")
        self.points, self.facts = np.zeros((n_pooled, 2 * PATCH_WIDTH), np.int8), np.zeros(n_pooled, FACTS)
        self.bank.serials = np.zeros(n_banked, np.int64)

    def check(self, remembered: np.ndarray) -> None:
        """Once it is filled."""
        facts = self.facts
        is_finite = all(np.isfinite(facts[name]).all() for name in ("gap", "badness", "place"))
        is_sorted = (np.diff(facts["serial"]) > 0).all() and np.isin(self.bank.serials, facts["serial"]).all()
        if not (is_finite and is_sorted and np.isin(facts["owner"], remembered).all()):
            raise ValueError("its patches are out of range")
        self._fill_bank(self.bank.serials)

    def of(self, owner: int) -> Patches:
        rows = self.facts["owner"] == owner
        return Patches(self.points[rows], self.facts["place"][rows])

    @property
    def witnesses(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.facts["apart"][:, 0]))

    def add(
        self, owner: int, patches: Patches, distances: np.ndarray, covers: np.ndarray, badness: np.ndarray | None
    ) -> None:
        """With what the bank has said of them. `badness` is None for a good image."""
        facts, points = np.zeros(len(patches.points), FACTS), patches.points
        facts["serial"] = np.arange(len(facts)) + 1 + self.facts["serial"].max(initial=0)
        facts["owner"], facts["cover"], facts["place"], facts["apart"] = owner, covers, patches.places, np.nan
        if badness is None:
            facts["is_good"], facts["gap"] = True, _gaps(points, distances)
            oddness = distances.sum(axis=0) if self.bank.size else facts["gap"]
            oddest, earlier = np.argsort(-oddness, kind="stable")[:N_WITNESSES], self.witnesses
            facts["apart"][oddest] = distances.T[oddest]
            self.facts["apart"][earlier] = np.minimum(
                self.facts["apart"][earlier], to_nearest(self.points[earlier], points)[0].T
            )
            self.facts["apart"][earlier[: -N_WITNESSES * (N_WITNESSED - 1)]] = np.nan
        else:
            facts["gap"], facts["badness"] = distances.mean(axis=0), badness
        self.points, self.facts = np.concatenate([self.points, points]), np.concatenate([self.facts, facts])
        if len(self.facts) > self.room:
            self._thin()
        self._choose_bank()

    def keep_only(self, owners: Collection[int] | np.ndarray) -> None:
        """What the others had covered is measured again without them."""
        stays = np.isin(self.facts["owner"], list(owners))
        if stays.all():
            return
        gone = np.unique(self.facts["owner"][~stays & self.facts["is_good"]])
        self.points, self.facts = self.points[stays], self.facts[stays]
        self._choose_bank()
        facts, bank = self.facts, self.bank
        is_uncovered = np.isin(facts["cover"], gone) & facts["is_good"]
        for owner in np.unique(facts["owner"][is_uncovered]).tolist():
            rows = np.flatnonzero(is_uncovered & (facts["owner"] == owner))
            distances, facts["cover"][rows] = bank.distances(self.points[rows], bank.owners < owner)
            facts["gap"][rows] = _gaps(self.points[rows], distances)
            self._choose_bank()
        witnesses = self.witnesses
        for owner in np.unique(facts["owner"][witnesses]).tolist() if len(gone) else ():
            rows = witnesses[facts["owner"][witnesses] == owner]
            facts["apart"][rows] = bank.distances(self.points[rows], bank.owners != owner)[0].T

    def _thin(self) -> None:
        """A defect's other patches go first, beyond those that would matter if it turned out to be good."""
        facts = self.facts
        worth = np.where(facts["is_good"], facts["gap"], facts["gap"] / 2)
        worth[(facts["badness"] > 0) | ~np.isnan(facts["apart"][:, 0])] = 2 * FARTHEST
        rows = np.sort(np.argsort(-worth, kind="stable")[: self.room * 7 // 8])
        self.points, self.facts = self.points[rows], facts[rows]

    def _choose_bank(self) -> None:
        good = self.facts[self.facts["is_good"]]
        wanted = good["serial"][np.argsort(-good["gap"], kind="stable")[: min(MOST_BANKED, self.room // 2)]]
        old = self.bank.serials[: len(wanted)]
        serials = np.concatenate([np.where(np.isin(old, wanted), old, 0), np.zeros(len(wanted) - len(old), np.int64)])
        serials[serials == 0] = np.setdiff1d(wanted, serials)
        self._fill_bank(serials)

    def _fill_bank(self, serials: np.ndarray) -> None:
        bank, rows = self.bank, self.facts["serial"].searchsorted(serials)
        bank.serials, bank.points, bank.owners, bank.size = (
            serials,
            self.points[rows],
            self.facts["owner"][rows],
            len(rows),
        )


def _gaps(points: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """A large image is taken piece by piece."""
    pieces = [slice(start, start + AT_ONCE) for start in range(0, len(points), AT_ONCE)]
    return np.concatenate([np.zeros(0, np.float32), *(gaps_of(points[each], distances[:, each]) for each in pieces)])
