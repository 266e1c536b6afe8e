"""A short vector of floats that lives in registers.

numba's loop vectoriser keeps running sums in memory. Holding them in an LLVM vector instead makes
the sparse product and the distance loop several times as fast. LLVM splits a vector over whatever
registers the processor has, so nothing here names an instruction set.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

intrinsic: Any = extending.intrinsic  # callers leave out the first argument

_INT32 = ir.IntType(32)


class Vector(types.Type):
    """The numba type of `lanes` floats."""

    def __init__(self, dtype: types.Float, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: ir.Type) -> Any:
    """Point at ``array.flat[offset]``, for the first two arguments of an intrinsic."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [offset]), pointee.as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    """Repeat a scalar over all lanes, or pass a vector through."""
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(
        empty, context.cast(builder, value, given, vector.dtype), _INT32(0)
    )
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT32, vector.lanes)(None))


def _lanewise(operation: Callable[..., Any], *operands: Any) -> tuple[Any, Callable[..., Any]]:
    """Type and generate an operation on vectors, any of which may be given as a scalar."""
    vector = next(operand for operand in operands if isinstance(operand, Vector))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return operation(builder, *(_as_vector(context, builder, *pair, vector) for pair in pairs))

    return vector(*operands), generate


@intrinsic(prefer_literal=True)
def zeros(_typing: Any, like: Any, lanes: Any) -> Any:
    """Make a vector of zeros, with the dtype of an array and a constant number of lanes."""
    vector = Vector(like.dtype, lanes.literal_value)
    return vector(like, lanes), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def load(_typing: Any, array: Any, offset: Any, like: Any) -> Any:
    """Read a vector of the type of `like` from a flat offset into a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, args[2].type), align=1)

    return (like(array, offset, like), generate) if array.dtype == like.dtype else None


@intrinsic
def store(_typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at a flat offset into a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=1)

    return (types.void(array, offset, vector), generate) if array.dtype == vector.dtype else None


@intrinsic
def prefetch(_typing: Any, array: Any, offset: Any, like: Any) -> Any:
    """Start to fetch the cache lines that `load` would read."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _address(context, builder, signature, args, ir.IntType(8))
        prototype = ir.FunctionType(ir.VoidType(), [start.type, _INT32, _INT32, _INT32])
        hint = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        for_reading, into_second_level, as_data = _INT32(0), _INT32(2), _INT32(1)
        for line in range(0, like.lanes * like.dtype.bitwidth // 8, 64):
            address = builder.gep(start, [_INT32(line)])
            builder.call(hint, [address, for_reading, into_second_level, as_data])

    return types.void(array, offset, like), generate


@intrinsic
def multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute ``a * b + c``."""
    fuse = ["contract"]
    return _lanewise(lambda ops, a, b, c: ops.fadd(ops.fmul(a, b, "", fuse), c, "", fuse), a, b, c)


@intrinsic
def add(_typing: Any, a: Any, b: Any) -> Any:
    """Compute ``a + b``."""
    return _lanewise(lambda ops, a, b: ops.fadd(a, b), a, b)


@intrinsic
def subtract(_typing: Any, a: Any, b: Any) -> Any:
    """Compute ``a - b``."""
    return _lanewise(lambda ops, a, b: ops.fsub(a, b), a, b)


@intrinsic
def multiply(_typing: Any, a: Any, b: Any) -> Any:
    """Compute ``a * b``."""
    return _lanewise(lambda ops, a, b: ops.fmul(a, b), a, b)


@intrinsic
def shift_in(_typing: Any, first: Any, vector: Any) -> Any:
    """Move each lane up by one, and put a scalar in the first."""
    count = vector.lanes
    lanes = ir.VectorType(_INT32, count)([0, *range(count, 2 * count - 1)])
    return _lanewise(lambda ops, a, b: ops.shuffle_vector(a, b, lanes), first, vector)


@intrinsic
def lane(_typing: Any, vector: Any, index: Any) -> Any:
    """Read one lane."""
    return vector.dtype(vector, index), lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def where_less(_typing: Any, a: Any, b: Any, x: Any, y: Any) -> Any:
    """Take `x` where ``a < b``, and `y` elsewhere."""
    return _lanewise(
        lambda ops, a, b, x, y: ops.select(ops.fcmp_ordered("<", a, b), x, y), a, b, x, y
    )


@intrinsic
def sum_lanes(_typing: Any, vector: Any) -> Any:
    """Add up the lanes of a vector, by halves. Their number must be a power of two."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def part(value: Any, first: int, count: int) -> Any:
            lanes = ir.VectorType(_INT32, count)(list(range(first, first + count)))
            return builder.shuffle_vector(value, value, lanes)

        value = args[0]
        while half := value.type.count // 2:
            value = builder.fadd(part(value, 0, half), part(value, half, half))
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), generate
