"""A checkpoint that a release stored, in today's form.

Version 1 has no groups. Up to version 2, records have no sizes and are in the header. Up to 3 there are no edits and
no calibration, and only hits in place of outcomes. Up to 4 there is no ridge, and up to 5 no task and no spans. Up to
6, filters are not hashed, and records end with `served`. Up to 7 there is no answer log and no evicted sample, the
arrays have other names, and a number's outcomes say in their confidence whether they are wild (-1) or judged (1).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from liveforest.data.samples.metadata import hashed
from liveforest.forest import upgrades
from liveforest.packing import Arrays, pack_rows, prefixed, under, unpack_rows
from liveforest.records import Edit

from .tasks.quality import Scored


def with_hashed_filter(values: Sequence[Any]) -> Edit:
    edit = Edit(*values)
    return edit._replace(metadata=hashed(edit.metadata) or None)


def _number_outcome(row: Sequence[Any]) -> Scored:
    code = row[5] if len(row) > 5 else 1
    return Scored(*row[:5])._replace(is_wild=code < 0, is_judged=code > 0)


def upgraded(meta: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    if "task.forest.memory.n_seen" in arrays:
        return meta, arrays
    quality = {"outcomes": [[hit] for hit in meta.get("hits", ())]}
    meta = {"task": "classification", "erased_after": -1, "lost_through": -1, "quality": quality, **meta}
    meta["options"] = {"ridge": False} | meta["options"]
    if meta["task"] == "regression":
        meta["quality"]["outcomes"] = list(map(_number_outcome, meta["quality"]["outcomes"]))
    new = prefixed("task.forest", upgrades.upgraded(under("forest", arrays))) | {"evicted": pack_rows(())}
    if "calibration" in arrays:
        new |= prefixed(
            "task.calibration", {"losses": arrays["calibration"], "count": np.array([meta["n_calibrated"]])}
        )
    if "remembered" in meta:
        new |= {"remembered": pack_rows(meta["remembered"]), "ledger": pack_rows(meta["ledger"].items())}
    if "hashed" not in meta:
        new["edits"] = pack_rows(map(with_hashed_filter, unpack_rows(arrays.get("edits", pack_rows(())))))
    return meta, arrays | new
