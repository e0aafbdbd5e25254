"""Each model's settings and schema, as the store has them."""

import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, reduce
from typing import NamedTuple

from liveforest.data.samples.inputs import Sample, each_sample
from liveforest.data.samples.origins import Origin
from liveforest.data.samples.parts import TEXT
from liveforest.data.samples.targets import Target, target_of
from liveforest.data.schemas.preprocessing import Preprocessing
from liveforest.data.schemas.schema import Schema
from liveforest.errors import Conflict, InvalidInput, NotFound, Unavailable
from liveforest.model.admission import (
    SpecFields,
    grown_schema,
    input_for,
    merged_fields,
    wanted_fields,
    with_input,
)
from liveforest.model.tasks.registry import task_named
from liveforest.settings import Settings
from liveforest.spec import FEATURES, MIXED, PINS, ModelSpec, Weights, check_name

from .documents import SCHEMA, SPEC, Document, dump_document, parse_document, update_document
from .fences import Fence, Outdated
from .generations import Generations
from .roles import Store
from .schemas import change_schema, needs_upgrade, parse_schema, upgrade_schema
from .streams import BlobsByKey, Tail

RESCUE_PATIENCE_S = 20


class Lost(Unavailable):
    """The store no longer has a model that nobody deleted. Its learner is likely to put it back."""


class Deleted(NotFound):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"model {name!r} was deleted. To use the name again, PUT it or run `liveforest create {name}`."
        )


class Taken(Conflict):
    def __init__(self, name: str) -> None:
        super().__init__(f"there is already a model {name!r}. Delete it first, or use another name.")


def new_epoch() -> str:
    return secrets.token_hex(8)


def spec_document(spec: ModelSpec) -> bytes:
    return dump_document({"created_at": time.time(), "spec": spec.as_document()})


@lru_cache(1024)
def _parse_spec(data: bytes | None) -> tuple[ModelSpec, float]:
    document = parse_document(SPEC, data)
    return ModelSpec.from_stored(document.get("spec", {})), document.get("created_at", 0)


class ModelInfo(NamedTuple):
    """A model as the store had it at one moment."""

    name: str
    spec: ModelSpec
    created_at: float
    tail: Tail
    blobs: BlobsByKey  # of those that were asked for
    store: Store  # which refuses writes once the model has been reset or deleted

    @property
    def schema(self) -> Schema:
        return parse_schema(self.blobs.get(SCHEMA))

    @property
    def target(self) -> Target:
        """It needs the SCHEMA."""
        return target_of(self.schema.labels.task, self.spec.task)


