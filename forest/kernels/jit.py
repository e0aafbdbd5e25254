"""The decorator that compiles every kernel."""

import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import resolve_name
from typing import Any

import numba


@cache
def _fingerprint(module: str) -> str:
    """Of a module's source, and of all that it imports from this package, however indirectly."""
    source = inspect.getsource(sys.modules[module])
    package = sys.modules[module].__package__
    imported = [resolve_name(name, package) for name in re.findall(r"(?m)^from ((?:\.|liveforest)\S*) import", source)]
    return hashlib.sha256("".join([source, *map(_fingerprint, imported)]).encode()).hexdigest()[:16]


def _cache_folder(module: str) -> str:
    """numba only notices edits to a kernel's own file, but our kernels call across files and use their constants."""
    checked = "-checked" if numba.config.BOUNDSCHECK else ""
    root = numba.config.CACHE_DIR or os.path.join(
        os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")), "liveforest"
    )
    return os.path.join(root, f"kernels-{_fingerprint(module)}{checked}")


def _compile(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder(function.__module__)
    try:
        # Kernels never allocate, so reference counting (_nrt) would only cost time.
        return numba.njit(nogil=True, error_model="numpy", _nrt=False, **options)(function)
    finally:
        numba.config.CACHE_DIR = previous


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, lazily, and keep the result on disk."""
    return _compile(function, cache=True)


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return _compile(function, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `step`, for a function so small or so hot that passing its arrays would show."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def macro(function: Callable[..., Any]) -> Callable[..., Any]:
    """Paste a function into its caller, for a result that numba cannot return, such as a `Tree`."""
    return _compile(function, inline="always")


def vectorised(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `step`, but sums may be reordered. Their rounding then depends on the processor, and on nothing else."""
    return _compile(function, fastmath={"reassoc", "contract"}, no_cpython_wrapper=True, no_cfunc_wrapper=True)
