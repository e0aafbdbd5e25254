"""The compiled loops. They know only arrays, never allocate, and do not check their indices."""
