"""Drawn parts, which stand in for a camera in the demo of inspection."""

import math
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

SIDE = 448
KINDS = {"train": {"good": 12}, "test": {"good": 6, "crack": 4, "rust": 4}}


def washer(kind: str, rng: random.Random) -> Image.Image:
    image, centre = Image.new("RGB", (SIDE, SIDE), (235, 235, 230)), complex(*(rng.uniform(216, 232) for _ in range(2)))
    pen, turn = ImageDraw.Draw(image), math.e ** (1j * rng.uniform(0, math.tau))
    pen.ellipse(
        [centre.real - 170, centre.imag - 170, centre.real + 170, centre.imag + 170],
        None,
        (rng.randint(115, 135),) * 3,
        100,
    )
    if kind == "crack":
        points = [centre + turn * complex(along, rng.uniform(-7, 7)) for along in range(95, 165, 12)]
        pen.line([(each.real, each.imag) for each in points], (40, 40, 40), 3)
    for _ in range(14 * (kind == "rust")):
        spot = centre + turn * complex(rng.gauss(120, 9), rng.gauss(0, 12))
        pen.ellipse([spot.real - 4, spot.imag - 4, spot.real + 4, spot.imag + 4], "sienna")
    return image.filter(ImageFilter.GaussianBlur(1))


def write_washers(folder: Path) -> Path:
    """In MVTec's layout."""
    rng = random.Random(0)
    for part, kinds in KINDS.items():
        for kind, n in kinds.items():
            (folder / part / kind).mkdir(parents=True)
            for i in range(n):
                washer(kind, rng).save(folder / part / kind / f"{i}.png")
    return folder
