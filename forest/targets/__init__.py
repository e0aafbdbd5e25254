"""Forests whose samples have numeric targets: one number, or a 0 or 1 for each of several labels."""
