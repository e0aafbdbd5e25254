"""Training a head, and a trunk with it, on triplets."""

from liveforest.optional import require

require("torch", "tuning")
