"""A client of the HTTP service."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self
from urllib.parse import quote

import httpx

from liveforest.errors import STATUSES, InvalidInput, LiveForestError, Unavailable
from liveforest.limits import MAX_BATCH
from liveforest.names import check_name

from .encoding import bodies, encode_sample, plain

DEFAULT_URL = "http://127.0.0.1:8000"
BUSY_PATIENCE_S = 600
Reply = dict[str, Any]
Body = bytes | BinaryIO | None
_JSON = {"Content-Type": "application/json"}
_ERRORS = {status: error for error, status in STATUSES.items()} | {502: Unavailable, 504: Unavailable}  # a proxy's


@contextmanager
def _file_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"cannot use {os.fspath(path)}: {error.strerror}.") from None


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
        return self._request("PUT", model, content=json.dumps(settings, default=plain).encode())

    def push(self, model: str, samples: Iterable[Mapping[str, Any]], *, wait: bool = False) -> int:
        """Send samples in batches, slowing down while the queue is full, and return how many.

        With `wait`, return only once they are learnt. If one is refused, the batches before its own have
        been stored: give samples ids, and the whole push can safely be repeated.
        """
        n_stored = 0
        for body, last in bodies([samples] if isinstance(samples, Mapping) else samples):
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
        return self._request("POST", model, "/predict", encode_sample({"features": features, "image": image, "id": id}))

    def predict_many(self, model: str, samples: Iterable[Mapping[str, Any]]) -> list[Reply]:
        """A prediction for each sample. Their labels, if they have any, are ignored."""
        replies = (self._request("POST", model, "/predict", body) for body, _ in bodies(samples))
        return [prediction for reply in replies for prediction in reply["predictions"]]

    def tune(self, model: str, *, wait: bool = True, **options: Any) -> Reply:
        """Run a tuning round, with options for this one only. With `wait`, the reply is its outcome."""
        return self._request("POST", model, "/tune", json.dumps(options, default=plain).encode(), wait=wait)

    def rounds(self, model: str) -> Reply:
        """The `running` round, and the last `rounds` with their figures, newest first."""
        return self._request("GET", model, "/rounds")

    def generations(self, model: str) -> Reply:
        """`{"generations": [...]}`, newest first."""
        return self._request("GET", model, "/generations")

    def rollback(self, model: str, generation: int | None = None, *, wait: bool = True) -> Reply:
        """Go back to an earlier generation's backbone, keeping today's samples."""
        return self._request("POST", model, "/rollback", json.dumps({"generation": generation}).encode(), wait=wait)

    def approve(self, model: str, *, wait: bool = True) -> Reply:
        """Promote the candidate that waits for approval."""
        return self._request("POST", model, "/approve", wait=wait)

    def reject(self, model: str) -> Reply:
        """Drop the candidate that waits for approval."""
        return self._request("POST", model, "/reject")

    def status(self, model: str | None = None) -> Reply:
        """A model's status, or `{"models": [...]}` with that of each."""
        return self._request("GET", model)

    def reset(self, model: str) -> Reply:
        """Make a model forget all that it has learnt. Its settings and dead letters stay."""
        return self._request("POST", model, "/reset")

    def delete(self, model: str) -> None:
        """Remove a model. The name stays deleted until `create` or `import_model`."""
        self._request("DELETE", model)

    def export_model(self, model: str, path: str | os.PathLike[str], *, wait: bool = True) -> None:
        """Write a model to one file, with `wait` once it has learnt all that was pushed."""
        partial = Path(f"{os.fspath(path)}.partial")
        with _file_errors(path):
            try:
                with partial.open("wb") as file, self._send("GET", model, "/export", wait=wait) as response:
                    file.writelines(response.iter_bytes())
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    def import_model(self, model: str, path: str | os.PathLike[str]) -> Reply:
        """Make a model of an exported file, under a name that is free. Returns its status."""
        with _file_errors(path), Path(path).open("rb") as file:
            return self._request("POST", model, "/import", file)

    def dead_letters(self, model: str, *, limit: int = 100) -> list[Reply]:
        """The newest stream entries that were refused, each with its `id` and `reason`."""
        letters: list[Reply] = []
        page: Reply = {"next": None}
        while len(letters) < limit and (page["next"] or "dead_letters" not in page):
            page = self._request(
                "GET", model, "/dead-letters", limit=min(MAX_BATCH, limit - len(letters)), start=page["next"]
            )
            letters += page["dead_letters"]
        return letters

    def dead_letter(self, model: str, id: str) -> Reply:
        """One in full: its text in `fields`, and anything else in `base64`."""
        return self._request("GET", model, f"/dead-letters/{quote(id, safe='')}")

    def replay_dead_letters(self, model: str, ids: Sequence[str] | None = None) -> int:
        """Queue these again, or all, and return how many."""
        return int(self._request("POST", model, "/dead-letters/replay", json.dumps({"ids": ids}).encode())["replayed"])

    def discard_dead_letters(self, model: str, ids: Sequence[str] | None = None) -> int:
        """Remove these for good, or all, and return how many."""
        return int(
            self._request("POST", model, "/dead-letters/discard", json.dumps({"ids": ids}).encode())["discarded"]
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _request(self, method: str, model: str | None, action: str = "", content: Body = None, **query: Any) -> Reply:
        with self._send(method, model, action, content, **query) as response:
            return self._parse(response)

    @contextmanager
    def _send(
        self, method: str, model: str | None, action: str, content: Body = None, **query: Any
    ) -> Iterator[httpx.Response]:
        path = "/v1/models" if model is None else f"/v1/models/{check_name(model)}{action}"
        params = {name: value for name, value in query.items() if value is not None}
        deadline = time.monotonic() + BUSY_PATIENCE_S
        try:
            while True:
                with self._http.stream(method, path, headers=_JSON, params=params, content=content) as response:
                    if response.is_success:
                        yield response
                        return
                    # Only a 429 is retried: it alone promises that nothing was stored.
                    if response.status_code != 429 or time.monotonic() > deadline:
                        detail = self._parse(response).get("detail", response.text)
                        raise _ERRORS.get(response.status_code, LiveForestError)(detail)
                time.sleep(1)
                if not isinstance(content, bytes | None):
                    content.seek(0)
        except httpx.TransportError as error:
            raise Unavailable(f"no answer from {self._url} ({error}). Is `liveforest serve` running there?") from None

    def _parse(self, response: httpx.Response) -> Reply:
        try:
            return dict(json.loads(response.read()))
        except ValueError:
            kind = _ERRORS.get(response.status_code, LiveForestError)
            raise kind(f"{self._url} answered {response.status_code}, and not in JSON.") from None
