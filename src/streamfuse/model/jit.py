"""How kernels are compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., Any])

PACKAGE = Path(__file__).resolve().parent.parent
# All of fastmath but the promises that there is no NaN and no infinity.
FASTMATH = {"nsz", "arcp", "contract", "afn"}


@cache
def cache_folder(layers: tuple[str, ...] = ("model", "trust", "engine")) -> Path:
    """Named by the content of every file with kernels, since numba misses edits to a callee's file."""
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for layer in layers:
        for path in sorted((PACKAGE / layer).rglob("*.py")):
            source = path.read_bytes()
            if b"model.jit import" in source or b"np.dtype(" in source or path.name == "jit.py":
                digest.update(source)
    home = os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()
    return Path(numba.config.CACHE_DIR or home, "streamfuse", digest.hexdigest()[:16])


class _Locator(caching.UserWideCacheLocator):  # type: ignore[misc]
    """Keeps our kernels outside the package, so that a read-only install works."""

    def get_cache_path(self) -> str:
        in_analysis = Path(self._py_file).resolve().is_relative_to(PACKAGE / "analysis")
        return str(cache_folder(("model", "analysis")) if in_analysis else cache_folder())

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Any:
        ours = Path(file).resolve().is_relative_to(PACKAGE)
        return super().from_function(function, file) if ours else None


caching.CacheImpl._locator_classes.insert(0, _Locator)


def entry(function: Function) -> Function:
    """A kernel that Python calls. It releases the GIL, and is cached if there is a folder to write in."""
    compiled = numba.njit(nogil=True, fastmath=FASTMATH, error_model="numpy")(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        pass
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """A kernel that other kernels call. It may not allocate, which spares it all reference counting."""
    return cast(Function, numba.njit(fastmath=FASTMATH, error_model="numpy", _nrt=False)(function))
