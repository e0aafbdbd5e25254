"""From the scores of an image's patches, which may lie turned, to a map and boxes."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from liveforest.limits import MAX_REGIONS
from liveforest.replies import Region

LEAST_SIDE = 32  # cells
N_BLENDED = 4


class Located(NamedTuple):
    places: np.ndarray  # as in `Patches`
    scores: np.ndarray  # where 1 is the threshold
    n_across: int  # patches
    nearest_good: str | None

    def _around_cells(self, side: int, n: int) -> tuple[np.ndarray, np.ndarray]:
        """For each cell its nearest patches: how many patches away they are, and their scores, or 0 for none."""
        centres = (np.arange(side) + 0.5) / side
        cells = np.stack(np.meshgrid(centres, centres), 2)
        apart, rows = KDTree(self.places).query(cells, range(1, n + 1), distance_upper_bound=1.5 / self.n_across)
        return apart * self.n_across, np.append(self.scores, 0)[rows]

    def map(self) -> list[list[float]]:
        """Two cells to a patch. What was not looked at has 0."""
        apart, scores = self._around_cells(max(LEAST_SIDE, 2 * self.n_across), N_BLENDED)
        weights = np.exp(-np.square(apart))
        blended = (weights * scores).sum(axis=2) / weights.sum(axis=2).clip(1e-9)
        return list(np.where(apart[..., 0] < 0.75, blended, 0).round(3).tolist())

    def regions(self) -> list[Region]:
        side = 2 * self.n_across
        apart, scores = (each[..., 0] for each in self._around_cells(side, 1))
        numbered, _ = ndimage.label((scores > 1) & (apart < 0.75), np.ones((3, 3)))
        found: list[Region] = [
            {
                "box": [round(edge / side, 4) for edge in (across.start, down.start, across.stop, down.stop)],
                "score": round(float(scores[down, across][numbered[down, across] == number].max()), 4),
            }
            for number, (down, across) in enumerate(ndimage.find_objects(numbered), 1)
        ]
        return sorted(found, key=lambda each: -each["score"])[:MAX_REGIONS]
