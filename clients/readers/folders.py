"""Reading images or texts from a folder of class folders."""

import io
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from liveforest.data.cells.spelling import from_system
from liveforest.data.images.files import SUFFIXES, decode_image
from liveforest.data.samples.identity import content_id, digest_of
from liveforest.data.samples.inputs import make_input
from liveforest.data.samples.metadata import with_file
from liveforest.data.tables.order import shuffled
from liveforest.data.tables.table import as_text
from liveforest.errors import InvalidInput
from liveforest.limits import MAX_BODY_BYTES, MAX_TEXT_CHARACTERS

MAX_FILE_BYTES = MAX_BODY_BYTES * 3 // 4 - 4096  # It grows by a third in base64.
TEXT_SUFFIXES = {".txt"}
SkipReport = Callable[[Path, str], None]


class LabelledFile(NamedTuple):
    path: Path
    label: str
    group: str | None = None
    digest: str | None = None  # of its content, once that has been read


def holds_texts(path: Path) -> bool:
    """Whether a folder has text files and no images. Beside images, they are notes."""
    suffixes = {Path(name).suffix.lower() for _, _, names in os.walk(path) for name in names if not is_hidden(name)}
    return bool(suffixes & TEXT_SUFFIXES) and not suffixes & SUFFIXES


def find_images(path: Path, skip: SkipReport, suffixes: Set[str] = SUFFIXES) -> list[Path]:
    """The files of these types in and under a folder, sorted. All else is reported."""
    if not path.is_dir():
        return [path]
    found, visited = [], set()
    for folder, folders, names in os.walk(
        path, onerror=lambda error: skip(Path(error.filename), str(error.strerror)), followlinks=True
    ):
        real = os.path.realpath(folder)
        for name in [] if real in visited else sorted(filter(is_hidden, folders + names)):
            skip(Path(folder, name), "hidden")
        folders[:] = [] if real in visited else sorted(name for name in folders if not is_hidden(name))
        for name in [] if real in visited else sorted(name for name in names if not is_hidden(name)):
            file = Path(folder, name)
            if file.suffix.lower() in suffixes:
                found.append(file)
            else:
                skip(file, "not an image type that is read" if suffixes is SUFFIXES else "not a .txt file")
        visited.add(real)
    if not found:
        raise InvalidInput(
            f"there are no images or texts in {path}. Those read end in {' '.join(sorted(SUFFIXES))} .txt."
        )
    return found


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def find_labelled(
    root: Path, skip: SkipReport, grouped: bool = False, suffixes: Set[str] = SUFFIXES
) -> list[LabelledFile]:
    """In a fixed random order, since a folder sorted by class would look like drift.

    If `grouped`, an image's group is the folder that it is in under its class folder, whichever class that is.
    """
    files = []
    for path in find_images(root, skip, suffixes):
        if len(parts := path.relative_to(root).parts) < 2:
            skip(path, "not in a class folder")
        else:
            names = map(from_system, (parts[0], "/".join(parts[1:-1])))
            label, group = (unicodedata.normalize("NFC", text) for text in names)
            files.append(LabelledFile(path, label, group if grouped and group else None))
    if not files:
        raise InvalidInput(f"{root} has no class folders. Put each file in a folder named after its label.")
    if grouped and not any(file.group for file in files):
        raise InvalidInput(f"{root} has no group folders. Put files in CLASS/GROUP/, or leave out --group.")
    labels = {file.label.lower() for file in files}
    if "train" in labels and all(len(file.path.relative_to(root).parts) > 2 for file in files):
        raise InvalidInput(f"{root} is split into sets, which would become the labels. Give {root / 'train'}.")
    return shuffled(files)


@contextmanager
def _skipping(path: Path, skip: SkipReport) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        skip(path, str(error))
    except OSError as error:
        skip(path, error.strerror or str(error))


def read_image(path: Path, skip: SkipReport) -> bytes | None:
    """The file's bytes, or None after reporting why the service would refuse it."""
    with _skipping(path, skip):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InvalidInput(f"the file is larger than {MAX_FILE_BYTES // 2**20} MB. Scale it down.")
        decode_image(data := path.read_bytes(), one_page=True)
        return data
    return None


def read_text(path: Path, skip: SkipReport) -> bytes | None:
    """As `read_image`, in UTF-8 with plain line ends."""
    with _skipping(path, skip):
        if path.stat().st_size > 4 * MAX_TEXT_CHARACTERS:
            raise InvalidInput(f"it has more than {MAX_TEXT_CHARACTERS:,} characters. Shorten it.")
        text = io.StringIO(as_text(path, path.read_bytes()), newline=None).read().strip()
        return str(make_input(None, {"text": text}).parts["text"]).encode()
    return None


def with_digests(files: Iterable[LabelledFile], is_text: bool) -> list[LabelledFile]:
    """A file that cannot be read gets none, and is reported when its turn comes."""

    def digest(path: Path) -> str | None:
        with suppress(OSError):
            if path.stat().st_size <= MAX_FILE_BYTES:
                data = read_text(path, lambda *_: None) if is_text else path.read_bytes()
                return digest_of(data) if data else None
        return None

    return [file._replace(digest=digest(file.path)) for file in files]


def without_copies(
    files: Sequence[LabelledFile], skip: SkipReport, name_of: Callable[[Path], Path], are_several: bool
) -> list[LabelledFile]:
    """Copies are one sample. In two class folders they are none, unless it may have several labels."""
    copies = defaultdict[object, list[LabelledFile]](list)
    for file in files:
        copies[file.digest or file.path].append(file)
    kept = []
    for first, *others in map(sorted, copies.values()):
        labels = sorted({file.label for file in (first, *others)})
        if len(labels) > 1 and not are_several:
            rival = next(file for file in others if file.label != first.label)
            for file in (first, *others):
                twin = name_of((rival if file.label == first.label else first).path)
                skip(file.path, f"it is also in another class folder, as {twin}. Remove one of them.")
            continue
        for file in others if len(labels) == 1 else ():
            skip(file.path, f"it is a copy of {name_of(first.path)}")
        kept.append(first._replace(label="|".join(labels)))
    return kept


def read_samples(files: Iterable[LabelledFile], skip: SkipReport) -> Iterator[dict[str, Any]]:
    for path, label, group, _ in files:
        if data := read_image(path, skip):
            sample = {"id": content_id(digest_of(data)), "image": data, "label": label}
            sample["metadata"] = with_file(None, path.name)
            yield sample | ({"group": group} if group else {})
