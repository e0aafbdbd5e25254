"""The routes. Each translates between HTTP and an operation."""
