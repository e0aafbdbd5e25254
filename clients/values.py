"""numpy's and pandas' values, and dates, as JSON can hold them."""

import datetime
import json
from typing import Any

from liveforest.data.cells.values import encode_value


def as_json(value: Any) -> bytes:
    """In an ASCII locale, Python holds the other bytes of an argument as escapes. They go out as those bytes."""
    return json.dumps(value, default=plain, separators=(",", ":"), ensure_ascii=False).encode(errors="surrogateescape")


def named_values(features: Any) -> dict[str, Any]:
    """A time outside UTC goes as text, which keeps its zone."""

    def cell(value: Any) -> Any:
        offset = isinstance(value, datetime.datetime) and value.tzinfo and value.utcoffset()
        return value.isoformat(timespec="microseconds") if offset and not offset.seconds % 60 else value

    return {str(name): cell(value) for name, value in features.items()}


def plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if hasattr(value, "to_dict"):
        return named_values(value.to_dict())
    if hasattr(value, "tolist"):
        is_time = getattr(getattr(value, "dtype", None), "kind", None) == "M"
        return (value.astype("datetime64[us]") if is_time else value).tolist()
    return encode_value("given", value)
