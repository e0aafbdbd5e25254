"""Which settings and which samples a model can take."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from liveforest.data.samples import Sample, each_sample
from liveforest.data.schema import Schema
from liveforest.encoders.image import ImageEncoder
from liveforest.encoders.kinds import ENCODERS, kind_of
from liveforest.errors import Conflict, InvalidInput
from liveforest.forest.rules import memory_capacity
from liveforest.settings import Settings
from liveforest.spec import IN_SCHEMA, ModelSpec

SpecFields = dict[str, Any]  # as stored: in full once the input is known, and until then only what has been set


def wanted_fields(given: ModelSpec) -> SpecFields:
    """What a request sets. Naming a backbone or a crop says that the input is images."""
    wanted = given.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={*IN_SCHEMA, "weights"})
    for field in ("backbone", "crop"):
        if field in wanted and wanted.setdefault("input", ImageEncoder.kind) != ImageEncoder.kind:
            raise InvalidInput(f'{field} is for images, but input is "{given.input}". Leave one of them out.')
    if given.columns and wanted.get("input") == ImageEncoder.kind:
        raise InvalidInput("columns is for features, but the input is images. Leave it out.")
    return wanted


def merged_fields(name: str, stored: SpecFields, wanted: SpecFields, settings: Settings) -> SpecFields:
    """Once a model's `input` is known, all of its spec but `tuning`, `abstain` and `forest.ridge` is fixed."""
    is_settled = bool(stored.get("input"))
    if is_settled:
        stored = ModelSpec.from_stored(stored).as_document()  # with the options that have been added since
    fields = stored | wanted | {part: stored.get(part, {}) | wanted.get(part, {}) for part in ("forest", "tuning")}
    if is_settled:
        _check_only_tuning_changes(name, stored, fields)
    elif fields.get("input"):
        if ENCODERS[fields["input"]].has_trunk:
            fields.setdefault("backbone", settings.backbone)
        fields = ModelSpec.parse(fields).as_document()
    _check_fits(ModelSpec.parse(fields), Schema())
    return fields


def grown_schema(
    name: str, spec: ModelSpec, schema: Schema, samples: Sequence[Sample], batch: Sequence[Sample] = ()
) -> Schema:
    """With room for the samples' columns and classes. If one does not fit, it refuses them all.

    New columns get their types from the whole `batch` that the samples came in.
    """

    def include(sample: Sample) -> None:
        nonlocal schema
        spec.check_kind(name, sample.kind)
        if not schema.covers(sample):
            schema = schema.including(sample)
            _check_fits(spec, schema)
        schema.read(sample)

    batch = batch or samples
    for origin, _ in groupby(sample.origin for sample in batch if sample.origin):
        schema = schema.knowing(origin)
    schema = schema.proposing(samples, batch)
    each_sample(samples, include)
    return schema


def _check_fits(spec: ModelSpec, schema: Schema) -> None:
    memory_capacity(spec.forest, kind_of(spec).most_features(schema))


def _check_only_tuning_changes(name: str, stored: SpecFields, fields: SpecFields) -> None:
    def fixed(spec: SpecFields) -> SpecFields:
        forest = {name: value for name, value in spec["forest"].items() if name != "ridge"}
        return {name: spec.get(name) for name in ("input", "backbone", "embedding", "crop")} | forest

    was, now = fixed(stored), fixed(fields)
    if changed := next((field for field in now if now[field] != was.get(field)), None):
        move = f"Move it with `liveforest tune {name} --backbone NAME`, or use" if changed == "backbone" else "Use"
        raise Conflict(
            f"model {name!r} was created with {changed} {was.get(changed)!r}, which cannot change. "
            f"{move} another model name."
        )
