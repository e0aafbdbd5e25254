"""The things that run: the extractor, the follower, the learner and the tuner. Not public."""

from liveforest.optional import require

require("fastapi", "a worker")
