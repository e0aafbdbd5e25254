"""Deciding which answers a model may give alone, from how its answers have fared."""
