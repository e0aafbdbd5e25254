"""The HTTP service. Its routes are public; its Python is not."""

from liveforest.optional import require

require("fastapi", "the service")
