"""Pretrained sentence encoders, from Hugging Face or a folder, as their own files say to run them."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import safetensors.torch
import torch
from platformdirs import user_cache_path

from liveforest.spec import Weights

from .cache import NetworkCache
from .completeness import check_complete
from .weights import FILE, announce_download, quiet_transformers, weights_in

DECLARED, DENSE = "declared.json", "dense.safetensors"  # what `save` writes in place of the makers' own files
POOLINGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid")
LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
LONGEST_WINDOW = 512  # tokens. Attention's cost grows with their square, so a longer text goes in pieces anyway.


class Declared(NamedTuple):
    """What a folder's files say. One without them is pooled by the mean, as sentence-transformers does."""

    poolings: Sequence[str] = ("mean",)
    layers: Sequence[str] = ()  # after pooling: "Normalize", or the activation of a dense layer
    prefix: str = ""
    pools_prefix: bool = True
    window: int = LONGEST_WINDOW
    lower_case: bool = False


class SentenceNetwork(NamedTuple):
    model: Any
    dense: dict[str, torch.Tensor]  # "LAYER.weight", "LAYER.bias", and "LAYER.residual" for what is added of its input
    tokenizer: Any  # of the library `tokenizers`, which neither pads nor cuts
    pad: int
    declared: Declared
    save: Callable[[Path], None]  # as a folder for `sentence_network_in`
    pin: Weights


