"""The decorator that compiles every kernel."""

from collections.abc import Callable
from typing import Any

import numba

from .cache import keep_on_disk


def _compile(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    # Kernels never allocate, so reference counting (_nrt) would only cost time.
    return numba.njit(nogil=True, error_model="numpy", _nrt=False, **options)(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, lazily, and keep the result on disk."""
    compiled = _compile(function)
    if not numba.config.DISABLE_JIT:
        keep_on_disk(compiled)
    return compiled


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
