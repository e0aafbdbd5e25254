"""Opening a ZIP or tar archive of images or texts as if it were a folder."""

import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from liveforest.data.images.files import SUFFIXES
from liveforest.errors import InvalidInput, TooLarge

from .folders import MAX_FILE_BYTES, TEXT_SUFFIXES, SkipReport, is_hidden

ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
MAX_GROWTH, FREE_BYTES = 100, 2**28  # Unpacked, it may take so many times its own size, and this much more.
MAX_MEMBERS = 1_000_000
DAMAGE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError)
Member = tuple[str, int, Callable[[], IO[bytes] | None]]  # its name, its size, and how to open it


def archive_of(path: Path) -> Path | None:
    """The path may go on inside the archive, as in photos.zip/train."""
    return next((p for p in (path, *path.parents) if p.name.lower().endswith(ARCHIVES) and p.is_file()), None)


def _members(archive: Path) -> Iterator[Member]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            files = (each for each in zipped.infolist() if not each.is_dir())
            yield from ((each.filename, each.file_size, partial(zipped.open, each)) for each in files)
    else:
        with tarfile.open(archive) as tar:
            yield from ((each.name, each.size, partial(tar.extractfile, each)) for each in tar if each.isfile())


def _unpack(archive: Path, folder: Path, skip: SkipReport) -> None:
    room = MAX_GROWTH * archive.stat().st_size + FREE_BYTES
    for count, (name, size, open_member) in enumerate(_members(archive)):
        if (room := room - size) < 0 or count >= MAX_MEMBERS:
            raise TooLarge(
                f"{archive} unpacks to over {MAX_GROWTH} times its size, or {MAX_MEMBERS:,} files. Unpack it first."
            )
        parts = [part for part in PurePosixPath(name.replace("\\", "/")).parts if part.strip("/")]
        if not parts or any(map(is_hidden, parts)):  # which ".." is too
            skip(archive.joinpath(*parts), "hidden")
        elif Path(name).suffix.lower() not in SUFFIXES | TEXT_SUFFIXES or size > MAX_FILE_BYTES or ":" in parts[0][:2]:
            skip(archive.joinpath(*parts), "too large" if size > MAX_FILE_BYTES else "not an image type that is read")
        elif file := open_member():
            with file:
                folder.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
                folder.joinpath(*parts).write_bytes(file.read(size))


@contextmanager
def unpacked(path: Path, archive: Path, skip: SkipReport) -> Iterator[tuple[Path, Callable[[Path], Path]]]:
    """The folder, and what to call a file in it. A folder that only wraps the class folders is passed over."""
    with tempfile.TemporaryDirectory(prefix="liveforest-") as scratch:
        try:
            _unpack(archive, Path(scratch), skip)
        except DAMAGE as error:
            raise InvalidInput(f"cannot unpack {archive}: {str(error).splitlines()[0]}") from None
        root = Path(scratch, path.relative_to(archive))
        if not root.exists():
            raise InvalidInput(f"{archive} has no images or texts under {path.relative_to(archive)}.")
        while root.is_dir() and len(only := list(root.iterdir())) == 1 and any(map(Path.is_dir, only[0].glob("*"))):
            root = only[0]
        try:
            yield root, lambda file: archive / file.relative_to(scratch)
        except InvalidInput as error:
            raise type(error)(str(error).replace(scratch, str(archive))) from None