class Catalog:
    """Looks models up, creates them, and admits their samples' columns and classes."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.known: dict[str, bool] = {}  # the models that this process has seen, and whether they had an input
        self._store = store
        self._settings = settings
        self._missing_since: dict[str, float] = {}

    def look(self, name: str, *keys: str) -> ModelInfo:
        """With these blobs. If a producer has started the model's stream, that creates it."""
        tail, blobs = self._store.registry.survey([check_name(name)], [SPEC, *keys])[name]
        if self.is_unclaimed(name, tail, blobs):
            if not blobs:
                self._check_room()
            self._store.registry.create(name, new_epoch())
            self.announce(name)
            tail, blobs = self._store.registry.survey([name], [SPEC, *keys])[name]
        info = self.info(name, tail, blobs)
        if needs_upgrade(blobs.get(SCHEMA)):
            return info._replace(blobs=blobs | {SCHEMA: upgrade_schema(info.store, name, blobs[SCHEMA])})
        return info

    def announce(self, name: str) -> None:
        """That it has been made, changed or removed. Without this, other processes notice within a second."""
        with suppress(Unavailable):
            self._store.registry.announce(name)

    def is_unclaimed(self, name: str, tail: Tail, blobs: BlobsByKey) -> bool:
        """Whether it is a producer's new stream, or a stored model that has no epoch yet."""
        return not (tail.epoch or tail.deleted) and (bool(blobs) or (tail.n_queued > 0 and not self._is_lost(name)))

    def info(self, name: str, tail: Tail, blobs: BlobsByKey) -> ModelInfo:
        if tail.epoch:
            spec, created_at = _parse_spec(blobs.get(SPEC))
            self.known[name] = spec.input is not None
            self._missing_since.pop(name, None)
            return ModelInfo(name, spec, created_at, tail, blobs, self._store.fenced(Fence(tail.epoch)))
        if not tail.deleted and self._is_lost(name):
            raise Lost(f"the store has lost model {name!r}, which is being put back from memory. Try again.")
        self.known.pop(name, None)
        if tail.deleted:
            raise Deleted(name)
        raise NotFound(f"there is no model {name!r}. Push a sample to create it.")

    def put(self, name: str, given: ModelSpec, revive: bool = True) -> ModelInfo:
        """Create the model, or change its tuning or thresholds. What `given` leaves out stays as it is."""
        self.check_allowed(given)
        Schema().stating(name, given)  # It refuses a format that no model could take.
        try:
            info = self.look(name)
        except NotFound:
            self._merged(name, {}, wanted_fields(given, None, self._settings))  # A refusal creates nothing.
            self._check_room()
            self._store.registry.create(name, new_epoch(), revive)
            info = self.look(name)
        wanted = wanted_fields(given, info.spec.input, self._settings)
        serving = Generations(self._store.blobs, name).describe(info.tail.generation).backbone
        for field in ("backbone", "text_backbone"):
            if serving and wanted.get(field) == serving:
                del wanted[field]  # Tuning has moved the model to it.
        if given.for_some_tasks() or given.abstain:
            task_named(given.task, self.look(name, SCHEMA).target.task).check_settings(given)
        if given.columns or given.formats or given.label_column or given.task:
            self._merged(name, parse_document(SPEC, info.blobs.get(SPEC)), wanted)  # A refusal changes nothing.
            self._change_schema(self.look(name, SCHEMA), lambda old: old.stating(name, given))
        update_document(info.store.blobs, name, SPEC, lambda old: self._merged(name, old, wanted))
        self.announce(name)
        return self.look(name, SCHEMA)

    def pin_weights(self, info: ModelInfo, pins: dict[str, Weights]) -> ModelInfo:
        """Unless another process has been first."""

        def pin(old: Document) -> Document:
            if "spec" not in old:  # It has been deleted or reset meanwhile.
                raise Outdated(info.name)
            return old | {"spec": {field: each.model_dump() for field, each in pins.items()} | old["spec"]}

        document = update_document(info.store.blobs, info.name, SPEC, pin)
        return info._replace(spec=ModelSpec.from_stored(document["spec"]))

    def reset(self, name: str) -> None:
        info = self.look(name)
        blobs = (
            {SPEC: spec_document(info.spec.model_copy(update=dict.fromkeys(PINS)))} if info.spec.input else info.blobs
        )
        info.store.registry.reset(name, new_epoch(), blobs)
        self.announce(name)

    def delete(self, name: str) -> None:
        tail, blobs = self._store.registry.survey([check_name(name)], [SPEC])[name]
        if tail.deleted or not (blobs or tail.n_queued):  # A model that cannot be read can still be deleted.
            self.info(name, tail, blobs)
        self._store.registry.erase(name)
        self.known.pop(name, None)
        self.announce(name)

    def create_for(self, name: str, samples: Sequence[Sample]) -> ModelInfo:
        """A model with defaults, unless it would refuse its first samples."""
        grown_schema(name, ModelSpec(), Schema(), samples)
        return self.put(name, ModelSpec(), revive=False)

    def admit(self, info: ModelInfo, samples: Sequence[Sample], batch: Sequence[Sample] = ()) -> ModelInfo:
        """Make room for the samples' columns and classes, or refuse them all. `info` must have the SCHEMA."""
        name, spec, schema = info.name, info.spec, info.schema

        def is_covered(sample: Sample) -> bool:
            is_taken = spec.input in (MIXED, *schema.types_in(sample))
            return is_taken and schema.covers(sample) and schema.knows(sample.origin)

        if not all(each_sample(samples, is_covered)):
            info = self._change_schema(info, lambda old: grown_schema(name, spec, old, samples, batch))
        else:
            each_sample(samples, schema.check_for_learning)
        return info if input_for(spec, info.schema) == spec.input else self._follow_schema(info)

    def _follow_schema(self, info: ModelInfo) -> ModelInfo:
        """Give the model the input that its schema needs, which no block may be embedded without."""

        def follow(old: Document) -> Document:
            fields = old.get("spec", {})
            if was := fields.get("input"):
                fields = ModelSpec.from_stored(fields).as_document()
            input = info.schema.input or FEATURES
            if was not in (None, input) and (was, input) != (FEATURES, TEXT):
                input = MIXED  # Another process may know of more parts than this one.
            return {"created_at": old.get("created_at", time.time()), "spec": with_input(fields, input, self._settings)}

        document = update_document(info.store.blobs, info.name, SPEC, follow)
        self.announce(info.name)
        return info._replace(spec=ModelSpec.from_stored(document["spec"]))

    def change_preprocessing(self, info: ModelInfo, change: Callable[[Preprocessing], Preprocessing]) -> ModelInfo:
        """`info` must have the SCHEMA."""
        return self._change_schema(info, lambda old: replace(old, preprocessing=change(old.preprocessing)))

    def _change_schema(self, info: ModelInfo, change: Callable[[Schema], Schema]) -> ModelInfo:
        return info._replace(blobs=info.blobs | {SCHEMA: dump_document(change_schema(info.store, info.name, change))})

    def with_input(self, info: ModelInfo, input: str) -> ModelInfo:
        """As it would be, had its first sample been of this kind. Nothing is stored."""
        fields = parse_document(SPEC, info.blobs.get(SPEC)).get("spec", {})
        return info._replace(spec=ModelSpec.parse(with_input(fields, input, self._settings)))

    def admit_unlabelled(self, info: ModelInfo, inputs: Sequence[Sample]) -> ModelInfo:
        """A new model takes its columns' types from them and, if they are texts or images alone, its input."""
        origins = [Origin(columns=each.origin.columns, formats=each.origin.formats) for each in inputs if each.origin]
        if info.schema.has_samples and all(map(info.schema.knows, origins)):
            return info

        def admit(schema: Schema) -> Schema:
            if (schema := reduce(Schema.knowing, origins, schema)).has_samples:
                return schema
            schema = schema.proposing(inputs, inputs, info.spec.input)
            if info.spec.classes and not schema.lone_type_in(inputs[0]):
                parts = [*schema.columns.without_ignored(inputs[0].cells or {}), *inputs[0].parts]
                raise InvalidInput(
                    f"names of classes need one text or one image, but this has {', '.join(parts[:9]) or 'neither'}. "
                    "Make the text's type text, and that of the others ignored. Or keep them with --metadata COLUMN."
                )
            return schema

        info = self._change_schema(info, admit)
        if info.spec.input is None and (input := info.schema.lone_type_in(inputs[0])):
            return self.put(info.name, ModelSpec.parse({"input": input}), revive=False)
        return info

    def admit_labels(self, info: ModelInfo, labels: Sequence[str]) -> None:
        """For corrections, which bring no sample."""

        def add(schema: Schema) -> Schema:
            schema = schema if schema.has_samples else schema.with_task(info.name, info.spec.task)
            return schema.with_classes([*schema.labels.classes, *labels])

        self._change_schema(info, add)

    def check_allowed(self, spec: ModelSpec) -> None:
        for backbone in filter(None, (spec.backbone, spec.text_backbone)):
            self.check_backbone(backbone)
        if spec.forest.memory_mb > self._settings.max_memory_mb:
            raise InvalidInput(
                f"forest.memory_mb is above this server's {self._settings.max_memory_mb:g}. Ask for less."
            )

    def check_backbone(self, backbone: str) -> None:
        allowed = dict.fromkeys(
            [
                self._settings.backbone,
                *self._settings.allowed_backbones,
                self._settings.naming_backbone,
                *self._settings.text_backbones,
            ]
        )
        if backbone not in allowed:
            raise InvalidInput(
                f"backbone {backbone!r} is not allowed on this server. Use one of {', '.join(allowed)}, "
                "or add it to LIVEFOREST_ALLOWED_BACKBONES or, for text, LIVEFOREST_ALLOWED_TEXT_BACKBONES."
            )

    def check_vacant(self, name: str) -> None:
        if self._store.registry.tail(check_name(name)).epoch:
            raise Taken(name)
        self._check_room()

    def check_count(self, n_models: int) -> None:
        if n_models >= (limit := self._settings.max_models):
            raise InvalidInput(f"there are already {limit} models. Delete one, or raise LIVEFOREST_MAX_MODELS.")

    def _check_room(self) -> None:
        if len(names := self._store.registry.names()) >= self._settings.max_models:
            self.check_count(sum(bool(tail.epoch) for tail, _ in self._store.registry.survey(names, []).values()))

    def _is_lost(self, name: str) -> bool:
        """For a name that the store does not have. Creating it anew at once would beat the rescue."""
        if not self.known.get(name):
            return False
        return time.monotonic() - self._missing_since.setdefault(name, time.monotonic()) < RESCUE_PATIENCE_S

    def _merged(self, name: str, old: Document, wanted: SpecFields) -> Document:
        fields = merged_fields(name, old.get("spec", {}), wanted, self._settings)
        return {"created_at": old.get("created_at", time.time()), "spec": fields}
