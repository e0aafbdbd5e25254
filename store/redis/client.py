"""From a URL to a client of a single Redis, of a Sentinel's primary, or of a Cluster."""

import threading
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode, RedisCluster
from redis.connection import parse_url
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError

from liveforest.errors import InvalidInput

SENTINEL = "+sentinel"
TIMEOUT_S = 10


class Address(NamedTuple):
    hosts: list[tuple[str, int]]  # empty for a Unix socket
    primary: str | None  # its name with the Sentinels
    options: dict[str, Any]


class _Sentinels(redis.Sentinel):
    _asking = threading.Lock()  # redis-py reorders its list of Sentinels while other threads walk it.

    def discover_master(self, service_name: str) -> Any:
        try:
            with self._asking:
                return super().discover_master(service_name)
        except MasterNotFoundError:  # whose message lists every connection's settings
            raise MasterNotFoundError(f"no Sentinel that answers knows a working primary {service_name!r}.") from None


def parse_address(url: str) -> Address:
    """redis-py's URLs, with several hosts and `redis+sentinel://HOSTS/PRIMARY[/DB]` added."""
    try:
        parts = urlsplit(url)
        scheme, path, primary = parts.scheme.removesuffix(SENTINEL), parts.path, None
        if scheme != parts.scheme:
            primary, _, path = path.strip("/").partition("/")
        credentials, _, netlocs = parts.netloc.rpartition("@")
        split = [urlsplit(f"//{netloc}") for netloc in netlocs.split(",")]
        hosts = [(each.hostname or "localhost", each.port or (26379 if primary else 6379)) for each in split]
        options: dict[str, Any] = dict(parse_url(f"{scheme}://{credentials}@/{path.lstrip('/')}?{parts.query}"))
    except ValueError:  # Its message could quote a password.
        primary = ""
    if primary == "":
        raise InvalidInput(
            "the Redis URL is not valid. Use redis://[USER:PASSWORD@]HOST:PORT, rediss:// for TLS, or "
            "redis+sentinel://HOST:PORT,HOST:PORT/PRIMARY, and percent-encode the password."
        )
    options.pop("connection_class", None)
    if scheme == "unix":
        return Address([], None, {"unix_socket_path": options.pop("path"), **options})
    return Address(hosts, primary, options | ({"ssl": True} if scheme == "rediss" else {}))


def open_client(address: Address) -> Any:
    """Asks the server whether it is part of a Cluster."""
    hosts, primary, given = address
    # No retries, because a retried XADD can append twice. Protocol 2 fixes the shape of replies.
    fixed = {"protocol": 2, "retry": Retry(NoBackoff(), 0)}
    options = {"socket_timeout": TIMEOUT_S, "socket_connect_timeout": 2, "max_connections": 2**16, **given, **fixed}
    if primary:
        own = {key: options.pop(f"sentinel_{key}", None) for key in ("username", "password")}
        theirs = {**options, **own, "db": 0, "socket_timeout": 2}
        return _Sentinels(hosts, sentinel_kwargs=theirs, **options).master_for(primary)
    if len(hosts) <= 1:
        client = redis.Redis(*hosts[0] if hosts else (), **options)
        if b"cluster" not in client.execute_command("HELLO", 2):
            return client
        client.close()
    options.pop("db", None)
    nodes = [ClusterNode(*host) for host in hosts]
    return RedisCluster(startup_nodes=nodes, dynamic_startup_nodes=False, require_full_coverage=False, **options)
