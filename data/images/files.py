"""Decoding image files as a viewer would show them."""

from __future__ import annotations

import functools
import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

from liveforest.errors import InvalidInput, TooLarge
from liveforest.files import file_errors
from liveforest.limits import MAX_PIXELS
from liveforest.optional import Image, ImageOps, ImageSequence, np, require
from liveforest.spec import Crop

from ..samples.inputs import Kept
from .windows import NO_WINDOWS, Windows, are_readings, band_of, depth_of, fitted_window, levels_of

# Pillow reads more, but some of those run other programs.
FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jfif"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "GIF": (".gif",),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
    "PPM": (".ppm", ".pgm", ".pbm"),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif"),
}
SUFFIXES = {suffix for suffixes in FORMATS.values() for suffix in suffixes}
SUBFILE_TYPE, REDUCED, MASK = 254, 1, 4  # a TIFF tag, and two of its bits
FULL_SIDE = 1024  # down to which a JPEG is scaled while it is decoded, unless less is asked for
MANY_PIXELS = 4_000_000
KEPT_SIDE = 256  # the shorter side of a stored original
NEARLY = 0.9  # of its size, to which an image is not worth scaling
KEPT_BYTES = 32 * 1024  # A file up to this size is stored as it came.
_decoding = threading.Semaphore(min(4, os.cpu_count() or 1))  # One image may take 800 MB on the way.


@functools.cache
def _set_up_pillow() -> None:
    require("pi_heif", "reading images")
    import pi_heif

    pi_heif.register_heif_opener()
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # Our own limit is lower.


def open_image(data: bytes) -> Image.Image:
    """Only its header is read."""
    _set_up_pillow()
    return Image.open(io.BytesIO(data), formats=tuple(FORMATS))


def check_image(data: bytes) -> None:
    decode_image(data, least_side=1, one_page=True)


def decode_image(
    data: bytes, least_side: int = FULL_SIDE, as_is: bool = False, one_page: bool = False, windows: Windows = NO_WINDOWS
) -> Image.Image:
    """An upright image, in RGB unless `as_is`. A JPEG may come scaled down, which is faster.

    New images must have `one_page`. Stored ones may not, and are read as their first.
    """
    _set_up_pillow()  # first, or a missing library would pass for a damaged file
    try:
        image = open_image(data)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if one_page and image.format == "TIFF" and _has_more_pages(image):
            raise InvalidInput("image is a TIFF of several pages. Save each page as a file of its own.")
        image.draft(None, (least_side, least_side))
        with _decoding if image.width * image.height > MANY_PIXELS else nullcontext():
            ImageOps.exif_transpose(image, in_place=True)
            return image if as_is else as_shown(image, windows)
    except InvalidInput:
        raise
    except Image.DecompressionBombError:
        raise TooLarge(f"image has more than {MAX_PIXELS:,} pixels. Scale it down.") from None
    except Image.UnidentifiedImageError:
        raise InvalidInput(f"image is not a file that can be read. Send {', '.join(FORMATS)}.") from None
    except Exception as error:  # Pillow's decoders raise nearly anything on a damaged file.
        raise InvalidInput(f"image is damaged ({error}). Send the whole file.") from None


def _has_more_pages(image: Any) -> bool:
    """Smaller copies of the first page, and its mask, do not count."""
    others: Iterator[Any] = islice(ImageSequence.Iterator(image), 1, 64)
    found = any(not page.tag_v2.get(SUBFILE_TYPE, 0) & (REDUCED | MASK) for page in others)
    image.seek(0)
    return found


def read_picture(path: Path) -> Image.Image:
    """At its full size, and in its own mode."""
    with file_errors(path):
        data = path.read_bytes()
    try:
        return decode_image(data, MAX_PIXELS, as_is=True, one_page=True)
    except InvalidInput as error:
        raise type(error)(f"{path}: {error}") from None


def decode_cropped(
    data: bytes, crop: Crop | None, windows: Windows = NO_WINDOWS, as_is: bool = False, least_side: int = FULL_SIDE
) -> Image.Image:
    if crop is None or isinstance(data, Kept):
        return decode_image(data, least_side, as_is, not isinstance(data, Kept), windows)
    left, top, right, bottom = crop
    image = decode_image(data, int(least_side / max(1e-3, min(right - left, bottom - top))), as_is, True, windows)
    width, height = image.size
    x, y = min(round(left * width), width - 1), min(round(top * height), height - 1)
    return image.crop((x, y, max(x + 1, round(right * width)), max(y + 1, round(bottom * height))))


def decode_deep(data: bytes, crop: Crop | None) -> Image.Image | None:
    """With its own values. None for an image of 8 bits, or one that cannot be opened."""
    try:
        has_depth = is_deep(open_image(data))
    except Exception:  # Decoding it says what is wrong.
        return None
    return decode_cropped(data, crop, as_is=True) if has_depth else None


def is_deep(image: Image.Image) -> bool:
    """Whether it has more than 8 bits."""
    return image.mode.startswith("I") or image.mode == "F"


def as_shown(image: Image.Image, windows: Windows = NO_WINDOWS) -> Image.Image:
    if is_deep(image):  # Pillow would clip these at 255.
        image = Image.fromarray(levels_of(image, windows))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image.load()
    return image if image.mode == "RGB" else image.convert("RGB")


def for_browsers(data: bytes, windows: Windows) -> tuple[bytes, str]:
    """A file that any browser shows, and its format. Until a model has a window, a deep image is its own measure."""
    if not is_deep(image := open_image(data)) and image.format in ("JPEG", "PNG"):
        return data, image.format
    if is_deep(image := decode_image(data, as_is=True)) and not windows and (band := band_of(image)):
        windows = {depth_of(image): fitted_window(None, [band], may_narrow=True)}
    return encode_image(as_shown(image, windows), "PNG"), "PNG"


def shrink(data: bytes, image: Image.Image, crop: Crop | None = None, side: int = KEPT_SIDE) -> bytes:
    """The file to keep for tuning, given the one that came and its decoded image. A deep one keeps its values."""
    if len(data) <= KEPT_BYTES * max(1, side / KEPT_SIDE) ** 2 and (crop is None or isinstance(data, Kept)):
        return data
    scale = min(side / min(image.size), 4 * side / max(image.size))
    scale = 1 if scale > NEARLY else scale
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    if not is_deep(image):
        return encode_image(
            image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2),
            "JPEG",
            quality=90 if side == KEPT_SIDE else 95,
        )
    values = _scaled_values(np.asarray(image), size)
    if values.itemsize == 2:
        return encode_image(Image.fromarray(values.astype(np.uint16)), "PNG")
    return encode_image(Image.fromarray(values), "TIFF", compression="tiff_adobe_deflate")


def _scaled_values(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Means, but where one would smear what is no reading over its neighbours."""
    readings = Image.fromarray(np.where(are_readings(values), values, np.nan).astype(np.float32))
    means = np.asarray(readings.resize(size, Image.Resampling.BILINEAR))
    nearest = np.asarray(Image.fromarray(values.astype(np.float32)).resize(size, Image.Resampling.NEAREST))
    scaled = np.where(np.isnan(means), nearest, means)
    return scaled if values.dtype.kind == "f" else scaled.round().astype(values.dtype)


def encode_image(image: Image.Image, format: str, **options: int | str) -> bytes:
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()
