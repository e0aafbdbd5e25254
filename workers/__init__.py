"""The things that run: the extractor, the learner, the reader and the tuner. Not public."""

from liveforest.optional import require

require("fastapi", "a worker")
