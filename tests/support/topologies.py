"""Real servers in each arrangement that liveforest supports."""

import subprocess
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from processes import RedisServer, free_port, program, wait_until

RULES = "on >s3cret/1 ~liveforest:* +@all -@dangerous +info"  # as docs/how-to/set-up-redis.md gives them
LOGIN = "liveforest:s3cret%2F1@"


class Topology(NamedTuple):
    url: str
    primaries: list
    others: list = ()


@contextmanager
def single(folder, executable="redis-server"):
    with RedisServer(folder, executable=executable) as server:
        yield Topology(server.url, [server])


@contextmanager
def guarded(folder):
    """TLS with a certificate of its own, and a user who may touch only liveforest's keys."""
    key, certificate, port = folder / "key.pem", folder / "certificate.pem", free_port()
    subject = "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"
    request = "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject
    subprocess.run([program("openssl"), *request], check=True, capture_output=True)
    tls = "--tls-port", port, "--tls-key-file", key, "--tls-cert-file", certificate, "--tls-auth-clients", "no"
    with RedisServer(folder, *tls, config=f"user liveforest {RULES}") as server:
        yield Topology(f"rediss://{LOGIN}127.0.0.1:{port}?ssl_ca_certs={certificate}", [server])


@contextmanager
def cluster(folder):
    with ExitStack() as stack:
        buses, nodes = [free_port() for _ in range(3)], []
        for i, bus in enumerate(buses):
            options = "--cluster-enabled", "yes", "--cluster-port", bus, "--appendonly", "yes"
            nodes.append(stack.enter_context(RedisServer(folder / str(i), *options, config=f"user liveforest {RULES}")))
            nodes[i].client.execute_command("CLUSTER ADDSLOTSRANGE", i * 16384 // 3, (i + 1) * 16384 // 3 - 1)
            nodes[i].client.execute_command("CLUSTER MEET", "127.0.0.1", nodes[0].port, buses[0])
        wait_until(lambda: all(node.client.execute_command("CLUSTER INFO")["cluster_state"] == "ok" for node in nodes))
        yield Topology(f"redis://{LOGIN}127.0.0.1:{nodes[1].port}", nodes)


@contextmanager
def sentinel(folder):
    """A primary, then in `others` its replica and a Sentinel."""
    with (
        RedisServer(folder / "primary", "--repl-diskless-sync-delay", 0) as primary,
        RedisServer(folder / "replica", "--replicaof", "127.0.0.1", primary.port) as replica,
    ):
        wait_until(lambda: replica.client.info()["master_link_status"] == "up")
        config = f"sentinel monitor main 127.0.0.1 {primary.port} 1\nsentinel down-after-milliseconds main 1000\n"
        config += "sentinel failover-timeout main 3000\n"
        with RedisServer(folder / "sentinel", "--sentinel", config=config) as watcher:
            wait_until(lambda: watcher.client.sentinel_master("main")["num-slaves"])
            hosts = f"127.0.0.1:{free_port()},127.0.0.1:{watcher.port}"  # The first is down.
            yield Topology(f"redis+sentinel://{hosts}/main", [primary], [replica, watcher])


TOPOLOGIES = {
    "redis": single,
    "valkey": lambda folder: single(folder, "valkey-server"),
    "guarded": guarded,
    "cluster": cluster,
    "sentinel": sentinel,
}
