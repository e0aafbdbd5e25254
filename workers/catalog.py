"""Each model's settings and schema, as the store has them."""

import secrets
import threading
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from liveforest.errors import Conflict, InvalidInput, NotFound, Unavailable
from liveforest.forest.planting import make_rules
from liveforest.limits import MAX_FEATURES
from liveforest.models import ModelSpec, Schema
from liveforest.names import check_name
from liveforest.samples import Sample, each_sample
from liveforest.settings import Settings
from liveforest.stream.documents import Document, dump_document, parse_document, update_document
from liveforest.stream.store import Blobs, Fence, Store, Tail

from .generations import Generations

SPEC, SCHEMA = "spec", "schema"
RESCUE_PATIENCE_S = 20


class Lost(Unavailable):
    """The store no longer has a model that nobody deleted. A follower is likely to put it back."""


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
    return ModelSpec.parse(document.get("spec", {})), document.get("created_at", 0)


@lru_cache(256)
def parse_schema(data: bytes | None) -> Schema:
    return Schema(**parse_document(SCHEMA, data))


class Card(NamedTuple):
    """A model as the store had it at one moment."""

    name: str
    spec: ModelSpec
    created_at: float
    tail: Tail
    blobs: Blobs  # of those that were asked for
    store: Store  # which refuses writes once the model has been reset or deleted

    @property
    def schema(self) -> Schema:
        return parse_schema(self.blobs.get(SCHEMA))


