"""Where torch runs."""

import re
from contextlib import AbstractContextManager

import torch

from .errors import InvalidInput, LiveForestError


def pick_device(setting: str | torch.device) -> torch.device:
    if (setting := str(setting)) == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", setting):
        raise InvalidInput(f"the device is {setting!r}. Give cpu, cuda or cuda:N.")
    if setting != "cpu" and not torch.cuda.is_available():
        raise LiveForestError(
            f"the device is {setting}, but torch sees no GPU. Give cpu, as an option or in LIVEFOREST_DEVICE."
        )
    if (torch.device(setting).index or 0) >= max(1, n_gpus := torch.cuda.device_count()):
        raise InvalidInput(f"the device is {setting}, but torch sees {n_gpus} GPUs. They are numbered from 0.")
    return torch.device(setting)


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.float16, enabled=device.type == "cuda")
