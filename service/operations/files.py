"""The files that a model has been taught from."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

from anyio import CapacityLimiter, to_thread

from liveforest.data.samples.metadata import as_object, as_text
from liveforest.replies import Comparison
from liveforest.store.catalog import Catalog
from liveforest.store.documents import SCHEMA

from .comparison import Comparer
from .progress import Progress

N_LISTED = 200


class Files:
    def __init__(self, catalog: Catalog, progress: Progress) -> None:
        self._catalog, self._progress = catalog, progress
        self._few = CapacityLimiter(2)  # Each comparison holds all of its model's records.

    async def compare(self, name: str, items: Iterable[Any], file: str | None) -> Comparison:
        """With all that has been pushed so far, unless the model is not learning it."""
        await self._progress.wait_until_learnt(name, None)
        return await to_thread.run_sync(partial(self._compare, name, items, file), limiter=self._few)

    def _compare(self, name: str, items: Iterable[Any], file: str | None) -> Comparison:
        return Comparer(self._progress.caught_up(name), self._catalog.look(name, SCHEMA).schema).compare(items, file)

    def listed(self, name: str) -> dict[str, int]:
        """How many remembered samples each has, for those with the most."""
        with self._progress.caught_up(name).view.unchanging() as view:
            by_metadata = Counter(record.metadata for record in view.records(view.select()))
        sizes = Counter[str]()
        for metadata, n in by_metadata.items():
            if (file := as_object(metadata).get("file")) is not None:
                sizes[as_text(file)] += n
        return dict(sizes.most_common(N_LISTED))
