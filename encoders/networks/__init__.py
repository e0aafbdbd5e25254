"""Loading pretrained networks, and running them. Importing any module here loads torch."""

import os

from liveforest.optional import require

require("torch", "a model of images or text")

# ONNX Runtime reports to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
