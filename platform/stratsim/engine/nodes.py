"""Expressions as immutable graphs, in which equal subexpressions are the same object.

A node stands for one float64 per agent. Building one folds constants and drops identities such as
x + 0, but never reorders arithmetic: sums and products round as they would in NumPy. Truth values
are 1 and 0, and a NaN stays NaN through comparisons and conditions.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial, reduce
from statistics import NormalDist
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import ArrayLike

_INTERNED: dict[tuple[Any, ...], ref[Node]] = {}
"""Every living node. A WeakValueDictionary would do the same, at twice the cost of building a node."""


class Node:
    """An operation `op` on the nodes `args`; `value` holds what else it needs, such as a name."""

    __slots__ = ("__weakref__", "args", "is_constant", "op", "value")
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the operators below
    op: str
    args: tuple[Node, ...]
    value: Any
    is_constant: bool

    def __new__(cls, op: str, args: tuple[Node, ...] = (), value: Any = None) -> Node:
        key = (op, args, id(value) if op in ("call", "lookup") else value)
        known = _INTERNED.get(key)
        node = known() if known else None
        if node is None:
            node = object.__new__(cls)
            node.op, node.args, node.value, node.is_constant = op, args, value, op == "constant"
            _INTERNED[key] = ref(node, partial(_INTERNED.pop, key))
        return node

    def __reduce__(self) -> tuple[Any, ...]:
        """Flat, because a long sum is deeper than pickle can recurse."""
        position = {node: k for k, node in enumerate(walk([self]))}
        return _unflatten, ([(n.op, [position[arg] for arg in n.args], n.value) for n in position],)

    def __repr__(self) -> str:
        return show(self)

    def __bool__(self) -> bool:
        raise TypeError("an expression has one value per agent; use where(...) or compare with `is`")

    def __add__(self, other: Value) -> Node:
        return _add(self, as_node(other))

    def __mul__(self, other: Value) -> Node:
        return _mul(self, as_node(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Node:
        return self * -1.0

    def __sub__(self, other: Value) -> Node:
        return self + -as_node(other)

    def __rsub__(self, other: Value) -> Node:
        return other + -self

    def __truediv__(self, other: Value) -> Node:
        return apply("div", self, other)

    def __rtruediv__(self, other: Value) -> Node:
        return apply("div", other, self)

    def __mod__(self, other: Value) -> Node:
        return apply("mod", self, other)

    def __pow__(self, other: Value) -> Node:
        return apply("pow", self, other)

    def __abs__(self) -> Node:
        return apply("abs", self)

    def __lt__(self, other: Value) -> Node:
        return apply("lt", self, other)

    def __le__(self, other: Value) -> Node:
        return apply("le", self, other)

    def __gt__(self, other: Value) -> Node:
        return apply("lt", other, self)

    def __ge__(self, other: Value) -> Node:
        return apply("le", other, self)


Value = Node | float


def _unflatten(rows: list[tuple[str, list[int], Any]]) -> Node:
    nodes: list[Node] = []
    for op, args, value in rows:
        nodes.append(as_node(value) if op == "constant" else Node(op, tuple(nodes[k] for k in args), value))
    return nodes[-1]


def as_node(value: Value) -> Node:
    if isinstance(value, Node):
        return value
    return Node("constant", (), math.nan if value != value else float(value) + 0.0)


def symbol(name: str) -> Node:
    """A variable's value before any response."""
    return Node("symbol", (), name)


def amount(action: str) -> Node:
    """How much of an action is taken."""
    return Node("amount", (), action)


ZERO, ONE, NAN, INFINITY = (as_node(value) for value in (0, 1, math.nan, math.inf))
AGENT = Node("agent")
"""The agent's id, exact up to 2^53."""
BIN = Node("bin")
"""The agent's id modulo 256."""


