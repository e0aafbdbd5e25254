"""Pretrained vision models with their own preprocessing, from timm, Hugging Face or a folder, and their stages."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image

from liveforest.errors import Unavailable
from liveforest.spec import Embedding

MAX_ASPECT = 4
N_POOLED_STAGES = 4
MAX_STAGES = 7  # A longer list is one of a transformer's blocks, and a stage is a sixth of it.


class Network(NamedTuple):
    model: torch.nn.Module  # from pixels to one vector for each image
    preprocess: Callable[[Image.Image], torch.Tensor]  # as its makers do, which mostly takes the centre
    preprocess_whole: Callable[[Image.Image], torch.Tensor]
    blocks: list[str]  # the modules that follow one another, by name
    save: Callable[[Path], None]  # as a folder for `network_in`

    def prepare(self, image: Image.Image, embedding: Embedding = "output") -> torch.Tensor:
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
        return self.blocks[-self._stride :]

    def worth_pooling(self) -> tuple[str, ...]:
        """The ends of the last few stages, and the last one's first block, which is less bound to its pretraining."""
        if not self.blocks:
            return ()
        *earlier, last = self.blocks[:: -self._stride][:N_POOLED_STAGES][::-1]
        inner = self.last_stage() if self._stride > 1 else _first_list(self.model.get_submodule(last), last)
        return (*earlier, *inner[:1], last)


def _first_list(module: torch.nn.Module, name: str) -> list[str]:
    for path, each in module.named_modules(prefix=name):
        if isinstance(each, torch.nn.ModuleList | torch.nn.Sequential):
            children = [(f"{path}.{key}", child) for key, child in each.named_children()]
            if len(children) > 1 and len({type(child) for _, child in children}) == 1:
                return [key for key, _ in children]
    return []


class _Pooled(torch.nn.Module):
    """A Hugging Face model that returns one vector for each image."""

    def __init__(self, model: torch.nn.Module, has_pooler: bool) -> None:
        super().__init__()
        self.model = model
        self.has_pooler = has_pooler
        resizes = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes else {}

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        output = self.model(pixel_values=pixels, **self.options)
        pooled = getattr(output, "pooler_output", None) if self.has_pooler else None
        vectors: torch.Tensor = output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)
        return vectors


def _from_hugging_face(name: str) -> Network:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    model, report = transformers.AutoModel.from_pretrained(
        name, use_safetensors=True, trust_remote_code=False, output_loading_info=True, dtype=torch.float32
    )
    # A classifier's checkpoint has no pooler, and a randomly filled one would differ between processes.
    pooled = _Pooled(model, has_pooler=not any(key.startswith("pooler.") for key in report["missing_keys"]))

    def save(folder: Path) -> None:
        weights = {key: value for key, value in model.state_dict().items() if key not in report["missing_keys"]}
        model.save_pretrained(folder, state_dict=weights, max_shard_size="1000GB")
        processor.save_pretrained(folder)

    def preprocess(image: Image.Image, **options: bool) -> torch.Tensor:
        pixels: torch.Tensor = processor(image, return_tensors="pt", **options).pixel_values[0]
        return pixels

    _, height, width = preprocess(Image.new("RGB", (8, 8))).shape
    as_it_is = {step: False for step in ("do_resize", "do_center_crop") if getattr(processor, step, None)}

    def preprocess_whole(image: Image.Image) -> torch.Tensor:
        return preprocess(image.resize((width, height), Image.Resampling.BICUBIC), **as_it_is)

    return Network(pooled.eval(), preprocess, preprocess_whole, _first_list(model, "model"), save)


def _from_timm(name: str) -> Network:
    import timm
    from timm.models._hub import save_for_hf

    model = timm.create_model(name, pretrained=True, num_classes=0)
    config = timm.data.resolve_model_data_config(model)
    preprocess = timm.data.create_transform(**config)
    whole = timm.data.create_transform(**config | {"crop_pct": 1.0, "crop_mode": "squash"})
    modules = dict(model.named_modules())
    blocks = [stage["module"] for stage in getattr(model, "feature_info", ()) if stage["module"] in modules]
    return Network(
        model.eval(), preprocess, whole, blocks, lambda folder: save_for_hf(model, folder, safe_serialization=True)
    )


def network_in(folder: Path) -> Network:
    if not (folder / "model.safetensors").is_file():
        raise ValueError("that is not a folder with config.json and model.safetensors in it.")
    is_timm = "architecture" in json.loads((folder / "config.json").read_bytes())
    return _from_timm(f"local-dir:{folder}") if is_timm else _from_hugging_face(str(folder))


@functools.cache
def load_network(name: str) -> Network:
    """Shared, so copy the model before using it. A name with a slash is Hugging Face's, unless it starts "timm/"."""
    short_name = name.removeprefix("timm/")
    try:
        if name.startswith(("/", ".")) or ("/" in name and Path(name).is_dir()):
            return network_in(Path(name))
        return _from_hugging_face(name) if "/" in short_name else _from_timm(short_name)
    except (OSError, RuntimeError, ValueError) as error:
        raise Unavailable(f"backbone {name!r} could not be loaded: {error}") from error
