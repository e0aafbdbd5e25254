"""Who may ask for what, and how often."""

import base64
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from liveforest.errors import Busy, Forbidden, InvalidInput, Unauthorized
from liveforest.scopes import Scope
from liveforest.settings import Settings
from liveforest.store.formats.keys import Key, Keys, hash_of
from liveforest.timers import Every

log = logging.getLogger(__name__)
Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
MAIN_KEY = "LIVEFOREST_API_KEY"
ANYONE = Key(sha256=hash_of(b""), scopes=(Scope.admin,))
MAX_BUCKETS = 10_000
POLLING_BURST = 5  # so that a dashboard's pages open at once, however low the rate


class Policy(NamedTuple):
    """What a route asks of its callers. One that declares nothing is for admins."""

    scopes: tuple[Scope, ...] = (Scope.admin,)  # Any one of them will do, and any key will if there are none.
    is_public: bool = False  # It needs no key at all.
    for_any_model: bool = False  # It touches no model, or shows only the key's, so a key for some models may ask.
    basic_auth: bool = False  # The key may come as a password, which is all that Label Studio can send.
    is_polled: bool = False  # An open dashboard asks all the time, so it has a rate limit apart from the key's work.
    to_disk: bool = False  # Its body goes to a file, and may be as large as an exported model.


def needs(*scopes: Scope, **exceptions: bool) -> Callable[[Endpoint], Endpoint]:
    """Declare an endpoint's `Policy`, which the guard applies before any of the body is read."""

    def declare(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["policy"] = Policy(scopes, **exceptions)
        return endpoint

    return declare


any_key, public = needs(), needs(is_public=True)


class Action(NamedTuple):
    model: str | None
    path: str  # after the model's name, if it has one
    policy: Policy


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
        self.needs_key = settings.needs_key
        self.origins = {origin.encode() for origin in settings.cors_origins}
        self._path, self._rate = settings.keys_file, settings.rate_limit
        secret = settings.api_key and settings.api_key.get_secret_value().encode()
        self._main = {MAIN_KEY: Key(sha256=hash_of(secret), scopes=(Scope.admin,))} if secret else {}
        self._keys = self._read()
        self._rereading = Every(1)
        self._complaint: str | None = None
        self._buckets: dict[tuple[str, bool], tuple[float, float]] = {}  # requests in hand, and when

    def identify(self, authorization: bytes, policy: Policy) -> tuple[str, Key]:
        if self._path and self._rereading.due():
            self._reread()
        scheme, _, secret = authorization.partition(b" ")
        if scheme.lower() == b"basic" and policy.basic_auth:
            with suppress(ValueError):
                scheme, secret = b"bearer", base64.b64decode(secret).partition(b":")[2]
        if scheme.lower() == b"bearer" and (found := self._keys.find(secret)):
            return found
        raise Unauthorized("the API key is missing or wrong. Send the header Authorization: Bearer KEY.")

    def permit(self, name: str, key: Key, action: Action) -> Caller:
        """`name` is the key's or, without keys, the client's address."""
        policy = action.policy
        if policy.scopes and not any(map(key.may, policy.scopes)):
            raise Forbidden(f"key {name!r} lacks the scope {' or '.join(policy.scopes)}. Use a key that has it.")
        if key.models is not None and not (key.covers(action.model) if action.model else policy.for_any_model):
            raise Forbidden(f"key {name!r} is only for the models {', '.join(key.models)}. Use another key.")
        if rate := key.rate_limit or self._rate:
            self._spend((name, policy.is_polled), rate, most=max(rate, POLLING_BURST if policy.is_polled else 1))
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
