"""Having Redis write its own files afresh, so that they hold nothing that has been deleted."""

from typing import Any

import redis

from liveforest.timers import poll

PATIENCE_S = 600
BUSY = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")


def _when_idle(node: redis.Redis) -> Any:
    """Its figures on persistence, once it writes no file. One that was under way may have begun too early."""

    def idle() -> Any:
        info: Any = node.info("persistence")
        return None if any(map(info.get, BUSY)) else info

    if not (info := poll(idle, PATIENCE_S, pause_s=0.1)):
        raise redis.ResponseError(f"it was still writing after {PATIENCE_S} s")
    return info


def rewrite_files(node: redis.Redis) -> str | None:
    """Returns why not, if it could not."""
    try:
        info = _when_idle(node)
        has_dump = info.get("rdb_saves") or (info.get("rdb_last_load_keys_loaded") and not info.get("aof_enabled"))
        for is_used, start, status in (
            (info.get("aof_enabled"), node.bgrewriteaof, "aof_last_bgrewrite_status"),
            (has_dump, node.bgsave, "rdb_last_bgsave_status"),
        ):
            if is_used and start() and _when_idle(node)[status] != "ok":
                raise redis.ResponseError("see its log")
    except redis.ResponseError as error:
        return f"Redis has not rewritten its own files ({error}). Run BGREWRITEAOF and BGSAVE there"
    return None
