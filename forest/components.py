"""The parts of a model that hold arrays. Each declares them once, for files, checkpoints and readers alike."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cache
from types import UnionType
from typing import Any, NamedTuple, Self, cast, get_args, get_type_hints

import numpy as np

from liveforest.packing import Arrays

UNREAD = np.zeros(0)


class Array(NamedTuple):
    """Views of what is in use: one that is `saved` to go on learning, and one that is `read` to answer."""

    saved: np.ndarray | None
    read: np.ndarray | None = None
    axis: int | None = None  # 0 or 1, if it grows along that one
    most: int | None = None  # that it can grow to


DeclaredArrays = dict[str, Array]  # by the path of the attribute, such as "trees.leaves"


def shared(values: np.ndarray, axis: int | None = None, most: int | None = None) -> Array:
    return Array(values, values, axis, most)


def all_shared(name: str, arrays: Any) -> DeclaredArrays:
    """Those of a named tuple."""
    return {f"{name}.{field}": shared(values) for field, values in arrays._asdict().items()}


def by_field(arrays: Mapping[str, np.ndarray]) -> Arrays:
    """With a view for each field of a record, since a file holds only plain arrays."""
    views: Arrays = {}
    for name, array in arrays.items():
        views |= {f"{name}.{field}": array[field] for field in array.dtype.names or ()} or {name: array}
    return views


@cache
def _attribute_types(owner: Any) -> dict[str, Any]:
    hints = get_type_hints(owner).items()
    return {name: get_args(hint)[0] if isinstance(hint, UnionType) else hint for name, hint in hints}


class Component:
    """A declared attribute is annotated as an array, a count, a named tuple of arrays, or another component."""

    def arrays(self) -> DeclaredArrays:
        raise NotImplementedError

    def saved(self) -> Arrays:
        """A copy, so that it can go on learning while that is written."""
        return {name: view.copy() for name, view in self._saved_views().items()}

    def fill(self, arrays: Arrays) -> None:
        """From what `saved` gave, once it has made room. Raises ValueError for an array of another shape or type."""
        for name, view in self._saved_views().items():
            if (view.shape, view.dtype) != ((given := arrays[name]).shape, given.dtype):
                raise ValueError(f"{name} is {given.dtype}{given.shape}, not {view.dtype}{view.shape}")
            view[...] = given

    @classmethod
    def reading(cls, arrays: Arrays) -> Self:
        """One that can only answer, on arrays that may have spare room."""
        component, types, inner = (
            cls.__new__(cls),
            _attribute_types(cast(Hashable, cls)),
            defaultdict[str, Arrays](dict),
        )
        for path, array in arrays.items():
            name, _, rest = path.partition(".")
            if rest:
                inner[name][rest] = array
            elif name in types:
                setattr(component, name, int(array[0]) if types[name] is int else array)
        for name in inner.keys() & types:
            if issubclass(kind := types[name], Component):
                setattr(component, name, kind.reading(inner[name]))
            else:
                setattr(component, name, kind._make(inner[name].get(field, UNREAD) for field in kind._fields))
        return component

    def _saved_views(self) -> Arrays:
        return by_field({name: each.saved for name, each in self.arrays().items() if each.saved is not None})
