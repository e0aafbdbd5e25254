"""Each model's settings and schema, kept in the store and cached here."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from liveforest.errors import Conflict, DamagedFile, InvalidInput, NotFound
from liveforest.forest.planting import make_rules
from liveforest.limits import MAX_FEATURES
from liveforest.models import ModelSpec, Schema
from liveforest.names import check_name
from liveforest.samples import Input, Sample, each_sample
from liveforest.settings import Settings
from liveforest.stream.documents import Document, read_document, update_document
from liveforest.stream.store import Store

from .generations import Generations

log = logging.getLogger(__name__)
SPEC, SCHEMA = "spec", "schema"


def check_kind(name: str, spec: ModelSpec, given: Input) -> None:
    if spec.input not in (None, given.kind):
        raise InvalidInput(f"model {name!r} takes {spec.input}, not {given.kind}. Send {spec.input}.")


class Catalog:
    """Once a model's `input` is known, all of its spec but `tuning` is fixed."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._specs: dict[str, ModelSpec] = {}
        self._schemas: dict[str, Schema] = {}
        self._created_at: dict[str, float] = {}
        self._ignored: set[str] = set()

    def discover(self) -> dict[str, ModelSpec]:
        """All models, creating one for each stream that a producer has started."""
        specs = {}
        for name in self._store.models():
            try:
                specs[name] = self._stored(name) or self.put(name, ModelSpec())
            except (InvalidInput, DamagedFile) as error:  # One model must not stop the others.
                if name not in self._ignored:
                    log.warning("Leaving the samples of %r unread: %s", name[:80], error)
                self._ignored.add(name)
        return specs

    def spec(self, name: str, fresh: bool = False) -> ModelSpec:
        cached = None if fresh else self._specs.get(name)
        spec = cached if cached and cached.input else self._stored(check_name(name))
        if spec is None:
            raise NotFound(f"there is no model {name!r}. Push a sample to create it.")
        return spec

    def put(self, name: str, given: ModelSpec) -> ModelSpec:
        """Create the model, or change its tuning. What `given` leaves out stays as it is."""
        wanted = given.model_dump(exclude_unset=True, exclude_none=True)
        if given.backbone:
            if given.input == "features":
                raise InvalidInput('backbone is for images, but input is "features". Leave one of them out.')
            self.check_backbone(given.backbone)
            wanted["input"] = "image"
            if given.backbone == self._moved_to(check_name(name)):
                del wanted["backbone"]
        if given.forest.memory_mb > self._settings.max_memory_mb:
            raise InvalidInput(
                f"forest.memory_mb is above this server's {self._settings.max_memory_mb:g}. Ask for less."
            )
        if self._stored(check_name(name)) is None:
            self._check_room()
        document = update_document(self._store, name, SPEC, lambda old: self._merged(name, old, wanted))
        self._store.open_queue(name)
        return self._remember(name, document)

    def schema(self, name: str, fresh: bool = False) -> Schema:
        if fresh or name not in self._schemas:
            self._schemas[name] = Schema(**read_document(self._store, name, SCHEMA))
        return self._schemas[name]

    def admit(self, name: str, samples: Sequence[Sample]) -> tuple[ModelSpec, Schema]:
        """Make room for the samples' columns and classes, creating the model if need be, or refuse them all."""
        spec = self._specs.get(name)
        if spec is None or spec.input is None:
            spec = self._stored(check_name(name)) or ModelSpec()
        if spec.input is None:
            self._grown(name, spec.model_copy(update={"input": samples[0].kind}), Schema(), samples)
            try:
                spec = self.put(name, ModelSpec.parse({"input": samples[0].kind}))
            except Conflict:  # Another process had a sample of the other kind first.
                spec = self.spec(name)
        cached = self.schema(name)
        if all(sample.kind == spec.input and cached.covers(sample) for sample in samples):
            return spec, cached

        def change(old: Document) -> Document:
            schema = self._grown(name, spec, Schema(**old), samples)
            return {"columns": list(schema.columns), "named": schema.named, "labels": list(schema.labels)}

        schema = self._schemas[name] = Schema(**update_document(self._store, name, SCHEMA, change))
        return spec, schema

    def _grown(self, name: str, spec: ModelSpec, schema: Schema, samples: Sequence[Sample]) -> Schema:
        def include(sample: Sample) -> None:
            nonlocal schema
            check_kind(name, spec, sample)
            if not schema.covers(sample):
                schema = schema.including(sample)
                make_rules(spec.forest, MAX_FEATURES if sample.image else len(schema.columns))  # Does it fit?

        each_sample(samples, include)
        return schema

    def _stored(self, name: str) -> ModelSpec | None:
        document = read_document(self._store, name, SPEC)
        if document:
            return self._remember(name, document)
        self._specs.pop(name, None)
        self._schemas.pop(name, None)
        return None

    def _remember(self, name: str, document: Document) -> ModelSpec:
        if self._created_at.get(name) != document["created_at"]:  # The store lost the one that was cached.
            self._schemas.pop(name, None)
            self._created_at[name] = document["created_at"]
        spec = self._specs[name] = ModelSpec.parse(document["spec"])
        return spec

    def _merged(self, name: str, old: Document, wanted: dict[str, Any]) -> Document:
        stored = old.get("spec", {})
        if stored.get("input"):
            stored = ModelSpec.parse(stored).model_dump()  # with the options that have been added since
        spec = stored | wanted | {part: stored.get(part, {}) | wanted.get(part, {}) for part in ("forest", "tuning")}
        if stored.get("input"):
            was, now = ({"input": s["input"], "backbone": s["backbone"], **s["forest"]} for s in (stored, spec))
            if changed := next((field for field in now if now[field] != was.get(field)), None):
                move = (
                    f"Move it with `liveforest tune {name} --backbone NAME`, or use" if changed == "backbone" else "Use"
                )
                raise Conflict(
                    f"model {name!r} was created with {changed} {was.get(changed)!r}, and only tuning can change. "
                    f"{move} another model name."
                )
        elif spec.get("input"):
            if spec["input"] == "image":
                spec.setdefault("backbone", self._settings.backbone)
            # Written out in full, so that a later release's defaults cannot change this model.
            spec = ModelSpec.parse(spec).model_dump()
        make_rules(ModelSpec.parse(spec).forest, MAX_FEATURES if spec.get("input") == "image" else 1)  # Does it fit?
        return {"created_at": old.get("created_at", time.time()), "spec": spec}

    def _moved_to(self, name: str) -> str | None:
        """The serving generation's backbone, where tuning has made its trunk."""
        return Generations(self._store, name).describe(self._store.tail(name).generation).backbone

    def check_backbone(self, backbone: str) -> None:
        allowed = dict.fromkeys([self._settings.backbone, *self._settings.allowed_backbones])
        if backbone not in allowed:
            raise InvalidInput(
                f"backbone {backbone!r} is not allowed on this server. Use one of {', '.join(allowed)}, "
                "or add it to LIVEFOREST_ALLOWED_BACKBONES."
            )

    def _check_room(self) -> None:
        names, limit = self._store.models(), self._settings.max_models
        if len(names) >= limit and sum(self._store.get(name, SPEC) is not None for name in names) >= limit:
            raise InvalidInput(f"there are already {limit} models. Use one of them, or raise LIVEFOREST_MAX_MODELS.")
