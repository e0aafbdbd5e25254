"""The names that a service without keys answers to.

A web page can point its own name at this machine, and its browser then takes our replies for the page's own. So only
names that no stranger can own are answered, and those that the operator lists.
"""

import ipaddress
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from liveforest.errors import Forbidden
from liveforest.settings import Settings

OF_THIS_MACHINE = ("localhost", "*.localhost", "*.internal")  # such as host.docker.internal
OF_ITS_NETWORK = ("*.local", "*.svc")  # as Kubernetes names a service. A container's name has no dot.


class Hosts:
    def __init__(self, settings: Settings) -> None:
        self._is_in_network = settings.no_auth
        given = (*settings.allowed_hosts, settings.host, *(OF_ITS_NETWORK if settings.no_auth else ()))
        self._patterns = [*OF_THIS_MACHINE, *map(_name_in, given)]
        self._check_one = lru_cache(64)(self._check_host)

    def check(self, headers: Mapping[bytes, bytes]) -> None:
        """A proxy may have moved the browser's host to X-Forwarded-Host."""
        for header in (b"host", b"x-forwarded-host"):
            for host in filter(None, headers.get(header, b"").split(b",")):
                self._check_one(host)

    def _check_host(self, host: bytes) -> None:
        name = _name_in(host.decode("latin-1"))
        is_known = _is_address(name) or (self._is_in_network and "." not in name)
        if not (is_known or any(fnmatchcase(name, pattern) for pattern in self._patterns)):
            raise Forbidden(
                f"a service without keys does not answer to the name {name[:200]!r}. "
                "Add it to LIVEFOREST_ALLOWED_HOSTS, or set an API key."
            )


def _name_in(host: str) -> str:
    host = host.strip().lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].removesuffix(".")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
