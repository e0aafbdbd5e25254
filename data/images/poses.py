"""How a long part lies on a plain background, and turning it so that all lie alike."""

import cmath
from collections.abc import Sequence
from typing import NamedTuple

from liveforest.optional import Image, np

SIDE = 128  # pixels, at which it is measured
LEAST_CONTRAST = 0.25  # of the part's strongest, from which a pixel belongs to it
LEAST_LENGTH = 0.5  # where a disc has 0 and a line 1
MOST_CLUTTER = 0.15  # along the image's border, beside the part's contrast
STRAY, MARGIN = 0.002, 1.1  # of its pixels, at each end; and the room that it gets, in its lengths
HALO = 0.1  # of the image's longer side: the background that is looked at around an edge
LEAST_THING = 0.05  # of the largest thing's edges
LEAST_POSES, MOST_AGREEMENT = 3, 0.9


class Pose(NamedTuple):
    centre: complex  # across and down, in shares of the image's longer side
    direction: complex  # of length 1, towards its thinner end
    length: float  # in the same shares
    is_clear: bool  # whether there is one long part on a plain background


def _small(image: Image.Image) -> np.ndarray:
    width, height = (max(2, round(SIDE * side / max(image.size))) for side in image.size)
    return np.asarray(image.convert("L").resize((width, height), Image.Resampling.BILINEAR), float)


def pose_of(image: Image.Image) -> Pose:
    grey = _small(image)
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    contrast = np.abs(grey - np.median(border))
    down, across = np.nonzero(contrast > LEAST_CONTRAST * (strongest := np.quantile(contrast, 0.99)))
    if len(down) < 2:
        return Pose(complex(*grey.shape[::-1]) / 2 / SIDE, 1, 0, False)
    points = across + 0.5 + 1j * (down + 0.5)
    offsets = points - points.mean()
    axis = (offsets**2).sum() / (abs(offsets) ** 2).sum()
    direction = cmath.exp(0.5j * cmath.phase(axis))
    direction *= 1 if ((offsets / direction).real ** 3).sum() >= 0 else -1
    is_clear = abs(axis) > LEAST_LENGTH and border.std() < MOST_CLUTTER * strongest
    back, front = np.quantile((offsets / direction).real, [STRAY, 1 - STRAY])
    return Pose(
        complex(points.mean() + direction * (back + front) / 2) / SIDE, direction, (front - back) / SIDE, bool(is_clear)
    )


def come_turned(poses: Sequence[Pose]) -> bool:
    """Only by their axes, since a part that is alike at both ends has no direction."""
    axes = [pose.direction**2 for pose in poses if pose.is_clear]
    return len(axes) >= max(LEAST_POSES, 0.8 * len(poses)) and abs(sum(axes)) < MOST_AGREEMENT * len(axes)


def are_near_things(image: Image.Image, places: np.ndarray) -> np.ndarray:
    """Whether each is on or beside something with sharp edges. A shadow has none, and a speck of dust too few."""
    from scipy.ndimage import binary_dilation, binary_fill_holes, distance_transform_edt, label

    edges = np.hypot(*np.gradient(_small(image)))
    is_edge = edges >= LEAST_CONTRAST * np.quantile(edges, 0.99)
    things = label(binary_dilation(is_edge, iterations=2))[0] * is_edge
    sizes = np.bincount(things.ravel())
    is_far = distance_transform_edt(~is_edge | (sizes[things] < LEAST_THING * sizes[1:].max())) >= HALO * SIDE
    down, across = (places[:, ::-1] * edges.shape).astype(int).clip(0, np.subtract(edges.shape, 1)).T
    return np.asarray(binary_fill_holes(~is_far)[down, across])


def turned(image: Image.Image, side: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A square of pixels with the part lying across its middle, and where some points of that are in the image.

    Points are rows of two shares: across and down.
    """
    from scipy.ndimage import affine_transform

    centre, direction, length, _ = pose_of(image)
    zoom = max(1, MARGIN * length)  # A part may fit only along the diagonal.
    centre, longest = centre / zoom, zoom * max(image.size)
    width, height = (max(1, round(side * each / longest)) for each in image.size)
    pixels, corner = (
        np.asarray(image.resize((width, height), Image.Resampling.BICUBIC)),
        centre - (0.5 + 0.5j) * direction,
    )
    matrix = [[direction.real, direction.imag], [-direction.imag, direction.real]]
    first = side * corner + (0.5 + 0.5j) * (direction - 1)  # A pixel's place is that of its centre.
    channels = [
        affine_transform(each, matrix, (first.imag, first.real), (side, side), order=1, mode="nearest")
        for each in pixels.transpose(2, 0, 1)
    ]
    places = corner + (points @ [1, 1j]) * direction
    return np.stack(channels, 2), np.column_stack([places.real, places.imag]) * longest / image.size
