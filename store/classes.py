"""Keeping a model's schema, names and thresholds in step with its classes."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from .catalog import ModelInfo
from .documents import SPEC, Document, update_document
from .schemas import change_schema


def rename_class(info: ModelInfo, old: str, new: str, is_merge: bool) -> None:
    """A class that is merged takes the other's threshold."""
    if old != new:
        change_schema(info.store, info.name, lambda schema: replace(schema, labels=schema.labels.renaming(old, new)))
        _move_thresholds(info, {old: None if is_merge else new})


def forget_classes(info: ModelInfo, labels: Collection[str]) -> None:
    change_schema(info.store, info.name, lambda schema: replace(schema, labels=schema.labels.without(labels)))
    _move_thresholds(info, dict.fromkeys(labels))


def forget_names(info: ModelInfo, labels: Collection[str]) -> None:
    """Of classes that still have samples."""
    _move_thresholds(info, dict.fromkeys(labels))


def _move_thresholds(info: ModelInfo, moves: Mapping[str, str | None]) -> None:
    def moved(thresholds: Mapping[str, Any]) -> dict[str, Any]:
        return {new: least for old, least in thresholds.items() if (new := moves.get(old, old)) is not None}

    def change(document: Document) -> Document:
        spec = document.get("spec", {})
        spec |= {field: moved(spec[field]) for field in ("classes", "thresholds", "min_recall") if spec.get(field)}
        if (spec.get("abstain") or {}).get("classes"):
            spec["abstain"]["classes"] = moved(spec["abstain"]["classes"])
        return document

    if info.spec.classes or info.spec.thresholds or info.spec.min_recall or info.spec.abstain:
        update_document(info.store.blobs, info.name, SPEC, change)
