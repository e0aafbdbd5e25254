"""Reading a batch of entries, and decoding their files on a pool of threads while the extractor does other work."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from joblib import cpu_count

from liveforest.data.samples.inputs import FILE_TYPES, Input, Sample
from liveforest.encoders.recipe import Recipe, key_of
from liveforest.encoders.samples import Encoder
from liveforest.errors import InvalidInput
from liveforest.store.catalog import ModelInfo
from liveforest.store.formats.entries import read_entry
from liveforest.store.streams import Entry

Prepared = tuple[Input, dict[str, Any]]  # as `Encoder.prepare` gives them

_pool = ThreadPoolExecutor(cpu_count(), "preparing")


class Preparation:
    """It begins only on files of a type that the model already takes, since another would load a network."""

    def __init__(self, info: ModelInfo, entries: Sequence[Entry], trunk: Recipe | None, device: str) -> None:
        self.entries, self.trunk = entries, key_of(trunk)
        self.samples: dict[str, Sample] = {}  # by position, as are the next three
        self.unlabelled: dict[str, Sample] = {}
        self.reasons: dict[str, str] = {}  # why an entry cannot be read
        self.begun: dict[str, Future[Prepared]] = {}
        encoder, taken = Encoder(info.spec, trunk, device), {part.type for part in info.schema.parts}
        for entry in entries:
            try:
                sample = read_entry(entry.fields)
            except InvalidInput as error:
                self.reasons[entry.position] = str(error)
                continue
            (self.unlabelled if sample.is_unlabelled else self.samples)[entry.position] = sample
            if (files := sample.parts.keys() & FILE_TYPES) and files <= taken and not sample.is_unlabelled:
                self.begun[entry.position] = _pool.submit(encoder.prepare, sample)

    def abandon(self) -> None:
        for future in self.begun.values():
            future.cancel()
