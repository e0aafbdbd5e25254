"""The pretrained trunk, the trainable head, and their training on triplets. Not public."""

import os

# ONNX Runtime reports to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
