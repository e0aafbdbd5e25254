"""Reading frames from a video or a folder of images, and writing a video with boxes drawn."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from liveforest.data.images.files import SUFFIXES, read_picture
from liveforest.errors import InvalidInput, LiveForestError
from liveforest.files import file_errors

from .pictures import in_rgb
from .tracker import Box

FOLDER_RATE = 25.0
CODECS = {".mp4": "mp4v", ".avi": "MJPG"}


class Film(NamedTuple):
    frames: Iterator[np.ndarray]  # in RGB
    n_frames: int | None  # as the file states it
    rate: float


def _opencv() -> Any:
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # Our own messages name the cause.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    try:
        import cv2
    except ImportError:
        raise LiveForestError(
            'videos need OpenCV. Install liveforest with its extra: pip install ".[vision]"'
        ) from None
    return cv2


def _in_number_order(path: Path) -> list[Any]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", path.stem.lower()))]


def _frame_files(folder: Path) -> list[Path]:
    with file_errors(folder):
        files = [file for file in folder.iterdir() if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")]
    if not files:
        raise InvalidInput(f"there are no images in {folder}. Give a video, or a folder of numbered frames.")
    timed = all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", file.stem) for file in files)  # such as 1.25 and 1.5
    files.sort(key=(lambda file: Decimal(file.stem)) if timed else _in_number_order)
    for first, second in pairwise(files):
        if first.stem == second.stem:
            raise InvalidInput(f"{first} and {second.name} would be the same frame. Keep one kind of file there.")
    return files


def open_film(path: Path) -> Film:
    if path.is_dir():
        files = _frame_files(path / "img" if (path / "img").is_dir() else path)  # as tracking benchmarks lay them out
        return Film((np.array(in_rgb(read_picture(file))) for file in files), len(files), FOLDER_RATE)
    if not path.is_file():
        raise InvalidInput(f"there is no file or folder {path}.")
    cv2 = _opencv()
    video = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    readable, first = video.read()
    if not readable:
        raise InvalidInput(f"{path} is not a video that can be read. Convert it to MP4, or give a folder of frames.")

    def decoded(frame: np.ndarray | None) -> Iterator[np.ndarray]:
        while frame is not None:
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            frame = video.read()[1]

    rate, n_frames = video.get(cv2.CAP_PROP_FPS), int(video.get(cv2.CAP_PROP_FRAME_COUNT))
    return Film(decoded(first), n_frames if n_frames > 0 else None, rate if 0 < rate <= 1000 else FOLDER_RATE)


@contextmanager
def drawing_to(
    path: Path, shape: tuple[int, ...], rate: float
) -> Iterator[Callable[[np.ndarray, Box, str, bool], None]]:
    """Yields a function that takes a frame, its box, a caption, and whether the object was found."""
    if path.suffix.lower() not in CODECS:
        raise InvalidInput(f"cannot write a video named {path}. End its name in {' or '.join(CODECS)}.")
    cv2, pen = _opencv(), max(1, min(shape[:2]) // 200)
    writer = cv2.VideoWriter(
        str(path.resolve()), cv2.VideoWriter.fourcc(*CODECS[path.suffix.lower()]), rate, shape[1::-1]
    )
    if not writer.isOpened():
        raise InvalidInput(f"cannot write {path}. Check that its folder exists and may be written to.")

    def draw(frame: np.ndarray, box: Box, caption: str, found: bool) -> None:
        picture, colour = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), (120, 230, 50) if found else (50, 80, 240)
        cv2.rectangle(picture, box, colour, pen + 1)
        corner = max(0, box[0]), max(12 * pen, box[1] - 4 * pen)
        cv2.putText(picture, caption, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.4 * pen, colour, pen, cv2.LINE_AA)
        writer.write(picture)

    try:
        yield draw
    finally:
        writer.release()
