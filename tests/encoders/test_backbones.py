"""Real backbones: loading, embedding and training them."""

import socket
import ssl

import numpy as np
import pytest
import timm
import torch
import transformers
from parts import drawing
from PIL import Image

from liveforest.data.images.files import decode_image
from liveforest.encoders.networks import pretrained, runtimes
from liveforest.encoders.networks.embedder import Embedder
from liveforest.encoders.networks.pretrained import load_network
from liveforest.encoders.networks.trunk import Trunk, load_trunk
from liveforest.encoders.recipe import Recipe
from liveforest.encoders.training.images import TunableImages
from liveforest.encoders.training.trainer import triplet_loss
from liveforest.errors import Unavailable
from liveforest.settings import DEFAULT_BACKBONE, FAST_BACKBONE
from liveforest.tuning_options import CannotTune

DRAWINGS = [drawing(shape, i) for shape in ("circle", "stripes") for i in (0, 1)]


def embed_drawings(trunk):
    return trunk.embed(trunk.prepare(decode_image(file)) for file in DRAWINGS)


@pytest.mark.parametrize(("name", "width"), [(FAST_BACKBONE, 512), (DEFAULT_BACKBONE, 384)])
def test_a_real_backbone_puts_like_images_together(name, width):
    trunk = Trunk(Recipe(name), "cpu")
    vectors = embed_drawings(trunk)
    assert vectors.shape == (4, width)
    assert (vectors @ vectors.T - np.eye(4)).argmax(axis=1).tolist() == [1, 0, 3, 2]
    assert trunk.prepare(Image.new("RGB", (1, 60_000))).shape == (3, 224, 224)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu():
    on_cpu, on_gpu = (embed_drawings(Trunk(Recipe(FAST_BACKBONE), device)) for device in ("cpu", "cuda"))
    assert np.linalg.norm(on_gpu - on_cpu, axis=1).max() < 0.01


def test_an_unknown_backbone_is_named():
    with pytest.raises(Unavailable, match="resnet_none"):
        Trunk(Recipe("resnet_none"), "cpu")


@pytest.mark.parametrize("name", [FAST_BACKBONE, DEFAULT_BACKBONE])
def test_onnx_runtime_serves_the_vectors_of_torch(monkeypatch, name):
    network = load_network(name)
    with torch.no_grad():
        expected = network.model(torch.stack([network.prepare(decode_image(file)) for file in DRAWINGS]))
    trunk = Trunk(Recipe(name), "cpu")
    monkeypatch.setattr(Embedder, "forward", None)
    assert embed_drawings(trunk) == pytest.approx(torch.nn.functional.normalize(expected).numpy(), abs=1e-5)


def test_torch_serves_a_backbone_that_cannot_be_exported(monkeypatch, caplog):
    monkeypatch.setattr(runtimes, "_session", None)
    assert embed_drawings(Trunk(Recipe(FAST_BACKBONE), "cpu")).shape == (4, 512)
    assert "Embedding with torch" in caplog.text


def test_both_losses_follow_their_formulas():
    x = torch.nn.functional.normalize(torch.randn(6, 3, generator=torch.Generator().manual_seed(0)))
    triplets = [(0, 1, 2), (3, 4, 5), (1, 5, 0), (2, 1, 0), (0, 2, 1)]
    gaps = np.array([float((x[a] - x[p]).square().sum() - (x[a] - x[n]).square().sum()) for a, p, n in triplets])
    assert gaps.min() < -0.2 < gaps.max()
    assert triplet_loss(x, torch.tensor(triplets), None).item() == pytest.approx(gaps.mean(), abs=1e-5)
    assert triplet_loss(x, torch.tensor(triplets), 0.2).item() == pytest.approx((gaps + 0.2).clip(0).mean(), abs=1e-5)


def check_training(recipe, whole=False, augment=False, device="cpu"):
    """Take a step, and check that the stored recipe serves what the round saw. Returns that recipe."""
    trunk, rows = TunableImages(recipe, DRAWINGS, device), np.arange(4)
    list(trunk.embed_frozen())
    assert trunk.vectors(rows, training=False).cpu().numpy() == pytest.approx(trunk.frozen, abs=5e-3)
    optimiser = torch.optim.Adam([{"params": each} for each, _ in trunk.unfreeze(whole, augment)], 1e-2)
    trunk.vectors(rows, training=True)[:, 1::2].sum().backward()
    optimiser.step()
    tuned = trunk.finish()
    after = trunk.vectors(rows, training=False).cpu().numpy()
    assert np.abs(after - trunk.frozen).max() > 0.02
    assert embed_drawings(Trunk(tuned, device)) == pytest.approx(after, abs=5e-3)
    return tuned


@pytest.mark.parametrize(
    ("name", "options", "trained"),
    [
        (FAST_BACKBONE, {}, {"layer3", "layer4"}),
        (FAST_BACKBONE, {"whole": True, "augment": True}, {"conv1", "bn1", "layer1", "layer2", "layer3", "layer4"}),
        (DEFAULT_BACKBONE, {}, {"model.encoder.layer.10", "model.encoder.layer.11"}),
    ],
)
def test_a_trunk_tuned_at_two_scales_serves_as_it_was_trained(name, options, trained):
    weights = check_training(Recipe(name, "1-a", scales=(70, 98)), **options).weights
    assert {next(part for part in trained if key.startswith(f"{part}.")) for key in weights} == trained


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("whole", [False, True])
def test_a_trunk_trains_on_a_gpu(whole):
    assert check_training(Recipe(FAST_BACKBONE, "1-a"), whole, device="cuda").weights


