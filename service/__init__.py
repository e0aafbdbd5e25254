"""The HTTP service. Its routes are public; its Python is not."""
