"""The machine instructions that kernels use and numba lacks. Importing this registers them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from recocluster.kernels import prefetch

LINE = 64  # bytes that the cache loads at once
MOST = 2048  # bytes of a row; the processor follows a longer one by itself
FOR_READING, KEEP_NEAR, DATA = 0, 3, 1


@type_callable(prefetch)
def _type_prefetch(context: Any) -> Any:
    return lambda array, row: types.none


@lower_builtin(prefetch, types.Array, types.Integer)
def _lower_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, pointer = signature.args[0], cgutils.voidptr_t
    array = context.make_array(kind)(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    stride = builder.extract_value(array.strides, 0)
    start = builder.gep(builder.bitcast(array.data, pointer), [builder.mul(row, stride)])
    shape = ir.FunctionType(ir.VoidType(), [pointer, *[cgutils.int32_t] * 3])
    function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], shape)
    hints = [cgutils.int32_t(hint) for hint in (FOR_READING, KEEP_NEAR, DATA)]
    if kind.ndim == 1:
        builder.call(function, [start, *hints])
    else:
        most = stride.type(MOST)
        stop = builder.select(builder.icmp_signed("<", stride, most), stride, most)
        with cgutils.for_range_slice(builder, stride.type(0), stop, stride.type(LINE)) as (at, _):
            builder.call(function, [builder.gep(start, [at]), *hints])
    return context.get_dummy_value()
