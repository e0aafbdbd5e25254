"""The decorator that compiles every kernel."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from liveforest.data import values

from . import layout


def _cache_folder() -> str:
    """numba only notices edits to a kernel's own file, but our kernels call across files and use their constants."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.parent.rglob("*.py"))]
    compiled = [source for source in sources if b"jit import" in source]
    constants = [Path(module.__file__ or "").read_bytes() for module in (layout, values)]
    key = hashlib.sha256(b"".join([*compiled, *constants])).hexdigest()[:16]
    checked = "-checked" if numba.config.BOUNDSCHECK else ""
    root = numba.config.CACHE_DIR or os.path.join(
        os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")), "liveforest"
    )
    return os.path.join(root, f"kernels-{key}{checked}")


_CACHE_FOLDER = _cache_folder()


def _compile(function: Callable[..., Any], **options: bool | str) -> Callable[..., Any]:
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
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
