"""Predicting from an exported file, with no service and no network."""

import os
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from liveforest.limits import MAX_BATCH
from liveforest.samples import each_sample
from liveforest.stream.items import parse_inputs

from .encoding import as_items, as_samples


class ExportedModel:
    """A file from `liveforest export`. It answers as the service did, and does not learn.

    `device` is "auto", "cpu", "cuda" or "cuda:N". A file that is not whole raises `DamagedFile`.
    """

    def __init__(self, path: str | os.PathLike[str], *, device: str = "auto") -> None:
        from liveforest.workers.exports.file import ExportFile, as_damage

        with closing(ExportFile(path)) as file:
            self._name = Path(path).name
            self._spec, self._schema, self._model, *_ = file.bundle
            self._trunk = None
            if self._spec.backbone:
                from liveforest.backbone.networks import network_in
                from liveforest.backbone.recipe import Recipe
                from liveforest.backbone.trunk import Trunk

                with tempfile.TemporaryDirectory(prefix="liveforest-") as folder, as_damage():
                    file.extract_network(Path(folder))
                    self._trunk = Trunk(self._model.trunk or Recipe(folder), device, network_in(Path(folder)))

    @property
    def classes(self) -> list[str]:
        return sorted(self._model.forest.labels)

    def predict(self, features: Any = None, *, image: Any = None) -> dict[str, Any]:
        """As `Client.predict`."""
        return self.predict_many([{"features": features, "image": image}])[0]

    def predict_many(self, samples: Any) -> list[dict[str, Any]]:
        """As `Client.predict_many`."""
        from liveforest.workers.answers import answers, embeddings_of, rows_of, with_ids

        replies, rest = [], iter(as_samples(samples))
        while batch := list(islice(rest, MAX_BATCH)):
            inputs, ids = parse_inputs(as_items(batch))
            each_sample(inputs, lambda given: self._spec.check_kind(self._name, given))
            vectors = (
                embeddings_of(self._trunk, inputs, self._spec.crop) if self._trunk else rows_of(self._schema, inputs)
            )
            replies += with_ids(answers(self._model, vectors, self._spec.abstain), ids)
        return replies
