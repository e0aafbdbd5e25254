"""numpy's and pandas' values, and dates, as JSON can hold them."""

from typing import Any

from liveforest.data.values import encode_value


def plain(value: Any) -> Any:
    if hasattr(value, "to_dict"):
        return {str(name): each for name, each in value.to_dict().items()}
    if hasattr(value, "tolist"):
        is_time = getattr(getattr(value, "dtype", None), "kind", None) == "M"
        return (value.astype("datetime64[us]") if is_time else value).tolist()
    return encode_value("given", value)
