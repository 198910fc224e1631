"""How kernels are compiled and cached.

What leans on numba's internals is here. `docs/benchmarks.md` says what each part is worth, and
`tests/model/test_jit.py` fails if a new numba breaks one.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
from numba.core import caching
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any
Table = Any
"""An array of records. numpy's types cannot follow their fields."""

PACKAGE = Path(__file__).resolve().parent.parent
# The parts of fastmath that keep NaN, infinity and exact division.
OPTIONS: dict[str, Any] = {"fastmath": {"nsz", "contract", "afn"}, "error_model": "numpy"}


@cache
def cache_folder(layers: tuple[str, ...] = ("model", "kinds", "sources", "engine")) -> Path:
    """Named by the content of every file with kernels, since numba misses edits to a callee's file."""
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for layer in layers:
        for path in sorted((PACKAGE / layer).rglob("*.py")):
            source = path.read_bytes()
            if (
                b"model.jit import" in source
                or b"np.dtype(" in source
                or path.name in ("jit.py", "constants.py")
            ):
                digest.update(source)
    home = os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()
    return Path(numba.config.CACHE_DIR or home, "streamfuse", digest.hexdigest()[:16])


class _Locator(caching.UserWideCacheLocator):  # type: ignore[misc]
    """Keeps our kernels outside the package, so that a read-only install works."""

    def get_cache_path(self) -> str:
        in_analysis = Path(self._py_file).resolve().is_relative_to(PACKAGE / "analysis")
        return str(cache_folder(("model", "sources", "analysis")) if in_analysis else cache_folder())

    def ensure_cache_path(self) -> None:
        """Kernels baked into a read-only image are still loaded."""
        if not any(Path(self.get_cache_path()).glob("*.nbc")):
            super().ensure_cache_path()

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Any:
        ours = Path(file).resolve().is_relative_to(PACKAGE)
        return super().from_function(function, file) if ours else None


caching.CacheImpl._locator_classes.insert(0, _Locator)


class _EntryLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """Once callees are private, LLVM drops the many arrays that each is handed and does not use."""
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                # Not `internal`, whose symbol later code could bind to under the old signature.
                function.linkage = llvm.Linkage.private
        super()._optimize_final_module()


class _EntryCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _EntryLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Cached code needs only the runtime. numba would load its whole compiler, which takes a second."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def entry(function: Function) -> Function:
    """A kernel that Python calls. It releases the GIL, and is cached if there is a folder to write in."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, pipeline_class=_EntryCompiler, **OPTIONS)(
        function
    )
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


class _UnbuiltLibrary(JITCodeLibrary):  # type: ignore[misc]
    """numba optimises and assembles each function with all its callees, so deep ones are built many times.

    This keeps a kernel's code as it is, for the entry that links it to build once.
    """

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _KernelCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _UnbuiltLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """It has no wrapper for Python until Python calls it."""

    @cached_property
    def _for_python(self) -> Any:
        return numba.njit(**OPTIONS)(self.py_func)

    def __call__(self, *args: Any) -> Any:
        return self._for_python(*args)


def kernel(function: Function, sums_in_any_order: bool = False) -> Function:
    """A kernel that other kernels call. It may not allocate, which spares it all reference counting."""
    options = OPTIONS | {"fastmath": OPTIONS["fastmath"] | ({"reassoc"} if sums_in_any_order else set())}
    lean = {"nopython": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, _Kernel(function, targetoptions=options | lean, pipeline_class=_KernelCompiler))


def summing(function: Function) -> Function:
    """A kernel whose sums may be taken in any order, so that several terms are added at once."""
    return kernel(function, sums_in_any_order=True)


def inlined(function: Function) -> Function:
    """A kernel that is pasted into its callers, which is the only way to return a tuple of records."""
    return cast(Function, numba.njit(inline="always", **OPTIONS)(function))
