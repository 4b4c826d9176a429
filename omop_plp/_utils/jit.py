"""Compiles inner loops with Numba."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function compiled, cached on disk, and releasing the GIL so that threads can share one matrix."""
    # Reordering sums lets them vectorise. The flags that assume no NaN or infinity stay off.
    options: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install folder nor the home folder can be written to.
        return njit(**options)(function)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask the processor to start loading `array[index]`. It reads nothing, so any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        hint = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        for_reading, keep_close, as_data = flag(0), flag(3), flag(1)
        builder.call(
            get_or_insert_function(builder.module, hint, "llvm.prefetch.p0"),
            [address, for_reading, keep_close, as_data],
        )
        return context.get_dummy_value()

    return types.void(array, index), generate


prefetch: Any = intrinsic(_prefetch)
