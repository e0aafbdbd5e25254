"""Which settings and which samples a model can take."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from liveforest.data.parts import IMAGE
from liveforest.data.questions import check_classes
from liveforest.data.samples import Sample, each_sample
from liveforest.data.schema import Schema
from liveforest.encoders.kinds import ENCODERS
from liveforest.errors import Conflict, InvalidInput
from liveforest.forest.rules import memory_capacity
from liveforest.settings import Settings
from liveforest.spec import IN_SCHEMA, PINS, ModelSpec

SpecFields = dict[str, Any]  # as stored: in full once the input is known, and until then only what has been set


def wanted_fields(given: ModelSpec, stored_input: str | None, settings: Settings) -> SpecFields:
    """What a request sets. Naming a backbone or a crop says what the input is."""
    wanted = given.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={*IN_SCHEMA, *PINS})
    is_text = (given.input or stored_input) == "text" or given.backbone in settings.text_backbones
    if given.backbone and is_text:
        wanted["text_backbone"] = wanted.pop("backbone")
    for_images, input = [field for field in ("backbone", "crop") if field in wanted], given.input
    if for_images and input in ("features", "text"):
        raise InvalidInput(f'{for_images[0]} is for images, but input is "{input}". Leave one of them out.')
    if input is None and (for_images or (given.backbone and not given.columns)):
        wanted["input"] = "mixed" if for_images and given.text_backbone else "image" if for_images else "text"
    if stored_input == "mixed":  # It may have begun as the kind that a script still states.
        wanted.pop("input", None)
    return wanted


def merged_fields(name: str, stored: SpecFields, wanted: SpecFields, settings: Settings) -> SpecFields:
    """Once a model's `input` is known, all of its spec but `tuning`, `abstain` and `forest.ridge` is fixed."""
    is_settled = bool(stored.get("input"))
    if is_settled:
        stored = ModelSpec.from_stored(stored).as_document()  # with the options that have been added since
    fields = stored | wanted | {part: stored.get(part, {}) | wanted.get(part, {}) for part in ("forest", "tuning")}
    if is_settled:
        stored["text_backbone"] = stored.get("text_backbone") or wanted.get("text_backbone")  # until text first comes
        _check_only_tuning_changes(name, stored, fields)
    elif fields.get("input"):
        fields = with_input(fields, fields["input"], settings)
    _check_fits(ModelSpec.parse(fields), Schema())
    return fields


def with_input(fields: SpecFields, input: str, settings: Settings) -> SpecFields:
    """In full, with the server's backbones for those that it needs and does not name."""
    defaults = {"backbone": settings.backbone} if input in ("image", "mixed") else {}
    defaults |= {"text_backbone": settings.text_backbone} if input in ("text", "mixed") else {}
    named = {field: fields.get(field) or default for field, default in defaults.items()}
    return ModelSpec.parse(fields | named | {"input": input}).as_document()


def input_for(spec: ModelSpec, schema: Schema) -> str | None:
    return "mixed" if spec.input == "mixed" else schema.input or spec.input


def grown_schema(
    name: str, spec: ModelSpec, schema: Schema, samples: Sequence[Sample], batch: Sequence[Sample] = ()
) -> Schema:
    """With room for the samples' columns and classes. If one does not fit, it refuses them all.

    New columns get their types from the whole `batch` that the samples came in.
    """

    def include(sample: Sample) -> None:
        nonlocal schema
        asked.check_kinds(name, schema.kinds_of(sample))
        if not schema.covers(sample):
            schema = schema.including(sample)
            _check_fits(spec, schema)
        schema.check_for_learning(sample)

    batch = batch or samples
    if not schema.has_samples:
        stated = next((sample.origin.task for sample in batch if sample.origin and sample.origin.task), None)
        implied = "multilabel" if isinstance(samples[0].label, list) else None
        schema = schema.with_task(name, schema.task or spec.task or stated or implied)
    if spec.input == IMAGE:
        schema = schema.with_part(IMAGE)
    for origin, _ in groupby(sample.origin for sample in batch if sample.origin):
        schema = schema.knowing(origin)
    each_sample(samples, schema.check_spelling)
    if not (spec.task or schema.task or schema.are_classes):
        check_classes(name, [sample.label for sample in (samples if schema.labels else batch)], schema.labels)
    if schema.task == "regression" and not schema.has_samples:
        schema = schema.with_label_format([sample.label for sample in batch])
    schema = schema.proposing(samples, batch)
    asked = spec.model_copy(update={"input": _kind_asked(input_for(spec, schema), schema, samples[0], batch)})
    each_sample(samples, include)
    return schema


def _kind_asked(input: str | None, schema: Schema, first: Sample, batch: Sequence[Sample]) -> str:
    """The part that each sample must have, which keeps one that is meant for another model from making this one mixed.

    It is "mixed", which asks for none, once any sample of the batch has that part together with another.
    """
    kind = input or schema.kinds_of(first)[-1]
    is_mixed = any(len(sample.kinds) > 1 and (input is None or kind in schema.kinds_of(sample)) for sample in batch)
    return "mixed" if is_mixed or (input is None and len(schema.kinds_of(first)) > 1) else kind


def _check_fits(spec: ModelSpec, schema: Schema) -> None:
    width = ENCODERS[input_for(spec, schema) or "features"].most_features(schema)
    task = schema.task or spec.task
    options = spec.forest.model_copy(update={"ridge": True}) if task in ("regression", "multilabel") else spec.forest
    memory_capacity(options, width, len(schema.labels) + 16 if task in ("regression", "multilabel") else 0)


def _check_only_tuning_changes(name: str, stored: SpecFields, fields: SpecFields) -> None:
    def fixed(spec: SpecFields) -> SpecFields:
        forest = {name: value for name, value in spec["forest"].items() if name != "ridge"}
        return {name: spec.get(name) for name in ("input", "backbone", "text_backbone", "embedding", "crop")} | forest

    was, now = fixed(stored), fixed(fields)
    if changed := next((field for field in now if now[field] != was.get(field)), None):
        move = (
            f"Move it with `liveforest tune {name} --backbone NAME`, or use" if changed.endswith("backbone") else "Use"
        )
        raise Conflict(
            f"model {name!r} was created with {changed} {was.get(changed)!r}, which cannot change. "
            f"{move} another model name."
        )
