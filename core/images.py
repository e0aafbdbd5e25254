"""Decoding image files as a viewer would show them."""

import io
import os
import threading
import warnings

import numpy as np
from PIL import Image, ImageOps

from .errors import InvalidInput, TooLarge
from .limits import MAX_PIXELS

# Pillow reads more, but some of those run other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM")
SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".gif",
    ".bmp",
    ".tif",
    ".tiff",
    ".ppm",
    ".pgm",
    ".pbm",
}
KEPT_SIDE = 256  # the shorter side of a stored original
KEPT_BYTES = 32 * 1024  # A file up to this size is stored as it came.
_decoding = threading.Semaphore(min(4, os.cpu_count() or 1))  # One image may take 800 MB on the way.

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # Our own limit is lower.


def check_image(data: bytes) -> None:
    decode_image(data, least_side=1)


def decode_image(data: bytes, least_side: int = 1024) -> Image.Image:
    """An upright RGB image. A JPEG may come scaled down, which is faster."""
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.draft(None, (least_side, least_side))
        with _decoding:
            ImageOps.exif_transpose(image, in_place=True)
            return _as_shown(image)
    except Image.DecompressionBombError:
        raise TooLarge(f"image has more than {MAX_PIXELS:,} pixels. Scale it down.") from None
    except Image.UnidentifiedImageError:
        raise InvalidInput(f"image is not a file that can be read. Send {', '.join(FORMATS)}.") from None
    except Exception as error:  # Pillow's decoders raise nearly anything on a damaged file.
        raise InvalidInput(f"image is damaged ({error}). Send the whole file.") from None


def _as_shown(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255.
        levels = np.nan_to_num(np.asarray(image, np.float32)) * (255 if image.mode == "F" else 255 / 65535)
        image = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def shrink(data: bytes, image: Image.Image) -> bytes:
    """The file to keep for tuning, given the one that came and its decoded image."""
    if len(data) <= KEPT_BYTES:
        return data
    scale = min(1, KEPT_SIDE / min(image.size), 4 * KEPT_SIDE / max(image.size))
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    file = io.BytesIO()
    image.resize(size, Image.Resampling.BICUBIC).save(file, "JPEG", quality=90)
    return file.getvalue()
