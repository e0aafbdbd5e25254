"""Inspection: a memory of good patches, and what is learnt of bad ones."""