def _json_in(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _read_dense(folder: Path) -> dict[str, torch.Tensor]:
    config, stored = _json_in(folder / "config.json"), safetensors.torch.load_file(folder / FILE)
    wanted = {"weight": "linear.weight"} | ({"bias": "linear.bias"} if config.get("bias", True) else {})
    if config.get("use_residual"):
        wanted["residual"] = "residual.weight"
        if config["in_features"] == config["out_features"]:
            stored["residual.weight"] = torch.eye(config["in_features"])
    if missing := set(wanted.values()) - stored.keys():
        raise ValueError(f"the file of its step {folder.name} lacks {min(missing)}. Save it again, or use another.")
    return {name: stored[key].float() for name, key in wanted.items()}


def _check_step(folder: Path, place: int, module: dict[str, str]) -> None:
    """We run the library's own transformer, then its pooling, and then steps on the sentence's vector."""
    library, *_, kind = module["type"].split(".")
    config = _json_in(folder / module["path"] / "config.json") if place else {}
    subjects = {config.get(f"module_{end}_name") or "sentence_embedding" for end in ("input", "output")}
    in_place = [("Transformer",), ("Pooling",), ("Dense", "Normalize")][min(place, 2)]
    if library != "sentence_transformers" or kind not in in_place or subjects != {"sentence_embedding"}:
        raise ValueError(f"its step {place + 1} is a {kind!r} of {library}, which liveforest cannot run as declared.")


def _read_modules(folder: Path) -> tuple[Path, Declared, dict[str, torch.Tensor]]:
    """The transformer's folder, and what goes around it."""
    if (folder / DECLARED).is_file():
        return folder, Declared(**_json_in(folder / DECLARED)), safetensors.torch.load_file(folder / DENSE)
    root, declared, dense = folder, Declared(), dict[str, torch.Tensor]()
    for place, module in enumerate(_json_in(folder / "modules.json")):
        _check_step(folder, place, module)
        kind, own = module["type"].rpartition(".")[2], folder / module["path"]
        if kind == "Transformer":
            root = own
        elif kind == "Pooling":
            config = json.loads((own / "config.json").read_bytes())
            named = config.get("pooling_mode") or [
                mode for key, mode in POOLINGS.items() if config.get(f"pooling_mode_{key}")
            ]
            poolings = [named] if isinstance(named, str) else named
            declared = declared._replace(poolings=poolings, pools_prefix=config.get("include_prompt", True))
        elif kind == "Dense":
            dense |= {f"{len(declared.layers)}.{name}": each for name, each in _read_dense(own).items()}
            activation = _json_in(own / "config.json").get("activation_function", "Tanh").rpartition(".")[2]
            declared = declared._replace(layers=[*declared.layers, activation])
        else:
            declared = declared._replace(layers=[*declared.layers, kind])
    own, general = _json_in(root / "sentence_bert_config.json"), _json_in(folder / "config_sentence_transformers.json")
    prompts = {name.lower(): prompt for name, prompt in general.get("prompts", {}).items()}
    prefix = prompts.get((general.get("default_prompt_name") or "classification").lower()) or ""
    window, lower_case = own.get("max_seq_length") or LONGEST_WINDOW, own.get("do_lower_case", False)
    return root, declared._replace(prefix=prefix, window=window, lower_case=lower_case), dense


def _transformer_in(folder: Path) -> Any:
    """Of an encoder and a decoder, the encoder."""
    whole, report = quiet_transformers().AutoModel.from_pretrained(
        folder,
        use_safetensors=True,
        dtype=torch.float32,
        attn_implementation="eager",
        output_loading_info=True,
        **LOCAL,
    )
    has_decoder = hasattr(whole, "encoder") and hasattr(whole, "decoder")  # The config of a T5 may deny it.
    model = whole.get_encoder() if has_decoder else whole
    if model.main_input_name != "input_ids":
        raise ValueError("it does not take text.")
    if has_decoder and whole.config.architectures == [type(model).__name__]:  # Saved alone, its weights have no prefix.
        safetensors.torch.load_model(model, folder / FILE)
    else:
        ids = torch.arange(4)[None]
        check_complete(whole, report["missing_keys"], lambda: model(input_ids=ids).last_hidden_state)
    return model


def _pin_of(root: Path, revision: str | None, dense: dict[str, torch.Tensor]) -> Weights:
    """Residuals count, so that a model which learnt its vectors without them is never given others."""
    pin = weights_in(root, revision)
    if not any(name.endswith(".residual") for name in dense):
        return pin
    return Weights(revision=revision, fingerprint=hashlib.sha256(pin.fingerprint.encode()).hexdigest()[:16])


def sentence_network_in(folder: Path, revision: str | None = None) -> SentenceNetwork:
    transformers = quiet_transformers()
    root, declared, dense = _read_modules(folder)
    if unknown := {*declared.layers, *declared.poolings} - {"Normalize", *ACTIVATIONS, *POOLINGS.values()}:
        raise ValueError(f"it has a step {min(unknown)!r}, which liveforest cannot run.")
    if not (root / FILE).is_file():
        raise ValueError("that is not a folder with config.json and model.safetensors in it.")
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(root, **LOCAL), _transformer_in(root)
    positions = getattr(model.config, "max_position_embeddings", LONGEST_WINDOW)
    window = min(declared.window, LONGEST_WINDOW, tokenizer.model_max_length, positions)
    declared, backend = declared._replace(window=window), tokenizer.backend_tokenizer
    backend.no_padding()
    backend.no_truncation()

    def save(target: Path) -> None:
        model.save_pretrained(target, max_shard_size="1000GB")
        tokenizer.save_pretrained(target)
        safetensors.torch.save_file(dense, target / DENSE)
        (target / DECLARED).write_text(json.dumps(declared._asdict()))

    pad = tokenizer.pad_token_id or 0
    return SentenceNetwork(model.eval(), dense, backend, pad, declared, save, _pin_of(root, revision, dense))


def _downloaded(name: str, revision: str | None) -> Path:
    """The hub's cache may hold only some of a model's files, so a note says that all have been fetched."""

    def note(revision: str | None) -> Path:
        key = hashlib.sha256(f"{name} {revision}".encode()).hexdigest()[:16]
        return user_cache_path("liveforest") / "fetched" / key

    with suppress(OSError):
        if ((folder := Path(note(revision).read_text())) / "config.json").is_file():
            return folder
    announce_download(name)
    wanted, unwanted = ["*.json", "*.txt", "*.model", f"*{FILE}"], ["onnx/*", "openvino/*"]
    folder = Path(
        huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=wanted, ignore_patterns=unwanted)
    )
    with suppress(OSError):
        note(revision).parent.mkdir(parents=True, exist_ok=True)
        for each in {revision, folder.name}:
            note(each).write_text(str(folder))
    return folder


def _load(name: str, revision: str | None) -> SentenceNetwork:
    if name.startswith(("/", ".")) or ("/" in name and Path(name).is_dir()):
        return sentence_network_in(Path(name))
    folder = _downloaded(name, revision)
    return sentence_network_in(folder, folder.name)


load_sentence_network = NetworkCache(_load).load
