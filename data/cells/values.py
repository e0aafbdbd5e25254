"""How a feature's value becomes a float64: numbers as they are, missing as NaN, text as a code."""

import datetime
import hashlib
import math
import re
from typing import Any

from liveforest.errors import InvalidInput

MAX_NUMBER = 3.4028234663852886e38  # float32's largest
TEXT_FLOOR = 2.0**200  # Every text code is at least this, far above any number or sum of numbers.
# As a CSV reader leaves it.
_NUMBER = re.compile(r"[-+]?(\d{1,400}(\.\d{0,400})?|\.\d{1,400})([eE][-+]?\d{1,3})?", re.ASCII)


def text_code(text: str) -> float:
    """A 48-bit hash placed above all numbers, so that categories need no vocabulary."""
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=6).digest()
    return TEXT_FLOOR * (1 + int.from_bytes(digest) / 2**48)


def out_of_range(name: Any, value: Any) -> InvalidInput:
    shown = f"{value:.6g}" if isinstance(value, float) else "too large"
    return InvalidInput(
        f"feature {name!r} is {shown}, but infinity and values beyond float32's ±3.4e38 cannot be learnt. "
        "Scale it, or send it as missing."
    )


def encode_value(name: Any, value: Any) -> float:
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value) and abs(float(value)) <= MAX_NUMBER else text_code(value)
    try:
        number = float(value)
    except OverflowError:
        raise out_of_range(name, value) from None
    except (TypeError, ValueError):
        return _encode_other(name, value)
    if abs(number) > MAX_NUMBER:
        raise out_of_range(name, number)
    return number


def _encode_other(name: Any, value: Any) -> float:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # pandas, without importing it
        return math.nan
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=value.tzinfo or datetime.UTC).timestamp()
    if isinstance(value, datetime.date):
        return _encode_other(name, datetime.datetime.combine(value, datetime.time()))
    raise InvalidInput(
        f"feature {name!r} is a {type(value).__name__}. Send a number, text, or null for a missing value."
    )
