"""Finding the blocks of a network that follow one another."""

import torch


def first_list(module: torch.nn.Module, name: str) -> list[str]:
    """The names of the first modules of one type that stand in a list."""
    for path, each in module.named_modules(prefix=name):
        if isinstance(each, torch.nn.ModuleList | torch.nn.Sequential):
            children = [(f"{path}.{key}", child) for key, child in each.named_children()]
            if len(children) > 1 and len({type(child) for _, child in children}) == 1:
                return [key for key, _ in children]
    return []
