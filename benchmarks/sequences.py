"""The tracking sequences: two real ones, and made-up ones with what those lack."""

import io
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

N_FRAMES, SIZE = 200, (400, 300)
# Occlusion, changing light, changing size.
MADE_UP = {"occluded": (1, 0, 0), "light": (0, 1, 0), "zoom": (0, 0, 1), "all three": (1, 1, 1)}


class Sequence(NamedTuple):
    frames: list[np.ndarray]  # in BGR, as OpenCV has them
    boxes: np.ndarray
    visible: np.ndarray  # whether at least half of the object shows. Only those frames are scored.


def files_in(path: Path) -> dict[str, bytes]:
    with tarfile.open(path) as archive:
        return {member.name: file.read() for member in archive if (file := archive.extractfile(member))}


def opened(data: bytes, mode: str = "RGB") -> Image.Image:
    return Image.open(io.BytesIO(data)).convert(mode)


def _bgr(pixels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pixels[..., ::-1])


def real_sequences(folder: Path) -> Iterator[tuple[str, Sequence]]:
    files = files_in(folder / "tracking.tar")
    for truth in sorted(name for name in files if name.endswith("groundtruth_rect.txt")):
        root = truth.rpartition("/")[0]
        frames = [_bgr(np.array(opened(files[name]))) for name in sorted(files) if name.startswith(f"{root}/img/")]
        boxes = np.array(
            [line.replace(b",", b" ").split() for line in files[truth].splitlines() if line.strip()], float
        )
        yield root.rpartition("/")[2], Sequence(frames, boxes, np.ones(len(frames), bool))


def made_up_sequences(folder: Path, seeds: range) -> Iterator[tuple[str, Sequence]]:
    """An object of the segmentation set wanders and sways over another photo, behind a strip of a third."""
    files = files_in(folder / "segmentation.tar")
    photos = sorted(name for name in files if "/images/" in name)
    for kind, (name, troubles) in enumerate(MADE_UP.items()):
        for seed in seeds:
            rng = np.random.default_rng([kind, seed])
            own, behind, front = (photos[i] for i in rng.permutation(len(photos))[:3])
            thing = opened(files[own])
            thing.putalpha(opened(files[own.replace("/images/", "/masks/").rpartition(".")[0] + ".png"], "L"))
            yield name, _film(thing.crop(thing.getbbox()), opened(files[behind]), opened(files[front]), rng, *troubles)


def _film(
    thing: Image.Image, behind: Image.Image, front: Image.Image, rng: np.random.Generator, *troubles: int
) -> Sequence:
    (occluded, light, zoom), (width, height), phases = troubles, SIZE, rng.uniform(0, 6.3, 4)
    behind, strip, left = behind.resize((width + 40, height)), front.resize(SIZE).crop((150, 0, 230, height)), 170
    frames, boxes, visible = [], [], []
    for t in range(N_FRAMES):
        scale = 56 / np.sqrt(thing.width * thing.height) * 1.5 ** (zoom * np.sin(t / 30))
        w, h = round(thing.width * scale), round(thing.height * scale)
        x, y = 200 - 120 * np.cos(t / 32), 150 + 55 * np.sin(t / 21 + phases[0])
        shown = thing.resize((w, h), Image.Resampling.LANCZOS).rotate(
            8 * np.sin(t / 13), Image.Resampling.BICUBIC, expand=True
        )
        pan = round(20 + 20 * np.sin(t / 25 + phases[1]))
        frame = behind.crop((pan, 0, pan + width, height))
        frame.paste(shown, (round(x - shown.width / 2), round(y - shown.height / 2)), shown)
        if occluded:
            frame.paste(strip, (left, 0))
        gain = 2 ** (light * (0.9 * np.sin(t / 17 + phases[2]) + 0.8 * np.sin(np.arange(width) / 60 + t / 11) - 0.6))
        tint = 1 + 0.15 * light * np.sin(t / 23 + phases[3]) * np.array([1, 0, -1])
        pixels = np.array(frame) * gain[:, None] * tint + rng.normal(0, 3, (height, width, 3))
        frames.append(_bgr(pixels.clip(0, 255).astype(np.uint8)))
        boxes.append((x - w / 2, y - h / 2, w, h))
        visible.append(not occluded or min(x + w / 2, left + strip.width) - max(x - w / 2, left) <= w / 2)
    return Sequence(frames, np.array(boxes), np.array(visible))
