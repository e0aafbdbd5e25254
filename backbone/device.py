"""Where torch runs."""

from contextlib import AbstractContextManager

import torch

from liveforest.errors import LiveForestError


def pick_device(setting: str) -> torch.device:
    if setting == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if setting != "cpu" and not torch.cuda.is_available():
        raise LiveForestError(f"LIVEFOREST_DEVICE is {setting}, but torch sees no GPU. Set it to auto or cpu.")
    return torch.device(setting)


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.float16, enabled=device.type == "cuda")
