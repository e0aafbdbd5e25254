"""Where torch runs."""

import functools
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from .errors import InvalidInput, LiveForestError

log = logging.getLogger(__name__)
_precision = threading.Lock()  # torch's setting is the whole process's.


@functools.cache
def _has_working_gpu() -> bool:
    """torch also counts a GPU that its build has no kernels for."""
    try:
        return torch.cuda.is_available() and bool((torch.ones(1, device="cuda") + 1).item())
    except (RuntimeError, AssertionError) as error:
        log.warning("Using the CPU, since torch cannot compute on this GPU: %.200s", error)
        return False


def pick_device(setting: str | torch.device) -> torch.device:
    if (setting := str(setting)) == "auto":
        return torch.device("cuda" if _has_working_gpu() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", setting):
        raise InvalidInput(f"the device is {setting!r}. Give cpu, cuda or cuda:N.")
    if setting != "cpu" and not torch.cuda.is_available():
        raise LiveForestError(
            f"the device is {setting}, but torch sees no GPU. Give cpu, as an option or in LIVEFOREST_DEVICE."
        )
    if (torch.device(setting).index or 0) >= max(1, n_gpus := torch.cuda.device_count()):
        raise InvalidInput(f"the device is {setting}, but torch sees {n_gpus} GPUs. They are numbered from 0.")
    return torch.device(setting)


def mixed_precision(device: torch.device, training: bool) -> AbstractContextManager[object]:
    """Only for training, which skips a step that overflows. Vectors that are learnt or served need float32."""
    return torch.autocast(device.type, torch.float16, enabled=training and device.type == "cuda")


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """cuDNN would round to TF32 in some batches and not in others, so that a vector depended on its neighbours."""
    if device.type != "cuda":
        yield
        return
    with _precision, torch.backends.cudnn.flags(enabled=torch.backends.cudnn.enabled, allow_tf32=False):
        yield
