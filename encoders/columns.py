"""Features: a list of numbers, or a row of named values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from liveforest.data.samples import Input, Sample, each_sample, parse_features, parse_json
from liveforest.data.schema import Schema
from liveforest.data.values import TEXT_FLOOR
from liveforest.errors import InvalidInput

from .base import Encoder, Kept, Prepared
from .head import Head


class ColumnEncoder(Encoder):
    kind = "features"
    batch_size = 256

    @staticmethod
    def check(given: Input) -> None:
        """Parsing has checked each value."""

    @staticmethod
    def most_features(schema: Schema) -> int:
        return max(1, schema.width)

    def encode(self, schema: Schema, inputs: Sequence[Input]) -> np.ndarray:
        """This process may not have heard yet that the model has become mixed. It then answers from what it knows."""
        each_sample(inputs, schema.check_for_prediction)
        x = schema.plain_features(inputs)
        return x[:, : schema.parts[0].after].copy() if schema.parts else x

    def prepare(self, sample: Sample) -> Prepared:
        return Prepared(sample)

    def encode_prepared(self, schema: Schema, prepared: Sequence[Sample]) -> np.ndarray:
        return schema.plain_features(prepared)

    def keep(self, given: Input, item: Mapping[str, Any], vector: np.ndarray) -> Kept:
        """Named values are kept as they came, since the schema may not have all their names yet."""
        if given.names is None and given.values is not None:
            return Kept(given.values)
        return Kept(np.zeros(0), features=item["features"])

    def recall(self, schema: Schema, kept: Kept, trunk: str) -> np.ndarray | None:
        if not schema.columns:
            return None
        try:
            row: np.ndarray = self.encode(schema, [parse_features(kept.features or kept.vector)])[0]
        except InvalidInput:
            return None
        return row

    def features_in(self, schema: Schema, vector: np.ndarray, cells: bytes) -> dict[str, Any] | list[Any]:
        """Without cells, categories are stored only as hashes, so they show as "(text)"."""
        if cells:
            return dict.fromkeys(schema.listed) | schema.shown(parse_json("features", cells))
        row = schema.without_calendars(vector).tolist()
        values = [None if np.isnan(value) else "(text)" if value >= TEXT_FLOOR else value for value in row]
        if not schema.named:
            return values
        named = dict(zip(schema.columns, values, strict=False))
        return {name: named.get(name) for name in schema.listed}

    def untrained_head(self, schema: Schema, vectors: np.ndarray) -> Head:
        return Head.untrained(vectors)
