"""Asks the processor for records ahead of their use. With many entities, waiting for memory is the cost."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from streamfuse.model.jit import kernel

CACHE_LINE = 64


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(_: Any, address: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, keep_close, data = number(0), number(3), number(1)
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), to_read, keep_close, data])

    return types.void(types.int64), generate


@kernel
def prefetch(table: Any, start: int, count: int) -> None:
    """A hint only: it cannot fault, and changes no result."""
    first = int(table.ctypes.data + start * table.strides[0])
    for offset in range(0, count * table.strides[0] + CACHE_LINE - 1, CACHE_LINE):
        _prefetch_line(first + offset)
