"""A sentence encoder runs as its own files say."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from liveforest.data.proposals import propose
from liveforest.encoders.networks.text_trunk import load_text_trunk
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


def embed(folder, *texts):
    return load_text_trunk(Recipe(str(folder), kind="text"), "cpu").embed(texts).astype(float)


def test_its_pooling_prefix_and_dense_layer(tmp_path):
    pooling = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True, "include_prompt": False}
    tokens = write_encoder(
        tmp_path, pooling, ["Dense", "Normalize"], prompts={"query": "query: "}, default_prompt_name="query"
    )
    (tmp_path / "Dense").mkdir()
    safetensors.torch.save_file(
        {"linear.weight": (weight := torch.randn(4, 16) / 8)}, tmp_path / "Dense/model.safetensors"
    )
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