class Catalog:
    """Once a model's `input` is known, all of its spec but `tuning` and `abstain` is fixed."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.known: dict[str, bool] = {}  # the models that this process has seen, and whether they had an input
        self.changed = threading.Event()  # This process has made, changed or removed one.
        self._store = store
        self._settings = settings
        self._missing_since: dict[str, float] = {}

    def look(self, name: str, *keys: str) -> Card:
        """With these blobs. If a producer has started the model's stream, that creates it."""
        tail, blobs = self._store.survey([check_name(name)], [SPEC, *keys])[name]
        if self.is_unclaimed(name, tail, blobs):
            if not blobs:
                self._check_room()
            self._store.create(name, new_epoch())
            self.changed.set()
            tail, blobs = self._store.survey([name], [SPEC, *keys])[name]
        return self.card(name, tail, blobs)

    def is_unclaimed(self, name: str, tail: Tail, blobs: Blobs) -> bool:
        """Whether it is a producer's new stream, or a model from a release that had no epochs."""
        return not (tail.epoch or tail.deleted) and (bool(blobs) or (tail.n_queued > 0 and not self._is_lost(name)))

    def card(self, name: str, tail: Tail, blobs: Blobs) -> Card:
        if tail.epoch:
            spec, created_at = _parse_spec(blobs.get(SPEC))
            self.known[name] = spec.input is not None
            self._missing_since.pop(name, None)
            return Card(name, spec, created_at, tail, blobs, self._store.fenced(Fence(tail.epoch)))
        if not tail.deleted and self._is_lost(name):
            raise Lost(f"the store has lost model {name!r}, which is being put back from memory. Try again.")
        self.known.pop(name, None)
        if tail.deleted:
            raise Deleted(name)
        raise NotFound(f"there is no model {name!r}. Push a sample to create it.")

    def put(self, name: str, given: ModelSpec, revive: bool = True) -> Card:
        """Create the model, or change its tuning or thresholds. What `given` leaves out stays as it is."""
        wanted = given.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        if for_images := "backbone" if given.backbone else "crop" if given.crop else None:
            if given.input == "features":
                raise InvalidInput(f'{for_images} is for images, but input is "features". Leave one of them out.')
            wanted["input"] = "image"
        self.check_allowed(given)
        try:
            card = self.look(name)
        except NotFound:
            self._merged(name, {}, wanted)  # first, so that a refusal creates nothing
            self._check_room()
            self._store.create(name, new_epoch(), revive)
            card = self.look(name)
        if given.backbone and given.backbone == Generations(self._store, name).describe(card.tail.generation).backbone:
            del wanted["backbone"]  # Tuning has moved the model to it.
        update_document(card.store, name, SPEC, lambda old: self._merged(name, old, wanted))
        self.changed.set()
        return self.look(name, SCHEMA)

    def reset(self, name: str) -> None:
        card = self.look(name)
        card.store.reset(name, new_epoch(), {SPEC: spec_document(card.spec)} if card.spec.input else card.blobs)
        self.changed.set()

    def delete(self, name: str) -> None:
        tail, blobs = self._store.survey([check_name(name)], [SPEC])[name]
        if tail.deleted or not (blobs or tail.n_queued):  # A model that cannot be read can still be deleted.
            self.card(name, tail, blobs)
        self._store.erase(name)
        self.known.pop(name, None)
        self.changed.set()

    def create_for(self, name: str, samples: Sequence[Sample]) -> Card:
        """A model with defaults, unless it would refuse its first samples."""
        _grown(name, ModelSpec.parse({"input": samples[0].kind}), Schema(), samples)
        return self.put(name, ModelSpec(), revive=False)

    def admit(self, card: Card, samples: Sequence[Sample]) -> Card:
        """Make room for the samples' columns and classes, or refuse them all. The card must have the SCHEMA."""
        name, spec = card.name, card.spec
        if spec.input is None:
            wanted = {"input": samples[0].kind}
            _grown(name, spec.model_copy(update=wanted), Schema(), samples)

            def settle(old: Document) -> Document:  # Another process may have had a sample of the other kind first.
                return old if old.get("spec", {}).get("input") else self._merged(name, old, wanted)

            spec = ModelSpec.parse(update_document(card.store, name, SPEC, settle)["spec"])
            card = card._replace(spec=spec)
            self.changed.set()
        schema = card.schema
        if all(sample.kind == spec.input and schema.covers(sample) for sample in samples):
            return card
        document = update_document(
            card.store, name, SCHEMA, lambda old: _grown(name, spec, Schema(**old), samples).as_document()
        )
        return card._replace(blobs=card.blobs | {SCHEMA: dump_document(document)})

    def admit_labels(self, card: Card, labels: Sequence[str]) -> None:
        """For corrections, which bring no sample."""

        def add(old: Document) -> Document:
            return Schema(**old).with_labels([*old.get("labels", ()), *labels]).as_document()

        update_document(card.store, card.name, SCHEMA, add)

    def check_allowed(self, spec: ModelSpec) -> None:
        if spec.backbone:
            self.check_backbone(spec.backbone)
        if spec.forest.memory_mb > self._settings.max_memory_mb:
            raise InvalidInput(
                f"forest.memory_mb is above this server's {self._settings.max_memory_mb:g}. Ask for less."
            )

    def check_backbone(self, backbone: str) -> None:
        allowed = dict.fromkeys([self._settings.backbone, *self._settings.allowed_backbones])
        if backbone not in allowed:
            raise InvalidInput(
                f"backbone {backbone!r} is not allowed on this server. Use one of {', '.join(allowed)}, "
                "or add it to LIVEFOREST_ALLOWED_BACKBONES."
            )

    def check_vacant(self, name: str) -> None:
        if self._store.tail(check_name(name)).epoch:
            raise Taken(name)
        self._check_room()

    def check_count(self, n_models: int) -> None:
        if n_models >= (limit := self._settings.max_models):
            raise InvalidInput(f"there are already {limit} models. Delete one, or raise LIVEFOREST_MAX_MODELS.")

    def _check_room(self) -> None:
        if len(names := self._store.models()) >= self._settings.max_models:
            self.check_count(sum(bool(tail.epoch) for tail, _ in self._store.survey(names, []).values()))

    def _is_lost(self, name: str) -> bool:
        """For a name that the store does not have. Creating it anew at once would beat the rescue."""
        if not self.known.get(name):
            return False
        return time.monotonic() - self._missing_since.setdefault(name, time.monotonic()) < RESCUE_PATIENCE_S

    def _merged(self, name: str, old: Document, wanted: dict[str, Any]) -> Document:
        stored = old.get("spec", {})
        if stored.get("input"):
            stored = ModelSpec.parse(stored).as_document()  # with the options that have been added since
        spec = stored | wanted | {part: stored.get(part, {}) | wanted.get(part, {}) for part in ("forest", "tuning")}
        if stored.get("input"):
            _check_only_tuning_changes(name, stored, spec)
        elif spec.get("input"):
            if spec["input"] == "image":
                spec.setdefault("backbone", self._settings.backbone)
            spec = ModelSpec.parse(spec).as_document()
        make_rules(ModelSpec.parse(spec).forest, MAX_FEATURES if spec.get("input") == "image" else 1)  # Does it fit?
        return {"created_at": old.get("created_at", time.time()), "spec": spec}


def _check_only_tuning_changes(name: str, stored: dict[str, Any], spec: dict[str, Any]) -> None:
    was, now = (
        {"input": s["input"], "backbone": s["backbone"], "crop": s.get("crop"), **s["forest"]} for s in (stored, spec)
    )
    if changed := next((field for field in now if now[field] != was.get(field)), None):
        move = f"Move it with `liveforest tune {name} --backbone NAME`, or use" if changed == "backbone" else "Use"
        raise Conflict(
            f"model {name!r} was created with {changed} {was.get(changed)!r}, and only tuning and abstain can change. "
            f"{move} another model name."
        )


def _grown(name: str, spec: ModelSpec, schema: Schema, samples: Sequence[Sample]) -> Schema:
    def include(sample: Sample) -> None:
        nonlocal schema
        spec.check_kind(name, sample)
        if not schema.covers(sample):
            schema = schema.including(sample)
            make_rules(spec.forest, MAX_FEATURES if sample.image else len(schema.columns))  # Does it fit?

    each_sample(samples, include)
    return schema
