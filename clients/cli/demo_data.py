"""What the demo streams: the user's images or texts, or those that installed libraries carry."""

import json
import random
import re
import shlex
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from liveforest.data.tables.samples import ReadOptions, check_task, with_origin
from liveforest.errors import InvalidInput
from liveforest.settings import DEFAULT_TEXT_BACKBONE, FAST_BACKBONE

from ..readers.folders import find_labelled, read_image, read_samples
from ..readers.sources import Source, SourceItem, opened
from .terminal import report_skipped

T = TypeVar("T")
N_DIGITS = 900
MAX_TESTED = 150
SCIPY_PARTS = ("integrate", "interpolate", "linalg", "ndimage", "optimize", "signal", "sparse", "special", "stats")


class Material(NamedTuple):
    noun: str
    backbone: str
    learn: list[Any]
    test: list[Any]
    read: Callable[[Iterable[Any]], Iterable[SourceItem]]  # those as samples
    example: tuple[str, str]  # curl's arguments that send one, and its label


def _split(found: list[T], path: Path | None) -> tuple[list[T], list[T]]:
    if len(found) < 2:
        raise InvalidInput(f"{path} has only one sample. The demo needs some to learn and some to test on.")
    n_test = max(1, min(MAX_TESTED, len(found) // 5))
    return found[n_test:], found[:n_test]


def write_digits(folder: Path) -> Path:
    """Handwritten digits that scikit-learn ships (Alpaydin and Kaynak, UCI), as a folder of class folders."""
    from PIL import Image
    from sklearn.datasets import load_digits

    digits = load_digits()
    for i, (pixels, label) in enumerate(zip(digits.images[:N_DIGITS], digits.target, strict=False)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 - pixels * 255 / 16).astype("uint8")).save(folder / str(label) / f"{i}.png")
    return folder


def images_in(folder: Path) -> Material:
    if not folder.is_dir():
        raise InvalidInput(f"{folder} is not a folder. Give one with a folder of images for each class, or add --text.")
    learn, test = _split(find_labelled(folder, report_skipped), folder)
    path, label, *_ = next((file for file in test if read_image(file.path, lambda *_: None)), test[0])
    # Quoted once for curl, to which commas and semicolons are special, and once for the shell.
    name = str(path.resolve())
    quoted = name if shlex.quote(name) == name and "," not in name else json.dumps(name, ensure_ascii=False)
    example = f"-F {shlex.quote(f'image=@{quoted}')}", label
    return Material("images", FAST_BACKBONE, learn, test, lambda files: read_samples(files, report_skipped), example)


def scipy_summaries() -> list[SourceItem]:
    """The sentence that begins each SciPy function's documentation, labelled with the part of SciPy that it is in."""
    found = {}
    for part in SCIPY_PARTS:
        module = import_module(f"scipy.{part}")
        for member in filter(callable, (vars(module).get(name) for name in module.__all__)):
            paragraphs = (" ".join(each.split()) for each in re.split(r"\n\s*\n", member.__doc__ or ""))
            if text := next((each for each in paragraphs if each and not re.match(r"\w+\(", each)), None):
                found[text] = part
    return [{"text": text, "label": part} for text, part in found.items()]


def texts_in(path: Path | None, label: str) -> Material:
    origin: dict[str, Any] = {}
    if path:
        with opened(Source(path, columns := ReadOptions(label=label)), dict, True, report_skipped) as found:
            samples, origin = [sample for _, sample in found.samples], found.origin
            check_task(path, found.labels if origin else [], columns, {}, origin)
        if "text" not in {*samples[0], *origin.get("columns", {}).values()}:
            raise InvalidInput(f"{path} has no text. Give a table with a column of it, or class folders of .txt files.")
        if any(isinstance(sample["label"], list) for sample in samples):
            raise InvalidInput(f"{path} has lists of labels, and the demo takes one each. Use `liveforest push`.")
    else:
        samples = scipy_summaries()
        print("Each text sums up a SciPy function, and is to be routed to its part of SciPy.")
    random.Random(0).shuffle(samples)
    learn, test = _split(samples, path)
    body = json.dumps({key: test[0][key] for key in ("text", "features") if key in test[0]})
    example = f"-d {shlex.quote(body)}", str(test[0]["label"])
    return Material("texts", DEFAULT_TEXT_BACKBONE, list(with_origin(learn, origin)), test, iter, example)
