"""Telling which rows of a file a model has, which are edited ones, and which are new."""
