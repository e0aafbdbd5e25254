"""Creating, resetting and deleting models, and reporting how they are doing."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from anyio import to_thread

from liveforest.data.samples.parts import TEXT
from liveforest.data.schemas.cautions import label_warnings, quantity_warning
from liveforest.encoders.recipe import Recipe
from liveforest.encoders.samples import PART_ENCODERS, Encoder
from liveforest.errors import DamagedFile, InvalidInput, NotFound
from liveforest.records import generation_number
from liveforest.replies import Status
from liveforest.spec import ModelSpec
from liveforest.store.catalog import Catalog, Lost, ModelInfo
from liveforest.store.checkpoints import MANIFEST
from liveforest.store.documents import SCHEMA
from liveforest.store.formats.entries import REASON
from liveforest.store.jobs import STATE, as_outcome, parse_state
from liveforest.store.roles import Registry
from liveforest.workers.ingest.extractor import ERROR
from liveforest.workers.reading.replica import Replica

from .groups import Grouper
from .headline import Headlines
from .progress import Progress

STATUS_KEYS = (SCHEMA, STATE, ERROR, MANIFEST)
SWITCH_PATIENCE_S = 60


def _backbones(info: ModelInfo, trunk: Recipe | None) -> dict[str, str | None]:
    """Those that serve. Without images, `backbone` is the one for text."""
    names = {type: getattr(info.spec, each.backbone_field) for type, each in PART_ENCODERS.items()}
    names |= {trunk.kind: trunk.name} if trunk else {}
    is_text = info.spec.input == TEXT or {part.type for part in info.schema.parts} == {TEXT}
    return {PART_ENCODERS[type].backbone_field: name for type, name in names.items()} | (
        {"backbone": names[TEXT]} if is_text else {}
    )


class Models:
    def __init__(
        self, registry: Registry, catalog: Catalog, progress: Progress, headlines: Headlines, groups: Grouper
    ) -> None:
        self._registry, self._catalog, self._progress = registry, catalog, progress
        self._headlines, self._groups = headlines, groups
        self._last_reasons: dict[str, tuple[tuple[str, int], str | None]] = {}

    def put(self, name: str, spec: ModelSpec) -> Status:
        self._progress.await_settings(self._catalog.put(name, spec))
        return self.status(name)

    async def reset(self, name: str) -> Status:
        await to_thread.run_sync(self._catalog.reset, name)
        await self.take_effect(name)
        return await to_thread.run_sync(self.status, name)

    async def delete(self, name: str) -> None:
        await to_thread.run_sync(self._catalog.delete, name)
        await self.take_effect(name, exists=False)

    async def take_effect(self, name: str, exists: bool = True) -> None:
        """Wait until this process no longer answers from the model as it was."""
        await self._progress.wait_for(name, partial(self._progress.has_followed_all, name), SWITCH_PATIENCE_S, exists)

    def infos(self, wanted: Callable[[str], bool] = lambda name: True) -> list[ModelInfo]:
        infos = []
        for name in filter(wanted, self._registry.names()):
            with suppress(NotFound, Lost, InvalidInput, DamagedFile):  # The directory logs why.
                infos.append(self._catalog.look(name, *STATUS_KEYS))
        return infos

    def status(self, name: str) -> Status:
        return self.status_of(self._catalog.look(name, *STATUS_KEYS))

    def status_of(self, info: ModelInfo) -> Status:
        tail, schema, tuning = info.tail, info.schema, parse_state(info.blobs.get(STATE))
        n_waiting, last_reason = info.store.waiting.count(info.name), self._last_reason(info)
        n_trimmed, n_displaced = info.store.queue.n_trimmed(info.name), info.store.waiting.n_displaced(info.name)
        headline = self._headlines.of(replica := self._progress.replica_of(info) or Replica(info))
        with replica.view.unchanging() as view:
            n_unused = len(schema.columns) - len(
                set(schema.columns.feature_columns()[: view.usable_width(schema.columns.width)])
            )
            sizes, named = view.class_sizes(), info.spec.classes or {}
            classes: dict[str, Any] = {"classes": sorted({*sizes, *named}), "descriptions": named}
            quality: Mapping[str, Any] = headline or view.quality(info.spec)
            status = Status(
                **dict(info.spec) | schema.described() | _backbones(info, view.trunk) | classes,
                new_groups=self._groups.count_new(replica, n_waiting),
                rmse=quality.get("rmse"),
                macro_f1=quality.get("macro_f1"),
                name=info.name,
                samples_learned=view.samples_learned,
                samples_remembered=view.n_remembered,
                warnings=[],
                generation=generation_number(view.generation),
                lag=tail.n_queued + max(0, tail.n_embedded - view.cursor.n_embedded),
                accuracy=quality["accuracy"],
                accuracy_interval=quality.get("accuracy_interval"),
                baseline_accuracy=quality.get("baseline_accuracy"),
                discards=view.n_discards,
                waiting=n_waiting,
                displaced=n_displaced,
                dead_letters=tail.n_dead,
                last_dead_letter=last_reason,
                trimmed=n_trimmed,
                last_tuning=as_outcome(tuning.outcome) if tuning.outcome else None,
                tuning_state=tuning.phase,
                error=self._progress.error_of(info),
            )
        quantity = None if info.spec.task or schema.labels.task else quantity_warning(sizes)
        warnings = [*schema.warnings, *filter(None, [quantity]), *label_warnings(info.name, sizes)]
        if n_trimmed:
            warnings.append(f"{n_trimmed} entries were trimmed from the stream unlearnt. Do not pass MAXLEN to XADD.")
        if named and info.spec.input and not Encoder(info.spec, replica.view.trunk, "cpu").namer:
            warnings.append(
                "the names under classes are not used. They need a text alone, or an image and an untuned text side."
            )
        if n_unused > 0:
            warnings.append(f"{n_unused} new columns are not learnt, as pinned samples need the memory. Unpin some.")
        return status.model_copy(update={"warnings": warnings})

    def _last_reason(self, info: ModelInfo) -> str | None:
        """Read once for each new letter, which may be large."""
        if not info.tail.n_dead:
            return None
        state, known = (info.tail.epoch, info.tail.n_dead), self._last_reasons.get(info.name)
        if known is None or known[0] != state:
            letters = info.store.dead_letters.newest(info.name, 1)
            known = self._last_reasons[info.name] = state, letters[0].fields[REASON].decode() if letters else None
        return known[1]
