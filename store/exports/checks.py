"""What must hold of a model from a file before it is served. Each failure raises something, mostly ValueError."""

import re
from collections import defaultdict
from typing import get_args

import numpy as np
from pydantic import TypeAdapter

from liveforest.data.cells.calendars import MAX_CALENDARS
from liveforest.data.samples.metadata import as_object, parse_metadata
from liveforest.data.samples.origins import Origin
from liveforest.data.samples.regions import parse_regions
from liveforest.data.samples.targets import target_of
from liveforest.encoders.head import Head
from liveforest.encoders.recipe import Backbone
from liveforest.encoders.samples import PART_ENCODERS
from liveforest.limits import MAX_CLASSES, MAX_FEATURES, MAX_WEIGHT
from liveforest.model.admission import input_for
from liveforest.model.batches import Version
from liveforest.model.ledger import Pushed
from liveforest.model.live import LiveModel
from liveforest.model.tasks.quality import Drift, Scored
from liveforest.model.updates import apply_block
from liveforest.records import FIRST_GENERATION, LEARN, Record, classes_of, generation_number
from liveforest.spec import Embedding

from ..bundle import Bundle
from ..formats.generations import Generation
from ..formats.originals import read_original
from ..streams import BlobsByKey

_GENERATION = re.compile(r"0|[1-9][0-9]{0,8}(-[0-9a-f]{1,32})?")
_POSITION, _DIGEST = re.compile(r"0-[0-9]{1,18}"), re.compile(r"[0-9a-f]{16}")
_AS_GENERATION, _AS_RECORD, _AS_PUSHED = TypeAdapter(Generation), TypeAdapter(Record), TypeAdapter(Pushed)
_AS_OUTCOMES, _AS_DRIFTS = TypeAdapter(list[Scored]), TypeAdapter(list[Drift])
_AS_VERSIONS = TypeAdapter(list[Version])
MAX_SCALE, MAX_FILES = 768, 32


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} are not valid")


def check_bundle(bundle: Bundle, probe: np.ndarray | None) -> None:
    spec, schema, model, generations, _ = bundle
    has_trunk, columns = spec.has_trunk, schema.columns
    _require(
        spec.input and has_trunk == bool(spec.backbone or spec.text_backbone) == (probe is not None),
        "input and backbone",
    )
    # A change of `ridge` waits for the next generation.
    _require(model.forest.options.model_copy(update={"ridge": spec.forest.ridge}) == spec.forest, "forest options")
    _require(len(schema.columns) <= MAX_FEATURES and len(schema.labels.known) <= MAX_CLASSES, "columns and classes")
    _require(sorted(columns.listed) == sorted(columns.places) and len(columns.calendars) <= MAX_CALENDARS, "columns")
    _require(len(set(schema.columns.feature_columns())) == len(schema.columns), "calendars")
    known = {key: value for key, value in schema.described().items() if key in Origin.model_fields and value}
    Origin.parse(known | {"warnings": schema.warnings})
    _require(len(schema.file_sizes) <= MAX_FILES, "files")
    ids = [*(generation.id for generation, _ in generations), FIRST_GENERATION]
    _require(model.generation == ids[0], "generations")
    for (generation, backbone), previous in zip(generations, ids[1:], strict=True):
        _check_generation(generation, backbone, previous, has_trunk)
    _require(
        input_for(spec, schema) == spec.input and schema.labels.target.task == model.task.target.task, "parts and task"
    )
    _require(target_of(spec.task).is_located == model.task.target.is_located, "settings and task")
    _require(all(type in PART_ENCODERS and 0 <= after <= columns.width for type, _, after in schema.parts), "parts")
    width = schema.columns.width + (0 if probe is None else len(probe) * max(1, len(schema.parts)))  # at most
    _check_head(model.head)
    _require(not len(model.head.columns) or model.head.columns[-1] < width, "heads")
    _check_records(model)
    _check_scores(model)
    _require(set(model.forest.labels) <= schema.labels.known.keys(), "classes")
    if model.task.can_answer:
        _try_out(model.copy(), np.zeros((1, width)))


