"""Tracking by detection and interactive segmentation, on the online forest."""

from liveforest.optional import require

require("torch", "tracking or segmenting")

from .segmenter import Segmenter  # noqa: E402
from .tracker import Tracker  # noqa: E402

__all__ = ["Segmenter", "Tracker"]
