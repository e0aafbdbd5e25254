"""Refusing a network whose file lacks weights that it uses. transformers fills those with random numbers."""

from collections.abc import Callable, Collection

import torch


@torch.no_grad()
def check_complete(model: torch.nn.Module, missing: Collection[str], run: Callable[[], torch.Tensor]) -> None:
    """Those that `run` does not use may be missing, as a decoder's or a pooler's often are. NaN tells which it is."""
    made_up = {name: each for name, each in model.state_dict().items() if name in missing and each.is_floating_point()}
    if not made_up:
        return
    for tensor in made_up.values():
        tensor.fill_(torch.nan)
    if run().isnan().any():
        raise ValueError(
            f"its file lacks weights that it needs: {len(made_up)} are missing, such as {max(made_up)}. "
            "Save the whole network again, or use another."
        )
    for tensor in made_up.values():
        tensor.zero_()
