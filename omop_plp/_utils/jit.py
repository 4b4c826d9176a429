"""Compiles inner loops with Numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic


class _CacheOfKernels(FunctionCache):
    """Loads compiled code without first importing Numba's compiler, which takes 0.4 s and is needed only on a miss.

    A kernel that calls `sum`, `max`, `searchsorted` or the like on an array still costs half of that, since loading it
    imports Numba's own versions of them. So the kernels of a default study use loops.

    Numba has no public way to do this, so pyproject.toml admits only the releases that have been tested.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function compiled, cached on disk, and releasing the GIL so that threads can share one matrix."""
    # Reordering sums lets them vectorise. The flags that assume no NaN or infinity stay off.
    options: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    compiled = njit(**options)(function)
    with suppress(RuntimeError):  # Neither the install folder nor the home folder can be written to.
        compiled._cache = _CacheOfKernels(function)
    return compiled


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask the processor to start loading `array[index]`. It reads nothing, so any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        hint = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        for_reading, keep_close, as_data = flag(0), flag(3), flag(1)
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=hint),
            [address, for_reading, keep_close, as_data],
        )
        return context.get_dummy_value()

    return types.void(array, index), generate


prefetch: Any = intrinsic(_prefetch)


def _trailing_zeros(_: Any, bits: Any) -> Any:
    """Return the place of the lowest bit that is set in a 64-bit integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(bits), generate


trailing_zeros: Any = intrinsic(_trailing_zeros)
