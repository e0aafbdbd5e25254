"""Asking Label Studio and other hosts for images and annotations.

Only hosts that the operator lists are asked, and the clouds' storage if Label Studio sends us there.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from liveforest.data.samples.inputs import parse_json
from liveforest.errors import InvalidInput, TooLarge
from liveforest.limits import MAX_BODY_BYTES
from liveforest.optional import OnDemand
from liveforest.settings import Settings
from liveforest.timers import Every

if TYPE_CHECKING:
    import httpx
else:
    httpx = OnDemand("httpx", "Label Studio")

PATIENCE_S = 20
PAGE = 100
ACCESS_S = 60  # that a short-lived token is used. Label Studio honours it for five minutes.
CLOUD_SCHEMES = ("s3://", "gs://", "azure-blob://")
# Where Label Studio sends us on with a signed address. These names lead to the clouds' storage, and nowhere else.
CLOUD_HOST = re.compile(
    r"([\w.-]+\.)?(s3([.-](dualstack\.)?[a-z]{2}(-[a-z]+)+-\d)?\.amazonaws\.com|storage\.googleapis\.com)"
    r"|\w+\.blob\.core\.windows\.net"
)


class Gone(InvalidInput):
    """The address was answered with 404."""


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


class Studio:
    """`told` is what the project's last setup said: its `hostname` and its `access_token`."""

    def __init__(self, settings: Settings, told: dict[str, Any]) -> None:
        self._hosts = {host.lower() for host in settings.image_hosts}
        self._base, self._token = str(settings.label_studio_url or told.get("hostname", "")), told.get("access_token")
        if settings.label_studio_url:  # The operator's token goes to the operator's address alone.
            self._hosts.add(httpx.URL(self._base).netloc.decode())
            if settings.label_studio_token:
                self._token = settings.label_studio_token.get_secret_value()
        self._access, self._renewing = "", Every(ACCESS_S)

    def close(self) -> None:
        if "_http" in vars(self):
            self._http.close()

    def image(self, task: int | None, address: str) -> bytes | str:
        """A data URL is passed on as it is. For a file in cloud storage, only Label Studio has the credentials."""
        if address.startswith(CLOUD_SCHEMES):
            encoded = base64.urlsafe_b64encode(address.encode()).decode()
            address = self._own(f"tasks/{task}/presign/?fileuri={encoded}")
        return address if address.startswith("data:") else self._get(address)

    def has_annotation(self, id: str) -> bool:
        try:
            self._get(self._own(f"api/annotations/{quote(id, safe='')}/"))
        except Gone:
            return False
        return True

    def annotated_tasks(self, project: int) -> Iterator[dict[str, Any]]:
        for page in count(1):
            query = f"project={project}&fields=all&resolve_uri=true&page_size={PAGE}&page={page}"
            reply = parse_json("Label Studio's list of tasks", self._get(self._own(f"api/tasks/?{query}")))
            yield from (task for task in reply["tasks"] if task.get("annotations"))
            if page * PAGE >= reply["total"]:
                return

    def _own(self, path: str) -> str:
        if not self._base:
            raise InvalidInput("Label Studio's address is not known. Set LIVEFOREST_LABEL_STUDIO_URL.")
        return f"{self._base.rstrip('/')}/{path}"

    @cached_property
    def _http(self) -> httpx.Client:
        """The hook sees each redirect too, and httpx drops the token on one that leaves the origin."""
        return httpx.Client(timeout=PATIENCE_S, follow_redirects=True, event_hooks={"request": [self._check_host]})

    def _check_host(self, request: httpx.Request) -> None:
        url = request.url
        if url.scheme not in ("http", "https"):
            raise InvalidInput(f"{str(url)[:200]!r} is not an http address. Give the task one, or upload the file.")
        is_cloud = url.scheme == "https" and CLOUD_HOST.fullmatch(url.netloc.decode())
        if not (self._hosts & {url.host, url.netloc.decode()} or (is_cloud and request.extensions.get("via_studio"))):
            raise InvalidInput(f"the host {url.netloc.decode()[:200]!r} is not in LIVEFOREST_IMAGE_HOSTS. Add it.")

    def _authorization(self) -> dict[str, str]:
        """A personal access token, which has dots, is first traded for a short-lived one."""
        if not self._token or "." not in self._token:
            return {"Authorization": f"Token {self._token}"} if self._token else {}
        if self._renewing.due() or not self._access:
            self._access, url = "", self._own("api/token/refresh/")
            reply = self._http.post(url, json={"refresh": self._token}, follow_redirects=False).raise_for_status()
            self._access = parse_json("the token", reply.content)["access"]
        return {"Authorization": f"Bearer {self._access}"}

    def _get(self, address: str) -> bytes:
        try:
            url = (base := httpx.URL(self._base)).join(address)
            is_own = _origin(url) == _origin(base)
            request = self._http.build_request("GET", url, headers=self._authorization() if is_own else {})
            self._check_host(request)
            request.extensions["via_studio"] = is_own  # Redirects inherit it.
            with closing(self._http.send(request, stream=True)) as reply:
                data = bytearray()
                for piece in reply.raise_for_status().iter_bytes():
                    data += piece
                    if len(data) > MAX_BODY_BYTES:
                        raise TooLarge(f"{address[:200]!r} is larger than {MAX_BODY_BYTES} bytes. Scale it down.")
                return bytes(data)
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            fix = " Set LIVEFOREST_LABEL_STUDIO_URL and LIVEFOREST_LABEL_STUDIO_TOKEN." if status in (401, 403) else ""
            kind = Gone if status == 404 else InvalidInput
            raise kind(f"{address[:200]!r} was answered with status {status}.{fix}") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise InvalidInput(f"{address[:200]!r} could not be fetched: {error}") from None
