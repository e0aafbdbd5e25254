"""Pretrained vision models with their own preprocessing, from timm, Hugging Face or a folder, and their stages."""

import inspect
import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import numpy as np
import safetensors
import torch
from PIL import Image
from torch.nn.functional import interpolate

from liveforest.data.images.files import FULL_SIDE
from liveforest.errors import Unavailable
from liveforest.spec import Embedding, Weights

from .cache import NetworkCache
from .completeness import check_complete
from .stages import first_list
from .weights import FILE, announce_download, cached_file, hub_file, quiet_transformers, weights_in

TOKENIZER = "tokenizer.json"
MAX_ASPECT = 4
N_POOLED_STAGES = 4
MAX_STAGES = 7  # A longer list is one of a transformer's blocks, and a stage is a sixth of it.


class Network(NamedTuple):
    model: torch.nn.Module  # from pixels to one vector for each image
    preprocess: Callable[[Image.Image], torch.Tensor]  # as its makers do, which mostly takes the centre
    preprocess_whole: Callable[[Image.Image], torch.Tensor]
    blocks: list[str]  # the modules that follow one another, by name
    save: Callable[[Path], None]  # as a folder for `network_in`
    pin: Weights | None  # None for a timm model that is not on the hub

    size: tuple[int, int]  # the width and the height that it takes
    tokenizer: Path | None = None  # its file, if the network has a text side

    def embed_words(self, texts: Sequence[str]) -> np.ndarray:
        """On the CPU, since it is needed once for each class."""
        if not self.tokenizer:
            raise Unavailable("the backbone has no text side or no tokenizer.json, so it cannot go by names.")
        from tokenizers import Tokenizer

        model: Any = self.model.model
        tokenizer, config = Tokenizer.from_file(str(self.tokenizer)), model.config.text_config
        tokenizer.enable_truncation(config.max_position_embeddings)
        tokenizer.enable_padding(
            length=config.max_position_embeddings, pad_id=(tokenizer.padding or {}).get("pad_id", 1)
        )
        ids = torch.tensor([each.ids for each in tokenizer.encode_batch([text.lower() for text in texts])])
        with torch.no_grad():
            outputs = [model.get_text_features(input_ids=some) for some in ids.split(32)]
        return torch.cat([each if torch.is_tensor(each) else each.pooler_output for each in outputs]).numpy()

    def least_side(self, embedding: Embedding) -> int:
        """Down to which a JPEG may be scaled while it is decoded."""
        return max(self.size) if embedding == "compact" else FULL_SIDE

    def normalising(self) -> torch.nn.Module:
        """What its preprocessing does to each pixel's three levels, as found from black and the primary colours."""
        black, *primaries = (
            self.preprocess_whole(Image.new("RGB", self.size, colour))[:, self.size[1] // 2, self.size[0] // 2]
            for colour in ("black", "red", "lime", "blue")
        )
        layer = torch.nn.Conv2d(3, 3, 1).requires_grad_(False)
        weight = torch.stack([(each - black) / 255 for each in primaries], 1)
        layer.load_state_dict({"weight": weight[..., None, None], "bias": black})
        return layer

    def prepare(self, image: Image.Image, embedding: Embedding = "output") -> torch.Tensor:
        """For "compact" it stays in bytes, a quarter of the size, and is normalised on the network's device."""
        if embedding == "compact":
            factors = [max(1, side // (2 * wanted)) for side, wanted in zip(image.size, self.size, strict=True)]
            levels = np.array(image.reduce((factors[0], factors[1])) if max(factors) > 1 else image)
            pixels = torch.from_numpy(levels).permute(2, 0, 1)[None]  # torch scales bytes far faster than Pillow.
            return interpolate(pixels, self.size[::-1], mode="bicubic", antialias=True)[0]
        if embedding == "stages":
            return self.preprocess_whole(image)
        # Scaling a thin strip's short side up to the model's size would make its long side enormous.
        width, height = (min(side, MAX_ASPECT * min(image.size)) for side in image.size)
        left, top = (image.width - width) // 2, (image.height - height) // 2
        return self.preprocess(image.crop((left, top, left + width, top + height)))

    @property
    def _stride(self) -> int:
        return 1 if len(self.blocks) <= MAX_STAGES else max(1, len(self.blocks) // 6)

    def last_stage(self) -> list[str]:
        """What a round trains. In a network of a few large stages that is two, since the last alone adapts little."""
        return self.blocks[-self._stride :] if self._stride > 1 else self.blocks[1:][-2:] or self.blocks

    def worth_pooling(self) -> tuple[str, ...]:
        """The ends of the last few stages, and the last one's first block, which is less bound to its pretraining."""
        if not self.blocks:
            return ()
        *earlier, last = self.blocks[:: -self._stride][:N_POOLED_STAGES][::-1]
        inner = self.last_stage() if self._stride > 1 else first_list(self.model.get_submodule(last), last)
        return (*earlier, *inner[:1], last)


class _Pooled(torch.nn.Module):
    """A Hugging Face model that returns one vector for each image: the one that its authors classify or compare."""

    def __init__(self, model: Any, has_pooler: bool) -> None:
        super().__init__()
        self.model = model
        self.has_pooler = has_pooler
        self.has_text = hasattr(model, "get_image_features")  # as CLIP and SigLIP do
        takes = inspect.signature(model.get_image_features if self.has_text else model.forward).parameters
        self.options: dict[str, Any] = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in takes else {}
        if model.config.model_type == "vit_mae":  # It would hide most patches, at random.
            model.config.mask_ratio = 0.0
            self.options = {"noise": torch.arange(model.embeddings.patch_embeddings.num_patches)[None].float()}

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        output = self.run(pixels)
        vectors: torch.Tensor | None = output if torch.is_tensor(output) else getattr(output, "pooler_output", None)
        if vectors is not None and self.has_pooler:
            return vectors.flatten(1)
        last: torch.Tensor = output.last_hidden_state
        return last.mean((2, 3)) if last.dim() == 4 else last[:, 0]

    def run(self, pixels: torch.Tensor) -> Any:
        options = dict(self.options)
        if "noise" in options:
            options["noise"] = options["noise"].to(pixels.device).expand(pixels.shape[0], -1)
        return (self.model.get_image_features if self.has_text else self.model)(pixel_values=pixels, **options)

    def blocks(self, pixels: torch.Tensor) -> list[str]:
        """None of a model that ends in a bare map, whose first list is not its stages."""
        with torch.no_grad():
            output = self.run(pixels)
        if self.has_text:
            return first_list(self.model.vision_model, "model.vision_model")
        is_bare = getattr(output, "pooler_output", None) is None and output.last_hidden_state.dim() == 4
        return [] if is_bare else first_list(self.model, "model")


def _tokenizer_of(name: str, folder: Path) -> Path | None:
    if not ((file := folder / TOKENIZER).is_file() or Path(name).is_dir()):
        with suppress(OSError):  # It embeds images without one.
            huggingface_hub.hf_hub_download(name, TOKENIZER, revision=folder.name)
    return file if file.is_file() else None


def _from_hugging_face(name: str, revision: str | None = None) -> Network:
    transformers = quiet_transformers()
    is_local = Path(name).is_dir()
    at_hand = is_local or all(cached_file(name, revision, file) for file in (FILE, "preprocessor_config.json"))
    if not at_hand:
        announce_download(name)
    source: dict[str, Any] = {"revision": revision, "local_files_only": at_hand, "trust_remote_code": False}
    processor = transformers.AutoImageProcessor.from_pretrained(name, **source)
    model, report = transformers.AutoModel.from_pretrained(
        name, use_safetensors=True, output_loading_info=True, dtype=torch.float32, **source
    )
    folder = Path(name) if is_local else Path(str(cached_file(name, revision, "config.json"))).parent
    # A classifier's checkpoint has no pooler, and a randomly filled one would differ between processes.
    pooled = _Pooled(model, has_pooler=not any(key.startswith("pooler.") for key in report["missing_keys"]))

    tokenizer = _tokenizer_of(name, folder) if pooled.has_text else None

    def save(folder: Path) -> None:
        weights = {key: value for key, value in model.state_dict().items() if key not in report["missing_keys"]}
        model.save_pretrained(folder, state_dict=weights, max_shard_size="1000GB")
        processor.save_pretrained(folder)
        if tokenizer:
            shutil.copyfile(tokenizer, folder / TOKENIZER)

    def preprocess(image: Image.Image, **options: bool) -> torch.Tensor:
        pixels: torch.Tensor = processor(image, return_tensors="pt", **options).pixel_values[0]
        return pixels

    _, height, width = preprocess(Image.new("RGB", (8, 8))).shape
    as_it_is = {step: False for step in ("do_resize", "do_center_crop") if getattr(processor, step, None)}

    def preprocess_whole(image: Image.Image) -> torch.Tensor:
        return preprocess(image.resize((width, height), Image.Resampling.BICUBIC), **as_it_is)

    blank = torch.zeros(1, 3, height, width)
    check_complete(model, report["missing_keys"], lambda: pooled.eval()(blank))
    blocks = pooled.eval().blocks(blank)
    pin = weights_in(folder, None if is_local else folder.name)
    return Network(pooled, preprocess, preprocess_whole, blocks, save, pin, (width, height), tokenizer)


def _from_timm(name: str, revision: str | None = None) -> Network:
    import timm
    from timm.models._hub import save_for_hf

    file, pin, overlay = None, None, {}
    if name.startswith("local-dir:"):
        file = Path(name.removeprefix("local-dir:"), FILE)
        pin = weights_in(file.parent, None)
    elif repository := getattr(timm.models.get_pretrained_cfg(name), "hf_hub_id", None):
        file = hub_file(repository, revision)
        pin, overlay = weights_in(file.parent, file.parent.name), {"file": str(file), "custom_load": False}
    model = timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay)
    if not file or model.state_dict().keys() - safetensors.safe_open(file, "pt").keys():
        # timm may have renamed them. It raises for weights that are truly missing only if it keeps the classifier.
        timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay)
    config = timm.data.resolve_model_data_config(model)
    preprocess = timm.data.create_transform(**config)
    whole = timm.data.create_transform(**config | {"crop_pct": 1.0, "crop_mode": "squash"})
    modules = dict(model.named_modules())
    blocks = [stage["module"] for stage in getattr(model, "feature_info", ()) if stage["module"] in modules]
    save, (_, height, width) = partial(save_for_hf, model, safe_serialization=True), config["input_size"]
    return Network(model.eval(), preprocess, whole, blocks, save, pin, (width, height))


def network_in(folder: Path) -> Network:
    if not (folder / FILE).is_file():
        raise ValueError("that is not a folder with config.json and model.safetensors in it.")
    is_timm = "architecture" in json.loads((folder / "config.json").read_bytes())
    return _from_timm(f"local-dir:{folder}") if is_timm else _from_hugging_face(str(folder))


def _load(name: str, revision: str | None) -> Network:
    """A name with a slash is Hugging Face's, unless it starts "timm/"."""
    short_name = name.removeprefix("timm/")
    if name.startswith(("/", ".")) or ("/" in name and Path(name).is_dir()):
        return network_in(Path(name))
    return _from_hugging_face(name, revision) if "/" in short_name else _from_timm(short_name, revision)


cache = NetworkCache(_load)
load_network = cache.load
