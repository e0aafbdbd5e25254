"""Which settings and which samples a model can take."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from liveforest.data.samples.inputs import FILE_TYPES, Sample, each_sample
from liveforest.data.samples.labels import as_number
from liveforest.data.samples.parts import IMAGE, TEXT, unmatched
from liveforest.data.samples.targets import target_of, task_of
from liveforest.data.schemas.proposals import written_as
from liveforest.data.schemas.questions import check_classes
from liveforest.data.schemas.schema import Schema
from liveforest.encoders.samples import Encoder, encoders_for, most_features
from liveforest.errors import Conflict, InvalidInput
from liveforest.settings import Settings
from liveforest.spec import IN_SCHEMA, MIXED, PINS, ModelSpec, check_input

from .tasks.registry import task_named

SpecFields = dict[str, Any]  # as stored: in full once the input is known, and until then only what has been set


def wanted_fields(given: ModelSpec, stored_input: str | None, settings: Settings) -> SpecFields:
    """What a request sets. Naming a backbone or a crop says what the input is."""
    wanted = given.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={*IN_SCHEMA, *PINS})
    is_text = (given.input or stored_input) == "text" or given.backbone in settings.text_backbones
    if given.backbone and is_text:
        wanted["text_backbone"] = wanted.pop("backbone")
    for_images, input = [field for field in ("backbone", "crop") if field in wanted], given.input
    if target_of(given.task).is_located:
        if (other := input or stored_input or ("text" if is_text else IMAGE)) != IMAGE:
            raise InvalidInput(f'the task {given.task} takes images, but input is "{other}". Use another model name.')
        wanted["input"] = input = "image"
    if for_images and input in ("features", "text"):
        raise InvalidInput(f'{for_images[0]} is for images, but input is "{input}". Leave one of them out.')
    if input is None and (for_images or (given.backbone and not given.columns)):
        wanted["input"] = MIXED if for_images and given.text_backbone else "image" if for_images else "text"
    if stored_input == MIXED:  # It may have begun as the kind that a script still states.
        wanted.pop("input", None)
    return wanted


def merged_fields(name: str, stored: SpecFields, wanted: SpecFields, settings: Settings) -> SpecFields:
    """Once a model's `input` is known, all of its spec but `tuning`, `abstain` and `forest.ridge` is fixed."""
    is_settled = bool(stored.get("input"))
    if is_settled:
        stored = ModelSpec.from_stored(stored).as_document()  # with the options that have been added since
    fields = stored | wanted | {part: stored.get(part, {}) | wanted.get(part, {}) for part in ("forest", "tuning")}
    if wanted.get("classes"):  # One that comes again without a description keeps its own.
        old = stored.get("classes") or {}
        fields["classes"] = old | {label: text or old.get(label, "") for label, text in wanted["classes"].items()}
    elif stored.get("classes"):
        fields["classes"] = stored["classes"]
    if is_settled:
        stored["text_backbone"] = stored.get("text_backbone") or wanted.get("text_backbone")  # until text first comes
        _check_only_tuning_changes(name, stored, fields)
    elif fields.get("input"):
        fields = with_input(fields, fields["input"], settings)
    _check_fits(spec := ModelSpec.parse(fields), Schema())
    if wanted.get("classes") and spec.input and not Encoder(spec, None, "cpu").namer:
        fix = f'Create a model with the backbone {settings.naming_backbone} and no "embedding".'
        raise InvalidInput(
            f"backbone {spec.backbone!r} cannot read the names under classes. {fix}"
            if spec.input == IMAGE
            else f'classes by name are for a model whose input is text or image, not "{spec.input}". Leave them out.'
        )
    return fields


def with_input(fields: SpecFields, input: str, settings: Settings) -> SpecFields:
    """In full, with the server's backbones for those that it needs and does not name."""
    needed = (each.backbone_field for each in encoders_for(input))
    usual = settings.model_copy(update={"backbone": settings.naming_backbone}) if fields.get("classes") else settings
    named = {field: fields.get(field) or getattr(usual, field) for field in needed}
    return ModelSpec.parse(fields | named | {"input": input}).as_document()


def input_for(spec: ModelSpec, schema: Schema) -> str | None:
    return MIXED if spec.input == MIXED else schema.input or spec.input


