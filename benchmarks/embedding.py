"""How fast a CPU can embed, by each way of running a backbone."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic

from liveforest.data.images.files import decode_image
from liveforest.encoders.networks.embedder import Embedder
from liveforest.encoders.networks.pretrained import load_network
from liveforest.encoders.networks.runtimes import fastest, with_torch
from liveforest.encoders.networks.trunk import Trunk
from liveforest.encoders.recipe import Recipe
from liveforest.forest import OnlineForestClassifier
from liveforest.settings import DEFAULT_BACKBONE, Settings

from .images import frozen_features, image_set
from .report import Run, print_table

N_IMAGES, N_TURNS = 8, 5
CPU = torch.device("cpu")
Way = Callable[[torch.Tensor], np.ndarray]


def _in_int8(embedder: Embedder, example: torch.Tensor) -> Way:
    spy = patch.object(onnxruntime, "InferenceSession", wraps=onnxruntime.InferenceSession)
    with spy as session, tempfile.TemporaryDirectory() as folder:
        fastest(embedder, example[0], CPU)
        model, *rest = session.call_args.args
        (path := Path(folder, "model.onnx")).write_bytes(model)
        quantize_dynamic(path, path, ["MatMul"], per_channel=True, reduce_range=True)
        model = path.read_bytes()
    quantised = onnxruntime.InferenceSession(model, *rest)
    return lambda pixels: quantised.run(None, {"pixels": pixels.numpy()})[0]


def _ways(name: str, example: torch.Tensor) -> dict[str, Way]:
    eager, reordered, exported = (Embedder(load_network(name), Recipe(name)) for _ in range(3))
    channels_last, onnx = with_torch(reordered, CPU), fastest(exported, example[0], CPU)
    ways = {
        "eager torch": lambda pixels: eager(pixels)[0].numpy(),
        "channels-last": lambda pixels: channels_last(pixels)[0],
        "bfloat16": torch.autocast("cpu", torch.bfloat16)(lambda pixels: eager(pixels[:1])[0].numpy()),
        "ONNX Runtime": lambda pixels: onnx(pixels)[0],
    }
    return ways | ({"ONNX Runtime, int8": _in_int8(exported, example)} if "resnet" not in name else {})


def _measure(name: str, files: list[bytes]) -> dict[str, str]:
    """The ways take turns, so that a busy moment on the machine does not favour one."""
    trunk = Trunk(Recipe(name), "cpu")
    pixels = torch.stack([trunk.prepare(decode_image(file)) for file in files])
    ways = _ways(name, pixels[:1])
    ways["as served, with decoding"] = lambda _: trunk.embed(trunk.prepare(decode_image(file)) for file in files)
    rates, vectors = {way: [] for way in ways}, {}
    for _ in range(N_TURNS):
        for way, embed in ways.items():
            started = time.perf_counter()
            vectors[way] = embed(pixels)
            rates[way].append(len(vectors[way]) / (time.perf_counter() - started))
    cosines = {way: (x * vectors["eager torch"][: len(x)]).sum(axis=1).min() for way, x in vectors.items()}
    return {way: f"{np.median(rates[way]):.1f} ({cosines[way]:.4f})" for way in ways}


def _what_int8_changes(run: Run) -> None:
    """For a forest that has learnt exact vectors, as any that is already stored has."""
    train, test = image_set(run.data, "pacs-sketch")
    x, exact = (frozen_features(run.out / "cache", DEFAULT_BACKBONE, images) for images in (train, test))
    network = load_network(DEFAULT_BACKBONE)
    pixels = [network.prepare(decode_image(file))[None] for file in test.files]
    embed = _in_int8(Embedder(network, Recipe(DEFAULT_BACKBONE)), pixels[0])
    forest = OnlineForestClassifier().fit(x, train.labels)
    before, after = forest.predict(exact), forest.predict(np.concatenate([embed(each) for each in pixels]))
    cells = [f"{np.mean(each):.2%}" for each in (before == test.labels, after == test.labels, before != after)]
    print_table("PACS sketch", ["float32", "int8", "answers changed"], {DEFAULT_BACKBONE: cells})


def embedding_speed(run: Run) -> None:
    files = image_set(run.data, "scene15")[0].files[:N_IMAGES]
    columns = {name: _measure(name, files) for name in Settings().allowed_backbones}
    rows = {way: [column.get(way, "") for column in columns.values()] for way in max(columns.values(), key=len)}
    print_table("Images/s (least cosine to eager)", columns, rows)
    _what_int8_changes(run)
