"""Decoding images."""

import base64
import struct
import zlib

import numpy as np
import pytest
from parts import drawing, file_bytes
from PIL import Image

from liveforest.data.images.files import KEPT_SIDE, check_image, decode_cropped, decode_image, shrink
from liveforest.errors import InvalidInput, TooLarge

RED_HEIC = base64.b64decode(  # Its library here has no encoder.
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAX1tZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAACJpbG9jAAAA"
    "AERAAAEAAQAAAAABoQABAAAAAAAAAB0AAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABodmMxAAAAAA5waXRtAAAAAAABAAAA/WlwcnAAAADd"
    "aXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAA"
    "AwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwIkAAAATY29scm5jbHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xh"
    "cAAAAEAAAAABAAAAIAAAAAEAAAAAAAAAAv///+AAAAACAAAAEHBpeGkAAAAAAwgICAAAABhpcG1hAAAAAAAAAAEAAQWBAgMFhAAAACVtZGF0AAAA"
    "GSgBrxOA9SeBP//gpUf/utZ4fg8Lfnny1PA="
)


def palette_with_transparency():
    image = Image.new("P", (8, 8), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    return file_bytes(image, transparency=1)


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        (file_bytes(Image.new("L", (8, 8), 90)), (90, 90, 90)),
        (file_bytes(Image.new("1", (8, 8), 1)), (255, 255, 255)),
        (file_bytes(Image.new("RGB", (8, 8), (10, 200, 30)).quantize(), "GIF"), (10, 200, 30)),
        (palette_with_transparency(), (255, 255, 255)),
        (file_bytes(Image.new("RGBA", (8, 8), (255, 0, 0, 128))), (255, 127, 127)),
        (file_bytes(Image.new("LA", (8, 8), (0, 0))), (255, 255, 255)),
        (file_bytes(Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "JPEG"), (0, 255, 255)),
        (file_bytes(Image.fromarray(np.full((8, 8), 16448, np.uint16))), (64, 64, 64)),
        (file_bytes(Image.fromarray(np.full((8, 8), 16448, ">u2")), "TIFF"), (64, 64, 64)),
        (file_bytes(Image.new("RGB", (8, 8), (200, 30, 30)), "AVIF"), (200, 30, 30)),
        (RED_HEIC, (200, 30, 30)),
    ],
    ids=[
        "grey",
        "bilevel",
        "palette",
        "clear palette",
        "RGBA",
        "LA",
        "CMYK",
        "16-bit PNG",
        "16-bit TIFF",
        "AVIF",
        "HEIC",
    ],
)
def test_every_mode_decodes_as_a_viewer_shows_it(data, shown):
    assert decode_image(data).getpixel((4, 4)) == pytest.approx(shown, abs=2)


def test_exif_rotation_is_honoured():
    image, exif = Image.new("RGB", (40, 20), "white"), Image.Exif()
    image.paste("black", (0, 0, 20, 20))
    exif[0x0112] = 6  # turn a quarter clockwise to view
    upright = decode_image(file_bytes(image, "JPEG", exif=exif))
    assert upright.size == (20, 40)
    assert upright.getpixel((10, 5))[0] < 50 < upright.getpixel((10, 35))[0]


@pytest.mark.parametrize("data", [b"", b"%!PS-Adobe-3.0 EPSF-3.0", drawing("circle", 0)[:120]])
def test_a_damaged_file_is_refused(data):
    with pytest.raises(InvalidInput, match="image is"):
        decode_image(data)


@pytest.mark.parametrize("side", [8000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    small = file_bytes(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    with pytest.raises(TooLarge, match="pixels"):
        decode_image(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])


def test_a_large_original_is_scaled_down():
    data = file_bytes(Image.fromarray(np.random.default_rng(0).integers(255, size=(600, 900, 3), dtype=np.uint8)))
    assert decode_image(shrink(data, decode_image(data))).size == (384, KEPT_SIDE)


def test_a_tiff_of_several_pages_is_refused_unless_it_was_stored():
    data = file_bytes(Image.new("L", (8, 8), 90), "TIFF", save_all=True, append_images=[Image.new("L", (8, 8))])
    for read in (check_image, lambda data: decode_cropped(data, None)):
        with pytest.raises(InvalidInput, match="TIFF of several pages"):
            read(data)
    assert decode_image(data).getpixel((4, 4)) == (90, 90, 90)
