"""Predicting from an exported file, with no service and no network."""

import os
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from liveforest.data.samples.inputs import each_sample
from liveforest.data.samples.items import parse_inputs
from liveforest.errors import InvalidInput
from liveforest.limits import COVERAGE, MAX_BATCH, MAX_COVERAGE
from liveforest.optional import require
from liveforest.spec import check_input

from .bodies import as_items
from .samples import as_samples, one_sample


class ExportedModel:
    """A file from `liveforest export`. It answers as the service did, and does not learn.

    Parameters
    ----------
    path
        The file. One that is not whole raises `DamagedFile`.
    device
        Where a backbone runs: "auto", "cpu", "cuda" or "cuda:N".

    Examples
    --------
    >>> with Client() as client:
    ...     n_pushed = client.push("sizes", [[1], [9]] * 5, ["small", "large"] * 5)
    ...     client.export_model("sizes", "sizes.liveforest")
    >>> ExportedModel("sizes.liveforest").predict([8])["label"]
    'large'
    """

    def __init__(self, path: str | os.PathLike[str], *, device: str = "auto") -> None:
        require("numba", "an exported model")
        from liveforest.encoders.samples import Encoder
        from liveforest.model.view import ModelView
        from liveforest.store.exports.file import ExportFile, as_damage

        with closing(ExportFile(path)) as file:
            self._spec, self._schema, model, *_ = file.bundle
            self._name, self._view = Path(path).name, ModelView.of(model)
            self._encoder = Encoder(self._spec, model.trunk, device)
            if networks := self._encoder.in_use(self._schema):
                with tempfile.TemporaryDirectory(prefix="liveforest-") as folder, as_damage():
                    file.extract_network(Path(folder))
                    for each in networks:
                        each.use_network(Path(folder))

    @property
    def classes(self) -> list[str]:
        return sorted({*self._view.class_sizes(), *(self._spec.classes or ())})

    def predict(
        self,
        features: Any = None,
        *,
        image: Any = None,
        text: str | None = None,
        coverage: float = COVERAGE,
        map: bool = False,
    ) -> dict[str, Any]:
        """As `Client.predict`."""
        return self.predict_many([one_sample(features, image, text)], coverage=coverage, map=map)[0]

    def predict_many(self, samples: Any, *, coverage: float = COVERAGE, map: bool = False) -> list[dict[str, Any]]:
        """As `Client.predict_many`."""
        from liveforest.model.automation.serving import answers
        from liveforest.model.tasks.base import with_ids

        if not 0 < coverage <= MAX_COVERAGE:
            raise InvalidInput(f"coverage is {coverage!r}. Give a share above 0, up to {MAX_COVERAGE}.")
        replies: list[dict[str, Any]] = []
        rest = iter(as_samples(samples, status=self._schema.described() | {"input": self._spec.input}))
        while batch := list(islice(rest, MAX_BATCH)):
            inputs, ids = parse_inputs(as_items(batch))
            each_sample(inputs, lambda given: check_input(self._name, self._spec.input, self._schema.types_in(given)))
            vectors, patches = self._encoder.encode(self._schema, inputs), self._encoder.patches(self._schema, inputs)
            served = answers(self._view, vectors, self._spec, coverage, patches=patches, namer=self._encoder.namer)
            if map:
                served.add_maps()
            replies += [dict(each) for each in with_ids(served.predictions, ids)]
        return replies
