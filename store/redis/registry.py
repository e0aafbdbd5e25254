"""Models and workers on Redis."""

from collections.abc import Sequence

import redis

from ..roles import N_NEWS_KEPT, STAGING_LIFE_S, BlobKind, Leases, Registry
from ..streams import BlobsByKey, Mark, Tail
from . import scripts
from .files import rewrite_files
from .server import RedisRole, counted_pairs, name_in, redis_key

FULL_SHARE = 0.75  # of maxmemory; the rest is for blocks and checkpoints

WORKERS_KEY, NEWS_KEY = "liveforest:workers", "liveforest:news"


class RedisRegistry(RedisRole, Registry):
    def names(self) -> list[str]:
        with self._server.connected() as client:
            return sorted(set(map(name_in, client.scan_iter(redis_key("*", "samples"), 1000, "stream"))))

    def survey(self, names: Sequence[str], keys: Sequence[str]) -> dict[str, tuple[Tail, BlobsByKey]]:
        size, found = 1 if self._server.keeps_models_apart() else 128, {}
        for start in range(0, len(names), size):
            some = names[start : start + size]
            parts = [redis_key(name, part) for name in some for part in ("tail", "samples", "blobs")]
            for name, reply in zip(some, self._server.call(scripts.SURVEY, parts, *keys), strict=True):
                generation, number, chain, n_dead, n_embedded, epoch, deleted, n_queued, oldest, values, more = reply
                tail = Tail(
                    generation.decode(),
                    int(number or 0),
                    (chain or b"").decode(),
                    n_queued,
                    oldest and oldest.decode(),
                    int(n_dead or 0),
                    int(n_embedded or 0),
                    (epoch or b"").decode(),
                    bool(deleted),
                    int(more[2] or 0),
                    Mark(int(more[0] or 0), (more[1] or b"").decode()),
                )
                found[name] = tail, {key: value for key, value in zip(keys, values, strict=True) if value is not None}
        return found

    def create(self, name: str, epoch: str, revive: bool = False) -> None:
        self._run(scripts.CREATE, name, epoch, int(revive))

    def erase(self, name: str) -> None:
        self._run(scripts.ERASE, name)

    def reset(self, name: str, epoch: str, blobs: BlobsByKey) -> None:
        self._write(scripts.RESET, name, epoch, *counted_pairs(blobs))

    def stage(self, name: str, token: str, kind: BlobKind, items: BlobsByKey) -> None:
        self._run(scripts.STAGE, name, int(kind == "originals"), STAGING_LIFE_S, *counted_pairs(items), staged=token)

    def unstage(self, name: str, token: str) -> None:
        self._run(scripts.UNSTAGE, name, staged=token)

    def install(self, name: str, token: str, n_staged: int, tail: Tail, revive: bool) -> bool:
        fields = {key: getattr(tail, key) for key in ("generation", "number", "chain", "epoch")}
        fields["embedded"] = tail.n_embedded
        return bool(self._run(scripts.INSTALL, name, n_staged, int(revive), *counted_pairs(fields), staged=token))

    def is_nearly_full(self, name: str, reserve_bytes: int = 0) -> bool:
        limit, used = self._server.memory(name)
        return limit > 0 and used > min(limit * FULL_SHARE, limit - reserve_bytes)

    def scrub(self, name: str) -> str | None:
        self._run(scripts.REWRITE_STREAMS, name)
        with self._server.connected() as client:
            if isinstance(client, redis.RedisCluster):
                client = client.get_redis_connection(client.get_node_from_key(redis_key(name, "tail")))
            return rewrite_files(client)

    def announce(self, name: str) -> None:
        with self._server.connected() as client:
            client.xadd(NEWS_KEY, {"model": name}, maxlen=N_NEWS_KEPT, approximate=False)

    def news(self, after: str, block_ms: int) -> tuple[str, list[str]]:
        with self._server.connected() as client:
            found = client.xread({NEWS_KEY: after}, block=block_ms or None)
        entries = found[0][1] if found else []
        return entries[-1][0].decode() if entries else after, [fields[b"model"].decode() for _, fields in entries]


class RedisLeases(RedisRole, Leases):
    def acquire(self, name: str, lease: str, owner: str, ttl_ms: int) -> bool:
        return bool(self._server.call(scripts.ACQUIRE, [redis_key(name, f"lease:{lease}")], owner, ttl_ms))

    def release(self, name: str, lease: str, owner: str) -> None:
        self._server.call(scripts.RELEASE, [redis_key(name, f"lease:{lease}")], owner)

    def attend(self, members: Sequence[str] = (), ttl_ms: int = 0) -> list[str]:
        return sorted(member.decode() for member in self._server.call(scripts.ATTEND, [WORKERS_KEY], ttl_ms, *members))
