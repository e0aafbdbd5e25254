"""The forest on torch tensors, for a GPU. All trees advance one level at a time, in operations on whole tensors."""

from liveforest.optional import require

require("torch", "the forest on tensors")