def save_hugging_face(folder, kind, **settings):
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **settings)).save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)


def save_timm(folder, name):
    timm.models._hub.save_for_hf(timm.create_model(name), folder, safe_serialization=True)


@pytest.mark.parametrize(
    "save",
    [
        lambda to: save_timm(to, "test_vit"),
        lambda to: save_timm(to, "test_efficientnet"),
        lambda to: save_hugging_face(to, "resnet", embedding_size=8, hidden_sizes=[8, 16], depths=[1, 2]),
        lambda to: save_hugging_face(
            to, "swin", image_size=32, embed_dim=12, depths=[2, 2], num_heads=[2, 2], window_size=4
        ),
    ],
    ids=["timm vit", "timm efficientnet", "transformers resnet", "transformers swin"],
)
def test_other_architectures_load_from_a_folder_and_train(tmp_path, save):
    torch.manual_seed(0)
    save(tmp_path)
    assert check_training(Recipe(str(tmp_path), "1-a")).pooled


def test_a_scale_that_a_backbone_cannot_take_is_named(tmp_path):
    save_timm(tmp_path, "test_vit")
    with pytest.raises(CannotTune, match=r"scales \[100\]"):
        TunableImages(Recipe(str(tmp_path), "1-a", scales=(100,)), DRAWINGS, "cpu")


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(Unavailable, match=r"model\.safetensors"):
        load_network(str(tmp_path))


TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
PATCHES = {**TINY, "image_size": 32, "patch_size": 8}


def of_images(model, pixels):
    return model(pixel_values=pixels, input_ids=torch.zeros(1, 4, dtype=torch.long)).image_embeds


def mean_of_the_map(model, pixels):
    return model(pixel_values=pixels).last_hidden_state.mean((2, 3))


def unmasked(model, pixels):
    model.config.mask_ratio = 0.0
    return model(pixel_values=pixels).last_hidden_state[:, 0]


@pytest.mark.parametrize(
    ("kind", "settings", "intended"),
    [
        ("clip", {"text_config": TINY, "vision_config": PATCHES, "projection_dim": 8}, of_images),
        ("siglip", {"text_config": TINY, "vision_config": PATCHES}, of_images),
        ("segformer", {"depths": [1] * 4, "sr_ratios": [1] * 4}, mean_of_the_map),
        ("poolformer", {"depths": [1] * 4, "hidden_sizes": [8] * 4}, mean_of_the_map),
        ("vit_mae", PATCHES, unmasked),
    ],
)
def test_a_model_gives_the_vector_that_its_authors_intend(tmp_path, kind, settings, intended):
    torch.manual_seed(0)
    save_hugging_face(tmp_path, kind, **settings)
    trunk = Trunk(Recipe(str(tmp_path)), "cpu")
    pixels = torch.stack([trunk.prepare(decode_image(file)) for file in DRAWINGS])
    with torch.no_grad():
        expected = torch.nn.functional.normalize(intended(transformers.AutoModel.from_pretrained(tmp_path), pixels))
    assert embed_drawings(trunk) == pytest.approx(expected.numpy(), abs=1e-4)
    staged = Trunk(Recipe(str(tmp_path), embedding="stages"), "cpu").embed(pixels)
    output = staged[:, -expected.shape[1] :].astype(float)
    assert output / np.linalg.norm(output, axis=1, keepdims=True) == pytest.approx(expected.numpy(), abs=1e-3)


@pytest.mark.parametrize("name", [FAST_BACKBONE, DEFAULT_BACKBONE])
def test_a_cached_backbone_loads_at_its_revision_without_the_network(monkeypatch, name):
    pin, asked = load_network(name).pin, []
    monkeypatch.setattr(pretrained.cache, "networks", {})
    monkeypatch.setattr(socket.socket, "send", lambda *given: asked.append(given) or 1 / 0)
    monkeypatch.setattr(socket.socket, "connect", lambda *given: asked.append(given) or 1 / 0)
    monkeypatch.setattr(ssl.SSLSocket, "send", lambda *given: asked.append(given) or 1 / 0)
    assert load_network(name, pin).pin == pin
    assert pin.revision
    assert not asked


def test_a_vector_with_nan_is_never_returned():
    weights = {"conv1.weight": np.full((64, 3, 7, 7), np.nan, np.float16)}
    with pytest.raises(FloatingPointError, match="NaN"):
        embed_drawings(Trunk(Recipe(FAST_BACKBONE, "1-a", weights=weights), "cpu"))


def test_a_new_model_sees_the_edge_of_a_strip():
    strips = [Image.new("RGB", (900, 60), "grey") for _ in range(2)]
    strips[1].paste("black", (0, 0, 40, 60))
    trunk = load_trunk(Recipe(FAST_BACKBONE, embedding="compact"), "cpu")
    plain, marked = trunk.embed(map(trunk.prepare, strips))
    assert np.linalg.norm(plain - marked) > 0.1 * np.linalg.norm(plain)


@pytest.mark.parametrize(("name", "width"), [(FAST_BACKBONE, 3456), (DEFAULT_BACKBONE, 768)])
def test_bytes_that_are_normalised_with_the_network_give_the_output_of_its_own_preprocessing(name, width):
    network, vectors = load_network(name), embed_drawings(load_trunk(Recipe(name, embedding="compact"), "cpu"))
    with torch.no_grad():
        expected = network.model(torch.stack([network.preprocess_whole(decode_image(file)) for file in DRAWINGS]))
    found = torch.from_numpy(vectors[:, -expected.shape[1] :]).float()
    assert vectors.shape == (4, width)
    assert torch.cosine_similarity(found, expected).min() > 0.995
