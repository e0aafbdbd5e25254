"""Training a head, and a trunk with it, on triplets."""