def grown_schema(
    name: str, spec: ModelSpec, old: Schema, samples: Sequence[Sample], batch: Sequence[Sample] = ()
) -> Schema:
    """With room for the samples' columns, parts and classes. If one does not fit, it refuses them all.

    New columns get their types from the whole `batch` that the samples came in.
    """

    schema, batch = old, batch or samples

    def include(sample: Sample) -> None:
        nonlocal schema
        check_input(name, asked, schema.types_in(sample))
        if not schema.covers(sample):
            _check_texts_match(old, schema, sample, batch)
            schema = schema.including(sample)
            _check_fits(spec, schema)
        schema.check_for_learning(sample)

    if not schema.has_samples:
        schema = _with_first_labels(name, spec, schema, samples[0], batch)
    if spec.input in FILE_TYPES:  # Its schema may be from before there were parts.
        schema = schema.with_parts([(spec.input, spec.input)])
    for origin, _ in groupby(sample.origin for sample in batch if sample.origin):
        schema = schema.knowing(origin)
    each_sample(samples, schema.check_spelling)
    if not (spec.task or schema.labels.task):
        known = schema.labels.known
        check_classes(name, [sample.label for sample in (samples if known else batch)], known)
    if schema.labels.target.is_quantity and not schema.has_samples:
        texts = [text for sample in batch if isinstance(text := as_number(sample.label), str)]
        schema = schema.with_columns(schema.columns.with_label_format(written_as("number", texts)))
    schema = schema.proposing(samples, batch, spec.input)
    asked = _type_asked(input_for(spec, schema), schema, samples[0], batch)
    each_sample(samples, include)
    return schema


def _with_first_labels(name: str, spec: ModelSpec, schema: Schema, first: Sample, batch: Sequence[Sample]) -> Schema:
    stated = next((sample.origin.task for sample in batch if sample.origin and sample.origin.task), None)
    implied = task_of(first.label) if isinstance(first.label, list) else None
    return schema.with_task(name, schema.labels.task or spec.task or stated or implied)


def _type_asked(input: str | None, schema: Schema, first: Sample, batch: Sequence[Sample]) -> str:
    """The part that each sample must have, which keeps one that is meant for another model from adding its own.

    It is MIXED, which asks for none, once any sample of the batch has that part together with another.
    """
    asked = input or schema.types_in(first)[-1]
    is_mixed = any(len(each.fields) > 1 and (input is None or asked in schema.types_in(each)) for each in batch)
    return MIXED if is_mixed or (input is None and len(schema.types_in(first)) > 1) else asked


def _check_texts_match(old: Schema, schema: Schema, sample: Sample, batch: Sequence[Sample]) -> None:
    """A new text must have been stated, or come beside one of the model's own in some sample."""
    own = [part.name for part in schema.parts if part.type == TEXT]
    new = [name for name in schema.texts_of(sample) if name not in (*own, *old.columns.types)]
    if own and new and not any(names & {*own} and names & {*new} for names in map(set, map(schema.texts_of, batch))):
        raise InvalidInput(unmatched(new, own))


def _check_fits(spec: ModelSpec, schema: Schema) -> None:
    forest = task_named(schema.labels.task, spec.task).FOREST
    forest.check_fits(spec.forest, most_features(input_for(spec, schema), schema), len(schema.labels.classes))


def _check_only_tuning_changes(name: str, stored: SpecFields, fields: SpecFields) -> None:
    def fixed(spec: SpecFields) -> SpecFields:
        forest = {name: value for name, value in spec["forest"].items() if name != "ridge"}
        names = "input", "backbone", "text_backbone", "embedding", "crop", "resolution", "ignore"
        return {name: spec.get(name) for name in names} | forest

    was, now = fixed(stored), fixed(fields)
    if changed := next((field for field in now if now[field] != was.get(field)), None):
        move = (
            f"Move it with `liveforest tune {name} --backbone NAME`, or use" if changed.endswith("backbone") else "Use"
        )
        had = f"without {changed}" if was.get(changed) is None else f"with {changed} {was[changed]!r}"
        raise Conflict(f"model {name!r} was created {had}, which cannot change. {move} another model name.")
