"""The live model, as a function of its log. Nothing here does I/O. Not public."""
