"""The boxes that say where a defect is."""

from typing import Any

from liveforest.errors import InvalidInput
from liveforest.limits import MAX_REGIONS
from liveforest.records import Box


def _is_box(given: Any) -> bool:
    if not (isinstance(given, list) and len(given) == 4 and all(type(each) in (int, float) for each in given)):
        return False
    return bool(0 <= given[0] < given[2] <= 1 and 0 <= given[1] < given[3] <= 1)


def parse_regions(given: Any) -> list[Box] | None:
    if given is None:
        return None
    if not (isinstance(given, list) and len(given) <= MAX_REGIONS and all(map(_is_box, given))):
        raise InvalidInput(
            f"regions is {str(given)[:60]}. Send a list of up to {MAX_REGIONS} boxes, each with left, top, right and "
            "bottom as shares from 0 to 1, such as [[0.1, 0.4, 0.2, 0.5]]."
        )
    return [list(map(float, box)) for box in given] or None
