"""One model as this process serves it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

from liveforest.data.schemas.schema import Schema
from liveforest.encoders.recipe import Backbone, Recipe, key_of
from liveforest.errors import LiveForestError
from liveforest.forest_options import ForestOptions
from liveforest.model.live import LiveModel
from liveforest.model.published.contents import Contents
from liveforest.model.published.frames import Frames
from liveforest.model.view import ModelView
from liveforest.spec import ModelSpec
from liveforest.store.catalog import ModelInfo
from liveforest.store.generations import Generations

WarmUp = Callable[[ModelSpec, Recipe | None, Schema], object]  # loads a model's trunk
_warming = ThreadPoolExecutor(1, "warming")


@lru_cache(16)
def _empty_view(options: str, task: str | None) -> ModelView:
    return ModelView.of(LiveModel(ForestOptions.model_validate_json(options), task=task))


class Replica:
    """`view` needs nothing from the store. It is empty until the replica `is_loaded`."""

    def __init__(self, info: ModelInfo, warm_up: WarmUp | None = None) -> None:
        self.name, self.epoch, self.spec, self.store = info.name, info.tail.epoch, info.spec, info.store
        self.view, self.is_loaded = _empty_view(info.spec.forest.model_dump_json(), info.spec.task), False
        self.error: str | None = None  # why it is not following, until a reload succeeds
        self.learner_error: str | None = None
        self.n_predictions = 0
        self._warm_up = warm_up
        self._next: tuple[ModelView, Future[object] | None] | None = None

    @property
    def trouble(self) -> str | None:
        """Why the model is not being learnt or followed, if it is not."""
        return self.error or self.learner_error

    def reload(self) -> None:
        """Start again from what has been published."""

    def check(self, info: ModelInfo) -> None:
        """Now and then, in case it has missed something."""

    def settle(self) -> bool:
        """Serve the next view if its trunk has loaded, and return whether it did. Until then the old one answers."""
        if self._next is None or (self._next[1] and not self._next[1].done()):
            return False
        (view, warmed), self._next = self._next, None
        # As Unavailable it would pass for a fault of the store, and stop all models.
        if error := warmed and warmed.exception():
            raise LiveForestError(str(error)) from error
        self.view, self.is_loaded = view, True
        return True

    def _serve_next(self, frames: Frames) -> None:
        with frames.pin() as frame:
            generation, schema = Contents.of(frame).about.generation, Contents.of(frame).schema
        old, warmed = self.view, None
        if generation == old.generation:
            trunk, head = old.trunk, old.head
        else:
            trunk, head = Generations(self.store.blobs, self.name).backbone(generation)
        if key_of(trunk) == key_of(old.trunk):
            trunk = old.trunk  # which keeps it loaded
        elif self._warm_up and self.is_loaded:
            warmed = _warming.submit(self._warm_up, self.spec, trunk, schema)
        self._next = ModelView(frames, generation, Backbone(trunk, head)), warmed
