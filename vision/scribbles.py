"""Finding the strokes in a picture that someone has drawn: on a transparent layer, on a plain one, or on the photo."""

import numpy as np
from PIL import Image, ImageColor

from liveforest.data.images.files import is_deep
from liveforest.errors import InvalidInput

from .pictures import in_rgb
from .segmenter import BACKGROUND, OBJECT

SAME, DIFFERENT = 40, 90  # distances between colours; JPEG and soft brushes blur them
GREENER = 100  # in the green channel, which green, yellow and white have and red, blue and black lack
NUMBERED = {"#800000", "#008000"}  # how labelling tools show classes 1 and 2, whatever those stand for
LEAST_SHARE = 0.005  # of the marked pixels, that a colour of strokes must have


def _apart(colours: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.linalg.norm(colours - other, axis=-1)


def _commonest(colours: np.ndarray) -> np.ndarray:
    code = np.bincount((colours.astype(int) >> 3) @ [1024, 32, 1]).argmax()
    return np.median(colours[(colours.astype(int) >> 3) @ [1024, 32, 1] == code], axis=0)


def _named(colour: np.ndarray) -> str:
    return "#" + bytes(colour.astype(int).tolist()).hex()


def _inks(colours: np.ndarray, under: np.ndarray | None) -> list[np.ndarray]:
    """The commonest colours of the marked pixels, apart from where a brush's edge mixes one with what is under it."""
    inks, left = list[np.ndarray](), np.ones(len(colours), bool)
    while left.sum() > LEAST_SHARE * len(colours) and len(inks) < 3:
        inks.append(ink := _commonest(colours[left]))
        left &= _apart(colours, ink) > DIFFERENT
        if under is not None and len(np.unique(colours[left], axis=0)) > 1:
            share = ((colours - under) * (ink - under)).sum(axis=1) / (_apart(ink, under) ** 2 + 1)
            left &= _apart(colours, under + share.clip(0, 1)[:, None] * (ink - under)) > SAME
    return inks


def _is_trimap(pixels: np.ndarray) -> bool:
    """Black, white, and one grey for what is undecided."""
    levels = np.flatnonzero(np.bincount(pixels.ravel()))
    return len(levels) == 3 and (levels[0], levels[2]) == (0, 255) and not np.ptp(pixels, axis=2).any()


def read_strokes(drawn: Image.Image, photo: Image.Image, object_colour: str | None) -> np.ndarray:
    """As `Segmenter.update` takes them."""
    if drawn.size != photo.size:
        raise InvalidInput(
            "the scribbles are {} by {}, but the image is {} by {}. Draw at its size.".format(*drawn.size, *photo.size)
        )
    if is_deep(drawn):
        drawn = drawn.convert("L") if np.asarray(drawn).max() <= BACKGROUND else in_rgb(drawn)
    rgba = np.array(drawn.convert("RGBA"))
    pixels, opaque = rgba[..., :3].astype(np.float32), rgba[..., 3] > 63
    if pixels.max() <= BACKGROUND and opaque.all():
        return pixels[..., 0].astype(np.uint8)
    if opaque.all() and _is_trimap(rgba[..., :3]):
        return OBJECT * (pixels[..., 0] == 255) + BACKGROUND * (pixels[..., 0] == 0)
    marked, under = opaque, None
    if opaque.mean() > 0.9:
        papers = np.broadcast_to(_commonest(pixels.reshape(-1, 3)), pixels.shape), np.array(in_rgb(photo), np.float32)
        paper = min(papers, key=lambda paper: (_apart(pixels, paper) > SAME).sum())
        marked = opaque & (_apart(pixels, paper) > SAME)
        under = paper[marked]
    inks = _inks(pixels[marked], under)
    if len(inks) < 2:
        found = f"only one colour, {_named(inks[0])}" if inks else "no strokes"
        raise InvalidInput(f"the scribbles have {found}. Draw on the object in green, and on the background in red.")
    if len(inks) > 2 and (_apart(pixels[marked], inks[2]) < SAME).mean() > 10 * LEAST_SHARE:
        raise InvalidInput(f"the scribbles have three colours or more: {', '.join(map(_named, inks))}. Use two.")
    ours, other = _in_turn(inks[:2], object_colour)
    return marked * (OBJECT * (_apart(pixels, ours) < SAME) + BACKGROUND * (_apart(pixels, other) < SAME))


def _in_turn(inks: list[np.ndarray], object_colour: str | None) -> list[np.ndarray]:
    """The object's first."""
    names = " and ".join(map(_named, inks))
    if object_colour is None:
        if abs(inks[0][1] - inks[1][1]) < GREENER or set(map(_named, inks)) == NUMBERED:
            raise InvalidInput(f"the scribbles' colours are {names}. Say which marks the object with --object COLOUR.")
        return sorted(inks, key=lambda ink: -ink[1])
    try:
        wanted = np.array(ImageColor.getrgb(object_colour)[:3])
    except ValueError:
        raise InvalidInput(f"--object is {object_colour!r}. Give a colour's name, or one of {names}.") from None
    if abs(_apart(inks[0], wanted) - _apart(inks[1], wanted)) < SAME:
        raise InvalidInput(f"--object is {object_colour!r}, but the scribbles' colours are {names}. Give one of those.")
    return sorted(inks, key=lambda ink: float(_apart(ink, wanted)))
