"""A sentence encoder runs as its own files say."""

import json

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import transformers
from timm.models._hub import save_for_hf

from liveforest.data.schemas.proposals import propose
from liveforest.encoders.networks.pretrained import network_in
from liveforest.encoders.networks.sentences import sentence_network_in
from liveforest.encoders.networks.text_embedder import TextChunks, TextEmbedder
from liveforest.encoders.networks.text_trunk import load_text_trunk
from liveforest.encoders.networks.weights import weights_in
from liveforest.encoders.recipe import Recipe
from liveforest.errors import Unavailable

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "query", ":", "red", "green", "blue"]


def write_encoder(folder, pooling, steps=(), **general):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=len(WORDS), **sizes)).eval()
    model.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    modules = [
        {"path": kind * (kind != "Transformer"), "type": f"sentence_transformers.models.{kind}"}
        for kind in ("Transformer", "Pooling", *steps)
    ]
    files = {"modules.json": modules, "Pooling/config.json": pooling, "config_sentence_transformers.json": general}
    for name, content in (files | {"sentence_bert_config.json": {"max_seq_length": 8}}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return lambda *words: model(torch.tensor([[2, *map(WORDS.index, words), 3]])).last_hidden_state[0].detach()


def write_dense(folder, tensors, **config):
    (folder / "Dense").mkdir()
    (folder / "Dense/config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(tensors, folder / "Dense/model.safetensors")


def drop_weights(folder, part):
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    kept = {name: each for name, each in tensors.items() if part not in name}
    assert len(kept) < len(tensors)
    safetensors.torch.save_file(kept, folder / "model.safetensors")


def by_torch(network, text):
    inputs = TextChunks(network, [text]).padded(np.array([0]))
    return TextEmbedder(network, Recipe("any", kind="text"))(*map(torch.from_numpy, inputs.values()))[0].numpy()


def embed(folder, *texts):
    return load_text_trunk(Recipe(str(folder), kind="text"), "cpu").embed(texts).astype(float)


def test_its_pooling_prefix_and_dense_layer(tmp_path):
    pooling = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True, "include_prompt": False}
    tokens = write_encoder(
        tmp_path, pooling, ["Dense", "Normalize"], prompts={"query": "query: "}, default_prompt_name="query"
    )
    write_dense(tmp_path, {"linear.weight": (weight := torch.randn(4, 16) / 8)}, bias=False)
    own = tokens("query", ":", "red")
    expected = torch.nn.functional.normalize((weight @ torch.cat([own[0], own[3:].mean(0)])).tanh(), dim=0)
    assert embed(tmp_path, "Red", "green blue blue")[0] == pytest.approx(expected.numpy(), abs=2e-3)


def test_a_text_beyond_its_window_is_the_mean_of_its_pieces(tmp_path):
    tokens = write_encoder(tmp_path, {"pooling_mode_max_tokens": True})
    whole, first = embed(tmp_path, "red " * 6 + "blue " * 6, "red " * 6)
    assert first == pytest.approx(tokens(*["red"] * 6).amax(0).numpy(), abs=5e-3)
    mean = first + tokens(*["blue"] * 6).amax(0).numpy()
    assert whole / np.linalg.norm(whole) == pytest.approx(mean / np.linalg.norm(mean), abs=2e-3)


def test_a_step_that_cannot_be_run_is_named(tmp_path):
    write_encoder(tmp_path, {"pooling_mode": "mean"}, ["LSTM"])
    with pytest.raises(Unavailable, match="'LSTM'"):
        embed(tmp_path, "red")


@pytest.mark.parametrize("width", [8, 4])
def test_a_dense_layer_adds_its_residual_also_once_exported(tmp_path, width):
    mean = write_encoder(tmp_path, {"pooling_mode": "mean"}, ["Dense"])("red").mean(0)
    weight, bias, shortcut = torch.randn(width, 8), torch.randn(width), torch.randn(width, 8)
    tensors = {"linear.weight": weight, "linear.bias": bias} | ({} if width == 8 else {"residual.weight": shortcut})
    write_dense(tmp_path, tensors, in_features=8, out_features=width, use_residual=True)
    expected = (weight @ mean + bias).tanh() + (mean if width == 8 else shortcut @ mean)
    (network := sentence_network_in(tmp_path)).save(tmp_path / "exported")
    for each in (network, sentence_network_in(tmp_path / "exported")):
        assert by_torch(each, "red") == pytest.approx(expected.numpy(), abs=1e-5)
    assert network.pin != weights_in(tmp_path, None)  # which a model has that learnt without the residual


@pytest.mark.parametrize(
    ("config", "cause"), [({}, "lacks linear.bias"), ({"module_input_name": "token_embeddings"}, "cannot run")]
)
def test_a_dense_layer_that_would_be_run_otherwise_than_declared_is_refused(tmp_path, config, cause):
    write_encoder(tmp_path, {"pooling_mode": "mean"}, ["Dense"])
    write_dense(tmp_path, {"linear.weight": torch.eye(8)}, **config)
    with pytest.raises(ValueError, match=cause):
        sentence_network_in(tmp_path)


def test_only_weights_that_are_not_used_may_be_missing(tmp_path):
    tokens = write_encoder(tmp_path, {"pooling_mode": "cls"})
    drop_weights(tmp_path, "pooler")
    assert by_torch(sentence_network_in(tmp_path), "red") == pytest.approx(tokens("red")[0].numpy(), abs=1e-5)
    drop_weights(tmp_path, "query.weight")
    with pytest.raises(Unavailable, match="lacks weights that it needs"):
        embed(tmp_path, "red")


def test_an_image_backbone_with_missing_weights_is_refused_too(tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    transformers.ViTModel(transformers.ViTConfig(**sizes)).save_pretrained(tmp_path)
    transformers.ViTImageProcessor().save_pretrained(tmp_path)
    drop_weights(tmp_path, "cls_token")
    with pytest.raises(ValueError, match="cls_token"):
        network_in(tmp_path)
    save_for_hf(timm.create_model("test_resnet"), tmp_path / "timm", safe_serialization=True)
    drop_weights(tmp_path / "timm", "fc.")
    network_in(tmp_path / "timm")
    drop_weights(tmp_path / "timm", "layer1.0.conv1")
    with pytest.raises(RuntimeError, match=r"Missing key.*layer1\.0\.conv1"):
        network_in(tmp_path / "timm")


@pytest.mark.parametrize("kind", ["T5Model", "T5EncoderModel"])
def test_a_t5_gives_its_own_vectors_also_once_exported(tmp_path, kind):
    write_encoder(tmp_path, {"pooling_mode": "mean"})
    transformers.AutoTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)
    config = transformers.T5Config(vocab_size=len(WORDS), d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    (model := getattr(transformers, kind)(config).eval()).save_pretrained(tmp_path)
    expected = model.encoder(torch.tensor([[2, WORDS.index("red"), 3]])).last_hidden_state[0].mean(0).detach()
    (network := sentence_network_in(tmp_path)).save(tmp_path / "exported")
    for each in (network, sentence_network_in(tmp_path / "exported")):
        assert by_torch(each, "red") == pytest.approx(expected.numpy(), abs=1e-5)


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("a", ["the card that I ordered has still not come"], "text"),
        ("a", [f"really nice dress {i}" for i in range(30)], "text"),
        ("a", [f"我的银行卡到现在还没有寄到家里来{i}" for i in range(3)], "text"),
        ("message", ["card lost", "new pin"], "text"),
        ("a", [f"Smith, Mr. John {i}" for i in range(30)], "ignored"),
        ("a", ["New South Wales", "not at all"] * 15, "category"),
    ],
)
def test_prose_is_proposed_as_text(name, cells, expected):
    assert propose(cells, name=name).type == expected