def _check_generation(generation: Generation, backbone: Backbone, previous: str, has_trunk: bool) -> None:
    _AS_GENERATION.validate_python(generation._replace(scales=tuple(generation.scales)), strict=True)
    ids = (generation.id, generation.fallback, generation.trunk or FIRST_GENERATION)
    _require(all(map(_GENERATION.fullmatch, ids)) and generation.previous == previous, "generations")
    _require(generation_number(generation.id) > generation_number(previous), "generations")
    _check_head(backbone.head)
    if trunk := backbone.trunk:
        _require(trunk.kind in PART_ENCODERS and has_trunk and trunk.embedding in get_args(Embedding), "trunks")
        _require(type(trunk.name) is str and len(trunk.scales) <= 4 and len(trunk.pooled) <= 8, "trunks")
        _require(all(type(scale) is int and 0 < scale <= MAX_SCALE for scale in trunk.scales), "scales")


def _check_head(head: Head) -> None:
    (n,), (rank, _), (m, _) = head.columns.shape, head.weight.shape, head.rotation.shape
    _require(head.columns.dtype == np.int64 and (np.diff(head.columns, prepend=-1) > 0).all(), "heads")
    _require(
        [array.shape for array in head[1:]] == [(n,), (n,), (rank, n), (m, rank), (1,), (1,)] and rank <= m <= n,
        "heads",
    )
    _require(all(np.isfinite(array).all() for array in head) and (head.scale > 0).all(), "heads")


def _check_records(model: LiveModel) -> None:
    memory, records = model.forest.memory, [kept.record for kept in model.memory.remembered.values()]
    slots, counts = memory.slots(), (model.samples_learned, model.cursor.n_embedded)
    _require(list(model.memory.remembered) == memory.samples.number[slots].tolist(), "remembered samples")
    _require(all(isinstance(record.label, model.task.target.type) for record in records), "labels")
    members = defaultdict[str, list[int]](list)
    for slot, record in zip(slots.tolist(), records, strict=True):
        for label in classes_of(record.label):
            members[label].append(slot)
    for label, own in members.items():
        _require(label in model.forest.labels and model.task.members(label).tolist() == own, "labels")
    _require(all(type(count) is int and 0 <= count < 2**53 for count in counts), "counts")
    _require(
        all(
            type(hit) is bool
            for hit in (*model.task.quality.hits, *(kept.hit for kept in model.memory.remembered.values()))
        ),
        "hits",
    )
    _require(len(model.memory.positions()) == len(records), "positions")
    for record in records:
        _AS_RECORD.validate_python(record, strict=True)
        _require(_POSITION.fullmatch(record.position) and _DIGEST.fullmatch(record.digest), "positions and digests")
        _require(record.patches is None and parse_regions(record.regions) == record.regions, "regions")
        _require(record.op == LEARN and 0 < record.weight <= MAX_WEIGHT and 0 <= record.size < 2**32, "records")
        versions = _AS_VERSIONS.validate_python([tuple(each) for each in record.earlier or ()])
        for shown, pushed_label, metadata in [*versions, (record.label, record.pushed_label, record.metadata)]:
            _require(all(isinstance(each, model.task.target.type) for each in (shown, pushed_label)), "labels")
            _require(parse_metadata(as_object(metadata)) == metadata, "metadata")
    _require(not model.standing.all() and model.erased_after == -1, "edits")
    for id, pushed in model.ledger.pushed.items():
        _AS_PUSHED.validate_python(pushed, strict=True)
        _require(type(id) is str and _POSITION.fullmatch(pushed.position), "ids")


def _check_scores(model: LiveModel) -> None:
    quality = model.task.quality
    _AS_OUTCOMES.validate_python(list(quality.outcomes), strict=True)
    _AS_DRIFTS.validate_python(list(quality.drifts), strict=True)
    _require(type(quality.n_scored) is int and 0 <= quality.n_scored < 2**53, "counts")


def _try_out(model: LiveModel, vectors: np.ndarray) -> None:
    features = model.head.apply(vectors)
    _require(features.shape[1] >= model.forest.n_features, "columns")
    _require(np.isfinite(model.predict(vectors)).all(), "leaves")
    label = model.memory.records()[0].label if model.memory.remembered else model.forest.labels[0]
    apply_block(model, [Record(LEARN, "1-0", None, label, 1.0, "0" * 16)], features[:, : model.forest.n_features])


def check_originals(originals: BlobsByKey) -> None:
    for data in originals.values():
        if (original := read_original(data)).cells or original.parts:
            original.as_input()
