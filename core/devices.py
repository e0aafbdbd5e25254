"""Where torch runs."""

import re
from contextlib import AbstractContextManager

import torch

from .errors import InvalidInput, LiveForestError


def pick_device(setting: str) -> torch.device:
    if setting == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", setting):
        raise InvalidInput(f"the device is {setting!r}. Give cpu, cuda or cuda:N.")
    if setting != "cpu" and not torch.cuda.is_available():
        raise LiveForestError(
            f"the device is {setting}, but torch sees no GPU. Give cpu, as an option or in LIVEFOREST_DEVICE."
        )
    return torch.device(setting)


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.float16, enabled=device.type == "cuda")