def _truth(compare: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: math.nan if a != a or b != b else compare(a, b)


_ON_CONSTANTS: dict[str, Callable[..., Any]] = {
    "div": np.divide,
    "mod": np.mod,
    "pow": np.power,
    "lt": _truth(np.less),
    "le": _truth(np.less_equal),
    "eq": _truth(np.equal),
    "min": np.minimum,
    "max": np.maximum,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "ndtri": NormalDist().inv_cdf,
    **{op: getattr(np, op) for op in "abs floor round sqrt exp log log1p sin cos tanh".split()},
}
TRUTHS = frozenset({"lt", "le", "eq"})


def apply(op: str, *values: Value) -> Node:
    """The simplest node for an operation: add, mul, where, settle or any key of _ON_CONSTANTS."""
    args = tuple(map(as_node, values))
    if args[0].is_constant and args[-1].is_constant and op in _ON_CONSTANTS:
        return _fold(op, args)
    simplify = _SIMPLIFY.get(op)
    return simplify(*args) if simplify else Node(op, args)


@lru_cache(maxsize=256)
def _fold(op: str, constants: tuple[Node, ...]) -> Node:
    with np.errstate(all="ignore"):
        return as_node(_ON_CONSTANTS[op](*[each.value for each in constants]))


def _add(a: Node, b: Node) -> Node:
    if a.is_constant and b.is_constant:
        return as_node(a.value + b.value)
    return b if a is ZERO else a if b is ZERO else Node("add", (a, b))


def _mul(a: Node, b: Node) -> Node:
    """A constant factor goes first, where the assembler looks for it."""
    if b.is_constant:
        a, b = b, a
    if a is ZERO or b is ZERO:
        return ZERO
    if a is ONE or (a is b and a.op in TRUTHS):
        return b
    if b.is_constant:
        return as_node(a.value * b.value)
    if a.is_constant and b.op == "mul" and b.args[0].is_constant:
        inner, rest = b.args
        if a.value == -1 or inner.value == -1:
            return _mul(as_node(a.value * inner.value), rest)
    return Node("mul", (a, b))


def _div(a: Node, b: Node) -> Node:
    if b.is_constant and abs(math.frexp(b.value)[0]) == 0.5:  # a power of two has an exact reciprocal
        return _mul(as_node(1 / b.value), a)
    return Node("div", (a, b))


def _pow(base: Node, exponent: Node) -> Node:
    k = exponent.value if exponent.is_constant else math.nan
    if k in (0, 1, 2, 3, 4):
        return reduce(_mul, [base] * int(k), ONE)
    if k in (-1, -2, -0.5):
        return 1 / base**-k
    return apply("sqrt", base) if k == 0.5 else Node("pow", (base, exponent))


def _where(condition: Node, yes: Node, no: Node) -> Node:
    if condition.is_constant:
        return NAN if condition is NAN else no if condition is ZERO else yes
    if condition.op in TRUTHS and yes is ONE and no is ZERO:
        return condition
    return yes if yes is no else Node("where", (condition, yes, no))


def _extreme(op: str, neutral: float) -> Callable[[Node, Node], Node]:
    ignored = as_node(neutral)
    return lambda a, b: a if b is ignored or a is b else b if a is ignored else Node(op, (a, b))


_SIMPLIFY: dict[str, Callable[..., Node]] = {
    "add": _add,
    "mul": _mul,
    "div": _div,
    "pow": _pow,
    "where": _where,
    "min": _extreme("min", math.inf),
    "max": _extreme("max", -math.inf),
    "settle": lambda after, before, spread: (
        before if after is before else Node("settle", (after, before, spread))
    ),
}


def where(condition: Value, yes: Value, no: Value) -> Node:
    return apply("where", condition, yes, no)


def equal(a: Value, b: Value) -> Node:
    return apply("eq", a, b)


def nonzero(value: Node) -> Node:
    return value if value.op in TRUTHS else where(value, 1, 0)


def minimum(*values: Value) -> Node:
    return reduce(lambda a, b: apply("min", a, b), values, INFINITY)


def maximum(*values: Value) -> Node:
    return reduce(lambda a, b: apply("max", a, b), values, -INFINITY)


def clip(value: Value, low: Value, high: Value) -> Node:
    return minimum(maximum(value, low), high)


def total(values: Iterable[Value]) -> Node:
    return sum(map(as_node, values), ZERO)


def settle(after: Node, before: Node, spread: float) -> Node:
    """`after`, or `before` where they differ by round-off: 1e-12 of the larger of |before| and the spread."""
    return apply("settle", after, before, spread)


def lookup(table: ArrayLike, index: Value) -> Node:
    """table[floor(index)], or NaN outside the table. A contiguous float64 array is not copied."""
    return Node("lookup", (as_node(index),), np.ascontiguousarray(table, dtype=np.float64))


def call(function: Callable[..., Any], args: Sequence[Value], when: Value = 1) -> Node:
    """function(*columns), run on whole blocks of the agents for whom `when` holds; 0 for the others.

    Each column is a read-only float64 array of shape (agents,). A function with several results
    returns a sequence of columns, or an array of shape (results, agents): see `outputs`.
    """
    return Node("call", tuple(as_node(value) for value in (when, *args)), function)


def outputs(called: Node, count: int) -> tuple[Node, ...]:
    """The separate results of a call that returns `count` columns."""
    return tuple(Node("output", (called,), k) for k in range(count))


def walk(roots: Iterable[Node], skip: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node under the roots once, arguments first, without entering those that `skip` accepts."""
    done: dict[Node, None] = {}
    stack = [(ZERO, iter(roots))]
    while stack:
        for arg in stack[-1][1]:
            if arg in done or (skip and skip(arg)):
                continue
            if arg.args:
                stack.append((arg, iter(arg.args)))
                break
            done[arg] = None
        else:
            finished = stack.pop()[0]
            if stack:
                done[finished] = None
    return list(done)


_INFIX = {"add": "+", "mul": "*", "div": "/", "mod": "%", "pow": "**", "lt": "<", "le": "<=", "eq": "=="}


def show(root: Node) -> str:
    """The expression as text, for people; very long parts are cut short."""
    text: dict[Node, str] = {}
    for node in walk([root]):
        args = [text[arg][:2000] for arg in node.args]
        if node.op in _INFIX:
            text[node] = f"({args[0]} {_INFIX[node.op]} {args[1]})"
        elif node.op in ("constant", "symbol"):
            text[node] = str(node.value)
        elif node.op == "call":
            name = getattr(node.value, "__name__", type(node.value).__name__)
            text[node] = f"{name}({', '.join(args[1:])})"
        else:
            detail = [] if node.value is None or node.op == "lookup" else [str(node.value)]
            text[node] = f"{node.op}({', '.join(detail + args)})"
    return text[root]
