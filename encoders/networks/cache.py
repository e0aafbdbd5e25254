"""Loading each pretrained network and each trunk once in a process."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from liveforest.errors import Unavailable
from liveforest.spec import Weights

from ..recipe import Recipe

RETRY_S = 30  # after a network has failed to load, which may have taken as long


class Pinned(Protocol):
    @property
    def pin(self) -> Weights | None: ...


N = TypeVar("N", bound=Pinned)
T = TypeVar("T")


class NetworkCache(Generic[N]):
    def __init__(self, load: Callable[[str, str | None], N]) -> None:
        self._load = load
        self.networks: dict[tuple[str, str | None], N] = {}  # by name and revision
        self.failures: dict[tuple[str, str | None], tuple[float, str]] = {}  # until when, and why
        self._loading = defaultdict[str, threading.Lock](threading.Lock)  # by name, so that one which hangs is alone

    def load(self, name: str, pin: Weights | None = None) -> N:
        """Shared, so copy the model before using it. Without a pin, it has the weights that go by the name here."""
        key = name, pin.revision if pin else None
        if key not in self.networks:
            with self._loading[name]:
                if key not in self.networks:
                    self._remember(*key)
        if pin and self.networks[key].pin != pin:
            raise Unavailable(
                f"backbone {name!r} has other weights than the model learnt with. Put the old ones back and restart, "
                f"or move the model to these with `liveforest tune MODEL --backbone {name} --force`, or reset it."
            )
        return self.networks[key]

    def _remember(self, name: str, revision: str | None) -> None:
        until, reason = self.failures.get((name, revision), (0, ""))
        if time.monotonic() >= until:
            try:
                network = self.networks[name, revision] = self._load(name, revision)
                self.networks.setdefault((name, network.pin.revision if network.pin else None), network)
                return
            except Exception as error:  # Each library and architecture fails in its own way.
                reason = str(error) or type(error).__name__
                self.failures[name, revision] = time.monotonic() + RETRY_S, reason
        raise Unavailable(f"backbone {name!r} could not be loaded: {reason}")


_loaded = WeakValueDictionary[tuple[str, ...], Any]()
_in_use = WeakKeyDictionary[Recipe, Any]()  # A tuned trunk stays loaded while anything holds its recipe.
_untuned: set[Any] = set()
_making = threading.Lock()


def shared_trunk(make: Callable[[Recipe, str, N], T], recipe: Recipe, device: str, network: N) -> T:
    """One copy for each process, shared by all its models and threads."""
    key = recipe.kind, recipe.name, str(network.pin), recipe.key, recipe.embedding, device
    if (trunk := _loaded.get(key)) is None:
        with _making:
            trunk = _loaded[key] = _loaded.get(key) or make(recipe, device, network)
    if recipe.key:
        _in_use[recipe] = trunk
    else:
        _untuned.add(trunk)
    return trunk
