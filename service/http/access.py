"""Who may ask for what, and how often."""

import base64
import logging
import math
import time
from contextlib import suppress
from typing import NamedTuple

from liveforest.errors import Busy, Forbidden, InvalidInput, Unauthorized
from liveforest.scopes import Scope
from liveforest.settings import Settings
from liveforest.store.formats.keys import Key, Keys, hash_of
from liveforest.timers import Every

log = logging.getLogger(__name__)
PREFIX = "/v1/models"
SEGMENT, PREVIEW, LIVE = "/segment", "/dashboard/preview", "/dashboard/live"
STUDIO = "label-studio/"
MAIN_KEY = "LIVEFOREST_API_KEY"
ANYONE = Key(sha256=hash_of(b""), scopes=(Scope.admin,))
Scopes = tuple[Scope, ...]  # Any one of them will do, and any key will if there are none.
PREDICT, PUSH, REVIEW, ADMIN = (Scope.predict,), (Scope.push,), (Scope.review,), (Scope.admin,)
# By method and by the path's part after the model's name, up to any id. Whatever is not here needs "admin".
SCOPES: dict[tuple[str, str], Scopes] = {
    ("GET", ""): (),
    ("GET", "rounds"): (),
    ("GET", "generations"): (),
    ("GET", "quality"): (),
    ("GET", "ready"): (),
    ("POST", "predict"): PREDICT,
    ("POST", "infer"): PREDICT,
    ("POST", "read-table"): PUSH,
    ("POST", "compare"): PUSH,
    ("POST", "samples"): PUSH,
    ("POST", "dashboard-teach"): PUSH,
    ("POST", "labels"): PUSH + REVIEW,
    ("GET", "files"): REVIEW,
    ("GET", "samples"): REVIEW,
    ("GET", "samples/"): REVIEW,
    ("PATCH", "samples/"): REVIEW,
    ("GET", "images/"): REVIEW,
    ("GET", "review"): REVIEW,
    ("DELETE", "review/"): REVIEW,
    ("GET", "suspects"): REVIEW,
    ("GET", "dashboard-review"): REVIEW,
    ("POST", "dashboard-label"): REVIEW,
    ("POST", "dashboard-dismiss"): REVIEW,
    ("GET", "label-studio/health"): (),
    ("POST", "label-studio/setup"): PUSH,
    ("POST", "label-studio/predict"): PREDICT,
    ("POST", "label-studio/webhook"): PUSH,
}
OF_NO_MODEL = (PREFIX, SEGMENT, PREVIEW, LIVE, "/v2")  # These touch no model, or show only those of the key.
MAX_BUCKETS = 10_000
LIVE_BURST = 5  # so that a dashboard's pages open at once, however low the rate


class Target(NamedTuple):
    model: str | None
    action: str
    scopes: Scopes

    @property
    def scope(self) -> Scope | None:
        """The one that the request is counted under."""
        return self.scopes[0] if self.scopes else None


def target_of(method: str, path: str) -> Target:
    if not path.startswith((f"{PREFIX}/", "/v2/models/")):
        return Target(None, path, () if method == "GET" else PREDICT if path in (SEGMENT, PREVIEW) else ADMIN)
    model, _, action = path[len(PREFIX) + 1 :].partition("/")
    route = action if action.startswith(STUDIO) else action[: action.find("/") + 1 or None]
    return Target(model or None, action, SCOPES.get((method, route), ADMIN))


class Caller(NamedTuple):
    name: str | None  # of the key; None if the service needs none
    key: Key
    rate_limit: float | None


class TooOften(Busy):
    def __init__(self, rate: float, wait_s: float) -> None:
        self.retry_after_s = math.ceil(wait_s)
        super().__init__(f"the limit is {rate:g} requests a second. Slow down, or send more samples in each.")


class Access:
    """Only the event loop's thread uses it."""

    def __init__(self, settings: Settings) -> None:
        self.needs_key = bool(settings.api_key or settings.keys_file)
        self.origins = {origin.encode() for origin in settings.cors_origins}
        self._path, self._rate = settings.keys_file, settings.rate_limit
        secret = settings.api_key and settings.api_key.get_secret_value().encode()
        self._main = {MAIN_KEY: Key(sha256=hash_of(secret), scopes=(Scope.admin,))} if secret else {}
        self._keys = self._read()
        self._rereading = Every(1)
        self._complaint: str | None = None
        self._buckets: dict[tuple[str, bool], tuple[float, float]] = {}  # requests in hand, and when

    def identify(self, authorization: bytes, target: Target) -> tuple[str, Key]:
        if self._path and self._rereading.due():
            self._reread()
        scheme, _, secret = authorization.partition(b" ")
        if scheme.lower() == b"basic" and target.action.startswith(STUDIO):  # It can send a key only as a password.
            with suppress(ValueError):
                scheme, secret = b"bearer", base64.b64decode(secret).partition(b":")[2]
        if scheme.lower() == b"bearer" and (found := self._keys.find(secret)):
            return found
        raise Unauthorized("the API key is missing or wrong. Send the header Authorization: Bearer KEY.")

    def permit(self, name: str, key: Key, target: Target) -> Caller:
        """`name` is the key's or, without keys, the client's address."""
        if target.scopes and not any(map(key.may, target.scopes)):
            raise Forbidden(f"key {name!r} lacks the scope {' or '.join(target.scopes)}. Use a key that has it.")
        if key.models is not None and not (key.covers(target.model) if target.model else target.action in OF_NO_MODEL):
            raise Forbidden(f"key {name!r} is only for the models {', '.join(key.models)}. Use another key.")
        if rate := key.rate_limit or self._rate:
            # An open dashboard asks all the time, which must not use up what the key has for its work.
            is_live = target.model is None and target.action == LIVE
            self._spend((name, is_live), rate, most=max(rate, LIVE_BURST if is_live else 1))
        return Caller(name if self.needs_key else None, key, rate or None)

    def _spend(self, bucket: tuple[str, bool], rate: float, most: float) -> None:
        now = time.monotonic()
        left, then = self._buckets.pop(bucket, (most, now))
        left = min(most, left + (now - then) * rate)
        self._buckets[bucket] = left - (left >= 1), now
        if len(self._buckets) > MAX_BUCKETS:
            del self._buckets[next(iter(self._buckets))]
        if left < 1:
            raise TooOften(rate, (1 - left) / rate)

    def _read(self) -> Keys:
        return Keys(keys=(Keys.read(self._path).keys if self._path else {}) | self._main)

    def _reread(self) -> None:
        try:
            keys, self._complaint = self._read(), None
        except InvalidInput as error:
            if self._complaint != str(error):
                log.error("keeping the keys as they were: %s", error)
            self._complaint = str(error)
            return
        if keys != self._keys:
            log.info("the keys are now: %s", ", ".join(keys.keys))
        self._keys = keys
