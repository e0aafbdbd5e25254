"""What all routes share: keys, limits, and reading and writing bodies."""
