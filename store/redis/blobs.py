"""Blobs and waiting predictions, as Redis hashes."""

from collections.abc import Mapping, Sequence
from itertools import chain as flatten

from ..fences import Fence
from ..roles import BlobKind, Blobs, WaitingPredictions
from ..streams import Waiting
from . import scripts
from .server import RedisRole, Server, counted, redis_key


class RedisBlobs(RedisRole, Blobs):
    def __init__(self, server: Server, fence: Fence, kind: BlobKind) -> None:
        super().__init__(server, fence)
        self._kind = kind

    def get_many(self, name: str, keys: Sequence[str]) -> list[bytes | None]:
        with self._server.connected() as client:
            return list(client.hmget(redis_key(name, self._kind), keys)) if keys else []

    def put(self, name: str, key: str, value: bytes) -> None:
        self._write(scripts.PUT, name, self._kind, key, value)

    def swap(self, name: str, key: str, old: bytes | None, new: bytes) -> bool:
        return bool(self._write(scripts.SWAP, name, self._kind, key, *counted([] if old is None else [old]), new))

    def delete(self, name: str, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), 5000):  # so that Redis answers others in between
            self._write(scripts.DELETE, name, self._kind, *counted(keys[start : start + 5000]))

    def keys(self, name: str) -> list[str]:
        with self._server.connected() as client:
            return [field.decode() for field in client.hkeys(redis_key(name, self._kind))]


class RedisWaitingPredictions(RedisRole, WaitingPredictions):
    def keep(self, name: str, items: Mapping[str, Waiting], life_s: float | None, max_bytes: int) -> None:
        self._keep(name, items, life_s or 0, max_bytes, is_pile=False)

    def keep_in_pile(self, name: str, items: Mapping[str, Waiting]) -> None:
        self._keep(name, items, 0, 0, is_pile=True)

    def _keep(self, name: str, items: Mapping[str, Waiting], life_s: float, max_bytes: int, is_pile: bool) -> None:
        parts = flatten(*((id, *each) for id, each in items.items()))
        self._write(scripts.KEEP_WAITING, name, life_s, max_bytes, int(is_pile), *parts)

    def n_displaced(self, name: str) -> int:
        with self._server.connected() as client:
            return int(client.hget(redis_key(name, "tail"), "displaced") or 0)

    def newest(self, name: str, count: int) -> dict[str, int]:
        with self._server.connected() as client:
            newest = client.zrange(redis_key(name, "waiting:order"), 0, count - 1, desc=True, withscores=True)
        return {id.decode(): int(added_at) for id, added_at in newest}

    def count(self, name: str) -> int:
        with self._server.connected() as client:
            return int(client.zcard(redis_key(name, "waiting:order")))

    def pile_bytes(self, name: str) -> int:
        with self._server.connected() as client:
            return int(client.hget(redis_key(name, "waiting"), "pile") or 0)

    def read(self, name: str, ids: Sequence[str], files: bool) -> dict[str, Waiting]:
        parts = "si" if files else "s"
        with self._server.connected() as client:
            values = client.hmget(redis_key(name, "waiting"), [p + id for id in ids for p in parts]) if ids else []
        found = (Waiting(*values[at : at + len(parts)]) for at in range(0, len(values), len(parts)))
        return {id: each for id, each in zip(ids, found, strict=True) if each.summary}

    def drop(self, name: str, ids: Sequence[str]) -> int:
        return int(self._write(scripts.DROP_WAITING, name, *ids))
