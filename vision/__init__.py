"""Tracking by detection and interactive segmentation, on the online forest."""

from .segmenter import Segmenter
from .tracker import Tracker

__all__ = ["Segmenter", "Tracker"]
