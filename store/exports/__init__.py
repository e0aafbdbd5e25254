"""A model as one file: writing it, reading it, and checking what a stranger may have written."""
