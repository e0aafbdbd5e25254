"""Benchmarks. docs/benchmarks/README.md has the commands, the methods and the figures."""

import liveforest.encoders.networks  # noqa: F401 - It turns off ONNX Runtime's telemetry before that is imported.
