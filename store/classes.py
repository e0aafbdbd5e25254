"""Keeping a model's schema and thresholds in step with its classes."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from .catalog import Card
from .documents import SPEC, Document, update_document
from .schemas import change_schema


def rename_class(card: Card, old: str, new: str, is_merge: bool) -> None:
    """A class that is merged takes the other's threshold."""
    if old != new:
        change_schema(card.store, card.name, lambda schema: replace(schema, labels=schema.labels.renaming(old, new)))
        _move_thresholds(card, {old: None if is_merge else new})


def forget_classes(card: Card, labels: Collection[str]) -> None:
    change_schema(card.store, card.name, lambda schema: replace(schema, labels=schema.labels.without(labels)))
    _move_thresholds(card, dict.fromkeys(labels))


def _move_thresholds(card: Card, moves: Mapping[str, str | None]) -> None:
    def moved(thresholds: Mapping[str, float]) -> dict[str, float]:
        return {new: least for old, least in thresholds.items() if (new := moves.get(old, old)) is not None}

    def change(document: Document) -> Document:
        spec = document.get("spec", {})
        if spec.get("thresholds"):
            spec["thresholds"] = moved(spec["thresholds"])
        if (spec.get("abstain") or {}).get("classes"):
            spec["abstain"]["classes"] = moved(spec["abstain"]["classes"])
        return document

    if card.spec.thresholds or card.spec.abstain:
        update_document(card.store.blobs, card.name, SPEC, change)
