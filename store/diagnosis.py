"""What in a store's setup could lose samples, and what a 202 therefore promises."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import redis

from .redis.registry import FULL_SHARE
from .redis.store import RedisStore
from .roles import Store
from .sqlite.store import SQLiteStore


class Finding(NamedTuple):
    level: Literal["ok", "note", "unsafe"]
    text: str


def diagnose(store: Store) -> Iterator[Finding]:
    if isinstance(store, SQLiteStore):
        yield from _embedded(store)
    if isinstance(store, RedisStore):
        with store.server.connected() as server:
            if not isinstance(server, redis.RedisCluster):
                yield from _node(server)
                return
            for node in sorted(server.get_primaries(), key=lambda node: node.name):
                findings = _node(server.get_redis_connection(node))
                yield from (Finding(level, f"{node.name}: {text}") for level, text in findings)


def _embedded(store: SQLiteStore) -> Iterator[Finding]:
    path, free_mb = store.database.path, store.database.free_bytes() / 1e6
    with store.database.transaction() as db:
        (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        yield Finding("unsafe", f"{path} is damaged ({verdict}). Restore a backup.")
    yield Finding(
        "unsafe" if store.registry.is_nearly_full("") else "ok", f"{path} has {free_mb:,.0f} MB of disk to grow into."
    )
    yield Finding("ok", "A 202 means that the samples are synced to disk.")


def _node(server: Any) -> Iterator[Finding]:
    info, config = {}, {}
    with suppress(redis.ResponseError):
        info = server.info()
    with suppress(redis.ResponseError):
        config = server.config_get("*")
    if not info:
        yield Finding("unsafe", "This user may not run INFO, so a full Redis goes unnoticed. Give it +info.")
        return
    version = str(info.get("valkey_version") or info.get("redis_version", 7))
    if int(version.partition(".")[0]) < 7:
        yield Finding("unsafe", f"The version is {version}. liveforest needs Redis 7 or later, or Valkey.")
    if not config:
        yield Finding("note", "CONFIG GET is not allowed, so appendfsync and min-replicas-to-write are unchecked.")
    yield from _durability(info, config)
    yield from _memory(info)
    if info.get("role", "master") != "master":
        yield Finding("unsafe", "This is a replica, which takes no writes. Give the primary, or its Sentinels.")
    elif info.get("connected_slaves"):
        unbounded = config.get("min-replicas-to-write") == "0"
        more = " With min-replicas-to-write 0, that is all that a cut-off primary accepts." if unbounded else ""
        yield Finding("note", f"A failover loses what has not reached the replica, even after a 202.{more}")
    with suppress(redis.ResponseError):
        if {"on", "nopass"} <= set((server.acl_getuser("default") or {}).get("flags", ())):
            yield Finding("note", "Redis needs no password, so whoever reaches its port can change every model.")


def _durability(info: dict[str, Any], config: dict[str, str]) -> Iterator[Finding]:
    sync = config.get("appendfsync")
    if not info.get("aof_enabled") and not config:  # A host that hides CONFIG has its own ways of keeping data.
        yield Finding("note", "There is no append-only file, so a 202 is as safe as your host's replicas and backups.")
    elif not info.get("aof_enabled"):
        lost = "everything" if config.get("save") == "" else "all since its last snapshot"
        yield Finding("unsafe", f"appendonly is no, so a crash of Redis loses {lost}. Set appendonly yes.")
    elif sync == "no":
        yield Finding("unsafe", "appendfsync is no, so a power cut loses about 30 seconds. Set appendfsync everysec.")
    elif config.get("no-appendfsync-on-rewrite") == "yes":
        yield Finding("unsafe", "no-appendfsync-on-rewrite is yes, so a power cut may lose 30 seconds. Set it to no.")
    elif sync == "always":
        yield Finding("ok", "With appendfsync always, a 202 means that the samples are synced to disk.")
    elif sync:
        yield Finding("ok", "With appendfsync everysec, a crash or power cut may lose the last two seconds of 202s.")
    for status in ("aof_last_write_status", "rdb_last_bgsave_status"):
        if info.get(status, "ok") != "ok":
            yield Finding("unsafe", f"{status} is {info[status]}: Redis cannot write to its disk.")


def _memory(info: dict[str, Any]) -> Iterator[Finding]:
    policy, limit, used = info.get("maxmemory_policy"), info.get("maxmemory", 0), info.get("used_memory", 0)
    if policy and policy.startswith("allkeys"):
        yield Finding("unsafe", f"maxmemory-policy is {policy}, which can drop a whole stream. Set it to noeviction.")
    elif policy and policy != "noeviction":
        yield Finding("note", f"maxmemory-policy is {policy}, which can drop leases and imports. Prefer noeviction.")
    if not limit:
        yield Finding("note", "maxmemory is not set, so only the machine's memory bounds a producer that uses XADD.")
    else:
        level: Any = "unsafe" if used > FULL_SHARE * limit else "ok"
        yield Finding(level, f"{used / limit:.0%} of maxmemory is in use. Pushes are refused from {FULL_SHARE:.0%}.")
