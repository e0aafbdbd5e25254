"""Where everything is kept: the store's roles, Redis and SQLite, and what is built on them. Not public."""
