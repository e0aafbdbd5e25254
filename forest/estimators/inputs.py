"""The estimators' input, as the rows that a forest takes."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from liveforest.data.cells.values import encode_value, out_of_range
from liveforest.errors import InvalidInput
from liveforest.limits import MAX_WEIGHT

from ..kernels.ranges import first_out_of_range

MAX_COLUMNS = 50_000  # Splits hold feature numbers in 16 bits.
ColumnNumbers = dict[Hashable, int]


def with_columns(columns: ColumnNumbers, names: Iterable[Hashable]) -> ColumnNumbers:
    """A copy that has the new names too, so that refused input leaves the original as it was."""
    new = [name for name in names if name not in columns]
    if len(columns) + len(new) > MAX_COLUMNS:
        raise InvalidInput(f"this makes {len(columns) + len(new):,} features; the limit is {MAX_COLUMNS:,}.")
    return columns | {name: len(columns) + i for i, name in enumerate(new)}


def in_fixed_order(names: Iterable[Any]) -> list[Hashable]:
    return sorted(names, key=lambda name: (0, name, "") if isinstance(name, int) else (1, 0, repr(name)))


def encode_numbers(x: np.ndarray, names: Sequence[Hashable] | ColumnNumbers) -> np.ndarray:
    # Another type, order or writability would compile every kernel again.
    if x.dtype != np.float64 or not x.flags.carray:
        x = np.array(x, np.float64, order="C")
    if (index := first_out_of_range(x.ravel())) >= 0:
        raise out_of_range(list(names)[index % x.shape[1]], float(x.flat[index]))
    return x


def encode_dict(x: Mapping[Any, Any], columns: ColumnNumbers) -> np.ndarray:
    """One row. Names outside `columns` are left out."""
    values = [x.get(name, math.nan) for name in columns]
    if set(map(type, values)) <= {float}:
        return encode_numbers(np.array([values], np.float64), columns)
    return np.array([[encode_value(name, value) for name, value in zip(columns, values, strict=True)]])


def encode_frame(frame: pd.DataFrame, columns: ColumnNumbers) -> np.ndarray:
    """Columns are matched by name: unknown ones are left out, and absent ones are missing."""
    if frame.columns.has_duplicates:
        raise InvalidInput(f"column {frame.columns[frame.columns.duplicated()][0]!r} is there twice. Rename one.")
    x = np.full((len(frame), len(columns)), np.nan)
    numeric = {name for name, dtype in frame.dtypes.items() if dtype.kind in "biuf" and name in columns}
    names = list(numeric)
    values = frame.loc[:, names].to_numpy(np.float64, na_value=np.nan)
    x[:, [columns[name] for name in names]] = encode_numbers(values, names)
    for name in frame.columns:
        if name in columns and name not in numeric:
            x[:, columns[name]] = [encode_value(name, value) for value in frame[name].tolist()]
    return x


def encode_array(x: np.ndarray, names: Sequence[Hashable] | ColumnNumbers) -> np.ndarray:
    if x.dtype.kind in "biuf":
        return encode_numbers(x, names)
    if x.dtype.kind == "M":  # A finer unit would come out as a bare count.
        x = x.astype("datetime64[us]")
    rows = [[encode_value(name, value) for name, value in zip(names, row, strict=True)] for row in x.tolist()]
    return np.array(rows, np.float64).reshape(x.shape)


def check_weights(weights: Any, n_rows: int) -> np.ndarray:
    if weights is None:
        return np.ones(n_rows, np.float32)
    given = np.asarray(weights, np.float64)
    given = np.full(n_rows, given) if given.ndim == 0 else given
    if given.shape != (n_rows,):
        raise InvalidInput(f"the sample weights have shape {given.shape}. Give one for each of {n_rows} rows.")
    if not (valid := (given >= 0) & (given <= MAX_WEIGHT)).all():
        raise InvalidInput(f"a sample weight is {given[~valid][0]}. Give weights from 0 to {MAX_WEIGHT:,}.")
    return given.astype(np.float32)


def check_labels(labels: Sequence[Any], n_rows: int) -> None:
    if len(labels) != n_rows:
        raise InvalidInput(f"there are {n_rows} rows but {len(labels)} labels. Give one label for each row.")
    if any(label is None or label is pd.NA or label != label for label in set(labels)):
        raise InvalidInput("a label is missing (None or NaN). Leave that row out.")
