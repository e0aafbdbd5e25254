"""Compiled kernels on disk. Each is compiled by one process, and again only if its code or a constant changes."""

import ast
import hashlib
import inspect
import itertools
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, ClassVar, Self

import numba
from filelock import FileLock
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from platformdirs import user_cache_path

from liveforest.logs import PROGRESS

log = logging.getLogger(PROGRESS)
_counter = itertools.count(1)


def without_prose(source: str) -> ast.Module:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                each for each in node.body if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))
            ]
    return tree


def _imported(tree: ast.Module, package: str | None) -> Iterator[str]:
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (name if (name := f"{parent}.{each.name}") in sys.modules else parent for each in node.names)


@cache
def fingerprint(module: str) -> str:
    """Of a module's code, and of all that it imports from its own package, however indirectly."""
    tree, root = without_prose(inspect.getsource(sys.modules[module])), module.partition(".")[0]
    others = {name for name in _imported(tree, sys.modules[module].__package__) if name.partition(".")[0] == root}
    return hashlib.sha256("".join([ast.dump(tree), *map(fingerprint, sorted(others))]).encode()).hexdigest()[:16]


class _Locator(caching._CacheLocator):
    """numba's own go by the kernel's file alone, and by its path, its comments and the kernel's line in it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._py_file, self._stamp = inspect.getfile(function), fingerprint(function.__module__)

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Self:
        return cls(function)

    def get_cache_path(self) -> str:
        checked = "-checked" if numba.config.BOUNDSCHECK else ""
        return str(Path(numba.config.CACHE_DIR or user_cache_path("liveforest"), f"kernels-{self._stamp}{checked}"))

    def get_source_stamp(self) -> str:
        return self._stamp

    def get_disambiguator(self) -> str:
        return numba.__version__


class _Results(caching.CompileResultCacheImpl):
    _locator_classes: ClassVar = [_Locator]


class _Cache(caching.FunctionCache):
    _impl_class = _Results

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (found := super().load_overload(signature, context)) is None:
            log.info("Compiling kernel %d, %s. They are kept for later starts.", next(_counter), self._py_func.__name__)
        return found

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except OSError as error:
            log.warning("The next start must compile again. Set NUMBA_CACHE_DIR to a writable folder: %s", error)


def keep_on_disk(dispatcher: Any) -> None:
    kept, compile_or_load = _Cache(dispatcher.py_func), dispatcher.compile

    def in_turn(signature: Any) -> Any:
        """numba's lock comes first, or two threads could each hold the lock that the other wants."""
        with global_compiler_lock, ExitStack() as held:
            with suppress(OSError):  # A read-only folder is read all the same.
                held.enter_context(FileLock(Path(kept.cache_path, f"{dispatcher.py_func.__name__}.lock")))
            return compile_or_load(signature)

    dispatcher._cache, dispatcher.compile = kept, in_turn
