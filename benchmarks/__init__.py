"""Benchmarks. docs/benchmarks/README.md has the commands, the methods and the figures."""

import liveforest.backbone  # noqa: F401 - It turns off ONNX Runtime's telemetry, before a benchmark imports that.
