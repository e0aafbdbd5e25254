"""A client of the HTTP service."""

import base64
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import httpx

from liveforest.errors import STATUSES, InvalidInput, LiveForestError, Unavailable
from liveforest.limits import MAX_BATCH
from liveforest.names import check_name
from liveforest.values import encode_value

DEFAULT_URL = "http://127.0.0.1:8000"
BATCH_BYTES = 4 * 2**20
BATCH_IMAGES = 32
BUSY_PATIENCE_S = 600
Reply = dict[str, Any]
_JSON = {"Content-Type": "application/json"}
_ERRORS = {status: error for error, status in STATUSES.items()}


def _plain(value: Any) -> Any:
    """numpy's and pandas' values, without importing either, and dates."""
    if hasattr(value, "to_dict"):
        return {str(name): each for name, each in value.to_dict().items()}
    if hasattr(value, "tolist"):
        is_time = getattr(getattr(value, "dtype", None), "kind", None) == "M"
        return (value.astype("datetime64[us]") if is_time else value).tolist()
    return encode_value("given", value)


def _encode(sample: Mapping[str, Any]) -> bytes:
    if not isinstance(sample, Mapping):
        raise InvalidInput('a sample is not a dict. Give a list of {"features": ..., "label": ...}.')
    image, features = sample.get("image"), sample.get("features")
    if isinstance(features, Mapping):
        sample = {**sample, "features": {str(name): value for name, value in features.items()}}
    if isinstance(image, str | os.PathLike):
        image = Path(image).read_bytes()
    if isinstance(image, bytes):
        sample = {**sample, "image": base64.b64encode(image).decode()}
    return json.dumps(dict(sample), default=_plain, separators=(",", ":")).encode()


def _bodies(samples: Iterable[Mapping[str, Any]]) -> Iterator[tuple[bytes, bool]]:
    """Request bodies within the service's limits, each with whether it is the last."""
    batch: list[bytes] = []
    size = 0
    for sample in samples:
        encoded = _encode(sample)
        most = MAX_BATCH if sample.get("image") is None else BATCH_IMAGES
        if batch and (len(batch) >= most or size + len(encoded) > BATCH_BYTES):
            yield b'{"samples":[%b]}' % b",".join(batch), False
            batch, size = [], 0
        batch.append(encoded)
        size += len(encoded)
    if batch:
        yield b'{"samples":[%b]}' % b",".join(batch), True


class Client:
    """Talks to a running service, and raises the types in `liveforest.errors`.

    A sample is a dict, as in the HTTP API: `features` (a list, an array or a dict) or `image` (a path or a
    file's bytes), with `label` and optionally `id`, `weight` and `group`. `url` and `api_key` default to
    LIVEFOREST_URL and LIVEFOREST_API_KEY.
    """

    def __init__(self, url: str | None = None, *, api_key: str | None = None) -> None:
        self._url = url or os.environ.get("LIVEFOREST_URL") or DEFAULT_URL
        key = api_key or os.environ.get("LIVEFOREST_API_KEY")
        try:
            self._http = httpx.Client(
                base_url=self._url if "://" in self._url else f"http://{self._url}",
                headers={b"Authorization": f"Bearer {key}".encode()} if key else None,
                timeout=httpx.Timeout(3660, connect=10),  # longer than the service makes anyone wait
            )
        except httpx.InvalidURL as error:
            raise InvalidInput(f"the URL {self._url!r} is not valid: {error}") from None

    def create(self, model: str, **settings: Any) -> Reply:
        """Create a model with `input`, `backbone`, `forest` and `tuning` settings, or change its tuning."""
        return self._request("PUT", model, content=json.dumps(settings, default=_plain).encode())

    def push(self, model: str, samples: Iterable[Mapping[str, Any]], *, wait: bool = False) -> int:
        """Send samples in batches, slowing down while the queue is full, and return how many.

        With `wait`, return only once they are learnt. If one is refused, the batches before its own have
        been stored: give samples ids, and the whole push can safely be repeated.
        """
        n_stored = 0
        for body, last in _bodies([samples] if isinstance(samples, Mapping) else samples):
            try:
                reply = self._request("POST", model, "/samples", body, wait=wait and last)
            except LiveForestError as error:
                if n_stored:
                    raise type(error)(f"after {n_stored} samples were stored: {error}") from None
                raise
            n_stored += reply["accepted"]
            if wait and last and not reply["learned"]:
                raise Unavailable(f"all {n_stored} samples are stored, but not yet learnt. See the model's status.")
        return n_stored

    def predict(self, model: str, features: Any = None, *, image: Any = None, id: str | None = None) -> Reply:
        """The `label`, `probabilities` and `generation` for one sample."""
        return self._request("POST", model, "/predict", _encode({"features": features, "image": image, "id": id}))

    def predict_many(self, model: str, samples: Iterable[Mapping[str, Any]]) -> list[Reply]:
        """A prediction for each sample. Their labels, if they have any, are ignored."""
        replies = (self._request("POST", model, "/predict", body) for body, _ in _bodies(samples))
        return [prediction for reply in replies for prediction in reply["predictions"]]

    def tune(self, model: str, *, wait: bool = True, **options: Any) -> Reply:
        """Run a tuning round, with options for this one only. With `wait`, the reply is its outcome."""
        return self._request("POST", model, "/tune", json.dumps(options, default=_plain).encode(), wait)

    def rounds(self, model: str) -> Reply:
        """The `running` round, and the last `rounds` with their figures, newest first."""
        return self._request("GET", model, "/rounds")

    def generations(self, model: str) -> Reply:
        """`{"generations": [...]}`, newest first."""
        return self._request("GET", model, "/generations")

    def rollback(self, model: str, generation: int | None = None, *, wait: bool = True) -> Reply:
        """Go back to an earlier generation's backbone, keeping today's samples."""
        return self._request("POST", model, "/rollback", json.dumps({"generation": generation}).encode(), wait)

    def approve(self, model: str, *, wait: bool = True) -> Reply:
        """Promote the candidate that waits for approval."""
        return self._request("POST", model, "/approve", wait=wait)

    def reject(self, model: str) -> Reply:
        """Drop the candidate that waits for approval."""
        return self._request("POST", model, "/reject")

    def status(self, model: str | None = None) -> Reply:
        """A model's status, or `{"models": [...]}` with that of each."""
        return self._request("GET", model)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _request(
        self,
        method: str,
        model: str | None,
        action: str = "",
        content: bytes | None = None,
        wait: bool = False,
    ) -> Reply:
        path = "/v1/models" if model is None else f"/v1/models/{check_name(model)}{action}"
        options: dict[str, Any] = {"params": {"wait": "true"} if wait else None, "content": content}
        deadline = time.monotonic() + BUSY_PATIENCE_S
        try:
            # Only a 429 is retried: it alone promises that nothing was stored.
            while (response := self._http.request(method, path, headers=_JSON, **options)).status_code == 429:
                if time.monotonic() > deadline:
                    break
                time.sleep(1)
            reply: Reply = response.json()
        except httpx.TransportError as error:
            raise Unavailable(f"no answer from {self._url} ({error}). Is `liveforest serve` running there?") from None
        except ValueError:
            kind = _ERRORS.get(response.status_code, LiveForestError)
            raise kind(f"{self._url} answered {response.status_code}, and not in JSON.") from None
        if not response.is_success:
            raise _ERRORS.get(response.status_code, LiveForestError)(reply.get("detail", response.text))
        return reply
