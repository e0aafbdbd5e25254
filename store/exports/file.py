"""The format: a ZIP archive, not compressed, of the formats that a store holds."""

import io
import json
import os
import secrets
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from liveforest.data.samples.inputs import parse_json
from liveforest.data.schemas.schema import Schema
from liveforest.data.schemas.upgrades import stored_schema
from liveforest.encoders.recipe import Backbone, Recipe
from liveforest.encoders.samples import Encoder
from liveforest.errors import DamagedFile, LiveForestError
from liveforest.model.checkpoint import read_checkpoint, write_checkpoint
from liveforest.model.live import Cursor
from liveforest.packing import pack, unpack
from liveforest.spec import ModelSpec
from liveforest.versions import check_version

from ..bundle import Bundle
from ..formats.generations import read_head, read_trunk, write_head, write_trunk
from ..formats.originals import read_original, without_ignored
from ..generations import N_GENERATIONS_KEPT
from ..streams import BlobsByKey
from .checks import check_bundle, check_originals

# Version 1 has no types in its schema, up to 2 there is no text, and up to 4 the schema is flat.
KIND, VERSION = "exported model", 5
ORIGINALS_VERSION = 1
INDEX = "model.json"
NETWORK_FILES = ("config.json", "model.safetensors", "preprocessor_config.json", "tokenizer.json")
TEXT_FILES = (
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "declared.json",
    "dense.safetensors",
)
ALL_FILES = (*NETWORK_FILES, *(f"text/{file}" for file in TEXT_FILES))
MAX_DIRECTORY_BYTES = 8 * 2**20  # of the archive's list of members


def begin_export(path: Path, bundle: Bundle) -> dict[str, Any]:
    """Write all that needs no backbone. Returns the index, for `finish_export`."""
    spec, schema, model, generations, originals = bundle
    model.memory.release_evicted(list(model.memory.evicted.by_position))  # The file has no originals of those.
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("checkpoint", write_checkpoint(model))
        for generation, (trunk, head) in generations:
            archive.writestr(f"heads/{generation.id}", write_head(generation, head))
            if trunk and f"trunks/{trunk.key}" not in archive.namelist():
                archive.writestr(f"trunks/{trunk.key}", write_trunk(trunk))
        for number, some in enumerate(originals):
            archive.writestr(
                f"originals/{number}",
                _pack_originals({key: without_ignored(data, schema) for key, data in some.items()}),
            )
    described = {"kind": KIND, "version": VERSION, "spec": spec.as_document(), "schema": schema.as_document()}
    return described | {"generations": [generation.id for generation, _ in generations]}


def finish_export(path: Path, index: dict[str, Any], encoder: Encoder) -> None:
    probe = encoder.probe(schema := Schema.parse(index["schema"]))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(INDEX, json.dumps(index | {"probe": None if probe is None else probe.tolist()}))
        _add_networks(archive, encoder, schema)


def _pack_originals(originals: BlobsByKey) -> bytes:
    sizes = {position: len(data) for position, data in originals.items()}
    return pack(
        "originals",
        ORIGINALS_VERSION,
        {"sizes": sizes},
        {"data": np.frombuffer(b"".join(originals.values()), np.uint8)},
    )


def _add_networks(archive: zipfile.ZipFile, encoder: Encoder, schema: Schema) -> None:
    with tempfile.TemporaryDirectory(prefix="liveforest-") as folder:
        for each in encoder.in_use(schema):
            each.save_network(Path(folder))
        for file in ALL_FILES:
            if Path(folder, file).exists():
                archive.write(Path(folder, file), f"network/{file}")


@contextmanager
def as_damage() -> Iterator[None]:
    """A file can be wrong in more ways than can be listed, and each makes some step raise something else."""
    try:
        yield
    except Exception as error:
        if isinstance(error, LiveForestError) and not isinstance(error, ValueError):
            raise
        cause = error if isinstance(error, ValueError | zipfile.BadZipFile) else repr(error)
        raise DamagedFile(f"this is not a whole exported model: {str(cause)[:300]}") from None


class _WaryFile(io.BufferedReader):
    most = MAX_DIRECTORY_BYTES

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > self.most:
            raise ValueError("it claims more members or bytes than it can have")
        return super().read(size)


class ExportFile:
    """An open file, which has passed every check that needs no backbone."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = _WaryFile(io.FileIO(path))
        try:
            with as_damage():
                self._archive = self._open_archive()
                index = parse_json(INDEX, self._archive.read(INDEX))
                check_version(KIND, index["version"], VERSION)
                self.probe = None if index["probe"] is None else np.array(index["probe"], np.float32)
                self.bundle = self._read(index)
                check_bundle(self.bundle, self.probe)
        except BaseException:
            self.close()
            raise

    def extract_network(self, folder: Path) -> None:
        with as_damage():
            for file in ALL_FILES:
                if f"network/{file}" in self._archive.namelist():
                    (folder / file).parent.mkdir(exist_ok=True)
                    (folder / file).write_bytes(self._archive.read(f"network/{file}"))

    def close(self) -> None:
        self._file.close()

    def _open_archive(self) -> zipfile.ZipFile:
        size = os.fstat(self._file.fileno()).st_size
        archive = zipfile.ZipFile(self._file)
        self._file.most = size
        # So that nothing read from it can be larger than the file.
        if any(member.compress_type for member in archive.infolist()):
            raise ValueError("it has been compressed again. Use the file as it was exported.")
        if sum(max(member.file_size, member.compress_size) for member in archive.infolist()) > size:
            raise ValueError("its members claim more bytes than it has")
        return archive

    def _read(self, index: dict[str, Any]) -> Bundle:
        generations, trunks = [], dict[str, Recipe]()
        for id in index["generations"][:N_GENERATIONS_KEPT]:
            generation, head = read_head(id, self._archive.read(f"heads/{id}"))
            if (key := generation.trunk) and key not in trunks:
                trunks[key] = read_trunk(key, self._archive.read(f"trunks/{key}"))
            generations.append((generation, Backbone(trunks.get(key), head)))
        model = read_checkpoint(self._archive.read("checkpoint"))
        model.trunk = generations[0][1].trunk if generations else None
        model.cursor = Cursor(1, secrets.token_hex(20), model.cursor.n_embedded)  # as if all of its log were trimmed
        originals = (data for some in self._originals(model.memory.positions()) for data in some.values())
        rows = (read_original(data).vector.tolist() for data in originals)
        spec, schema = ModelSpec.from_stored(index["spec"]), stored_schema(index["schema"], rows)
        return Bundle(spec, schema, model, generations, self._originals(model.memory.positions()))

    def _originals(self, positions: set[str]) -> Iterator[BlobsByKey]:
        for member in self._archive.namelist():
            if member.startswith("originals/"):
                with as_damage():
                    meta, arrays = unpack("originals", ORIGINALS_VERSION, self._archive.read(member))
                    data, at, originals = arrays["data"].tobytes(), 0, {}
                    for position, size in meta["sizes"].items():
                        positions.remove(position)
                        if not 0 < size <= len(data) - at:
                            raise ValueError("an original claims more bytes than there are")
                        originals[position], at = data[at : at + size], at + size
                    check_originals(originals)
                yield originals
