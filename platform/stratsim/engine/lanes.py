"""SIMD vectors as Numba types, so that kernels read as scalar Python and always vectorise.

A `Lanes` value is WIDTH float64s, WIDTH uint64s or WIDTH truth values. Python's operators act lane by
lane and a scalar operand is broadcast. WIDTH is the same on every processor (LLVM splits vectors that
are too wide) and no operation is reordered or fused unasked, so results are too.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16
BYTES = 8 * WIDTH

Lanes = Any
"""What annotations call a vector; it exists only inside compiled code."""


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, scalar: Any, element: ir.Type) -> None:
        self.scalar, self.vector = scalar, ir.VectorType(element, WIDTH)
        super().__init__(f"lanes({scalar})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, kind.vector)


_I8, _I16, _I32, _I64, _F64 = *map(ir.IntType, (8, 16, 32, 64)), ir.DoubleType()
_REALS = _LanesType(types.float64, _F64)
_WORDS = _LanesType(types.uint64, _I64)
_TRUTHS = _LanesType(types.boolean, ir.IntType(1))
_REAL, _INDEX = types.float64, types.int64


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if isinstance(given, _LanesType):
        return value
    if not isinstance(wanted, _LanesType):
        return context.cast(builder, value, given, wanted)
    return _broadcast(builder, context.cast(builder, value, given, wanted.scalar), wanted.vector)


def _broadcast(builder: Any, value: Any, vector: ir.VectorType) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, vector.count)(None))


def _define(function: Any, result: Any, wanted: Sequence[Any], emit: Callable[..., Any]) -> None:
    """Teach Numba that `function` takes `wanted`, or scalars in place of vectors, and is `emit`."""
    shared_with_scalars = function.__module__ == "_operator"

    def typer(*given: Any) -> Any:
        vectors = [(g, w) for g, w in zip(given, wanted, strict=True) if not isinstance(g, types.Number)]
        fits = all(g == w for g, w in vectors) and (vectors or not shared_with_scalars)
        return result if fits else None

    typers = [lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c)]
    type_callable(function)(lambda context: typers[len(wanted) - 1])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            _convert(context, builder, *each) for each in zip(values, signature.args, wanted, strict=True)
        ]
        emitted = emit(builder, *operands)
        return context.get_dummy_value() if result is types.none else emitted

    if shared_with_scalars:
        for pattern in {(wanted[0], wanted[1]), (wanted[0], types.Number), (types.Number, wanted[1])}:
            lower_builtin(function, *pattern)(lower)
    else:
        lower_builtin(function, *[types.Any] * len(wanted))(lower)


def _primitive(result: Any, wanted: Sequence[Any], emit: Callable[..., Any]) -> Callable[..., Any]:
    def only_in_kernels(*_: Any) -> Any:
        raise TypeError("lanes exist only in compiled code")

    _define(only_in_kernels, result, wanted, emit)
    return only_in_kernels


def _llvm(name: str, arity: int = 1) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        signature = ir.FunctionType(_REALS.vector, [_REALS.vector] * arity)
        function = get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, operands)

    return _primitive(_REALS, [_REALS] * arity, emit)


def _comparison(sign: str) -> Callable[..., Any]:
    compare = ir.IRBuilder.fcmp_unordered if sign == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, a, b: compare(builder, sign, a, b)


for _name, _instruction in dict(add="fadd", sub="fsub", mul="fmul", truediv="fdiv").items():
    _define(getattr(operator, _name), _REALS, [_REALS] * 2, getattr(ir.IRBuilder, _instruction))
for _name, _instruction in dict(
    add="add", mul="mul", and_="and_", or_="or_", xor="xor", lshift="shl", rshift="lshr"
).items():
    _define(getattr(operator, _name), _WORDS, [_WORDS] * 2, getattr(ir.IRBuilder, _instruction))
for _name, _sign in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items():
    _define(getattr(operator, _name), _TRUTHS, [_REALS] * 2, _comparison(_sign))


def _loader(kind: ir.Type) -> Callable[..., Any]:
    return lambda builder, address: builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def _offset(builder: Any, address: Any, index: ir.Type = _I16) -> Any:
    return builder.zext(_loader(index)(builder, address), _I64)


def _gatherer(index: ir.IntType) -> Callable[..., Any]:
    """Scalar loads: faster than the gather instructions of most processors."""

    def emit(builder: Any, base: Any, offsets: Any) -> Any:
        vector = _REALS.vector(ir.Undefined)
        start = builder.inttoptr(base, _I8.as_pointer())
        for lane in range(WIDTH):
            offset = _offset(builder, builder.add(offsets, _I64(index.width // 8 * lane)), index)
            value = builder.load(builder.bitcast(builder.gep(start, [offset]), _F64.as_pointer()))
            vector = builder.insert_element(vector, value, _I32(lane))
        return vector

    return emit


def _pack(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(WIDTH)), _I64)


def _copy_octet(builder: Any, target: Any, source: Any, added: Any) -> None:
    """Copy eight 16-bit offsets, adding to each."""
    octet = ir.VectorType(_I16, 8)
    shift = _broadcast(builder, builder.trunc(added, _I16), octet)
    _store(builder, target, builder.add(_loader(octet)(builder, source), shift))


def _same(builder: Any, value: Any) -> Any:
    return value


fma = _llvm("fma", 3)
power = _llvm("pow", 2)
copysign = _llvm("copysign", 2)
magnitude = _llvm("fabs")
sqrt = _llvm("sqrt")
floor = _llvm("floor")
rint = _llvm("rint")
libm_sin = _llvm("sin")
libm_cos = _llvm("cos")
remainder = _primitive(_REALS, [_REALS] * 2, ir.IRBuilder.frem)
choose = _primitive(_REALS, [_TRUTHS, _REALS, _REALS], ir.IRBuilder.select)
unordered = _primitive(_TRUTHS, [_REALS] * 2, lambda builder, a, b: builder.fcmp_unordered("uno", a, b))

reals = _primitive(_REALS, [_REALS], _same)
words = _primitive(_WORDS, [_WORDS], _same)
to_bits = _primitive(_WORDS, [_REALS], lambda builder, a: builder.bitcast(a, _WORDS.vector))
from_bits = _primitive(_REALS, [_WORDS], lambda builder, a: builder.bitcast(a, _REALS.vector))
to_real = _primitive(_REALS, [_WORDS], lambda builder, a: builder.uitofp(a, _REALS.vector))
lane_numbers = _primitive(
    _WORDS, [_WORDS], lambda builder, first: builder.add(first, _WORDS.vector(list(range(WIDTH))))
)
pack = _primitive(_INDEX, [_TRUTHS], _pack)
count_ones = _primitive(_INDEX, [_INDEX], ir.IRBuilder.ctpop)

# Memory is reached by byte address: `load` and `store` move vectors, `peek` and `poke` single values.
load = _primitive(_REALS, [_INDEX], _loader(_REALS.vector))
copy_octet = _primitive(types.none, [_INDEX] * 3, _copy_octet)
gather_near = _primitive(_REALS, [_INDEX, _INDEX], _gatherer(_I16))
gather_far = _primitive(_REALS, [_INDEX, _INDEX], _gatherer(_I64))
peek_near = _primitive(_INDEX, [_INDEX], _offset)
store = _primitive(types.none, [_INDEX, _REALS], _store)
peek = _primitive(_REAL, [_INDEX], _loader(_F64))
peek_index = _primitive(_INDEX, [_INDEX], _loader(_I64))
poke = _primitive(types.none, [_INDEX, _REAL], _store)
poke_index = _primitive(types.none, [_INDEX, _INDEX], _store)
