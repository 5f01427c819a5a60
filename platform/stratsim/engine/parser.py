"""Reads the expression language: Python's syntax, turned into nodes and never run."""

import ast
import keyword
import operator
import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial, reduce
from itertools import pairwise

from stratsim.engine.distributions import DISTRIBUTIONS, Signature
from stratsim.engine.nodes import (
    Node,
    amount,
    apply,
    as_node,
    clip,
    equal,
    maximum,
    minimum,
    nonzero,
    walk,
    where,
)
from stratsim.engine.noise import Noise
from stratsim.errors import InputError, located, unknown

MAX_LENGTH = 200_000
MAX_DEPTH = 100
_IDLE_KEYWORDS = set(keyword.kwlist) - {"and", "or", "not", "if", "else", "in", "is", "True", "False"}
_ODD_NAME = re.compile(rf"""`([^`]*)`|'[^']*'|"[^"]*"|\b({"|".join(sorted(_IDLE_KEYWORDS))})\b""")
"""A name in backticks, text to be passed over, or a name such as `class` that only Python reserves."""


class Unordered(tuple[str, ...]):
    """Categories whose positions mean nothing, so that they can only be tested for."""


@dataclass(frozen=True)
class Scope:
    """What an expression may use.

    `names` gives each variable's symbol and each parameter's value. Distributions are allowed only in
    the equation of `variable`, and amount(NAME) only for `actions`. A variable with `categories` may be
    compared with their names in quotes.
    """

    names: Mapping[str, Node]
    variable: str | None = None
    actions: Collection[str] = ()
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)


def parse(text: str, scope: Scope) -> Node:
    tree, quoted = _syntax(text)
    root = _Reader(scope, quoted).read(tree, 0)
    for node in [root, *(arg for each in walk([root]) if each.op != "eq" for arg in each.args)]:
        if node.op == "symbol" and isinstance(levels := scope.categories.get(node.value), Unordered):
            raise InputError(
                f"{node.value} is text with no order, so it is not a number; test for a value, as in "
                f"{quote(node.value)} == {levels[0]!r}, or give the variable an order = [...]"
            )
    return root


def mentions(text: str, known: Collection[str]) -> list[str]:
    """The known names that an expression is written with, even where a factor of 0 makes one idle."""
    tree, quoted = _syntax(text)
    parts = list(ast.walk(tree))
    functions = {part.func for part in parts if isinstance(part, ast.Call)}
    written = (part.id for part in parts if isinstance(part, ast.Name) and part not in functions)
    return [name for each in written if (name := quoted.get(each, each)) in known]


def quote(name: str) -> str:
    """A name as it is written in an expression."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


@lru_cache(maxsize=4096)
def _syntax(text: str) -> tuple[ast.expr, dict[str, str]]:
    """The syntax tree, and the backticked name that each placeholder in it stands for."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the expression is longer than {MAX_LENGTH:,} characters; split it over variables")
    quoted: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        if match.lastindex is None:
            return match[0]
        quoted[f"_quoted_{len(quoted)}"] = match[match.lastindex]
        return f" _quoted_{len(quoted) - 1} "

    source = _ODD_NAME.sub(placeholder, text)
    source = " ".join(re.sub(r"""('[^']*'|"[^"]*")|#.*""", r"\1", source).splitlines()).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode="eval").body, quoted
    except (SyntaxError, ValueError) as error:
        problem = getattr(error, "msg", error)
        raise InputError(
            f"cannot read {text[:200]!r}: {problem}. Write it as in Python, as in 2*x + y**2, "
            "with backticks around an odd name"
        ) from None
    except (RecursionError, MemoryError):
        raise InputError("the expression has too many parts; split it over variables") from None


def _round(x: Node, digits: Node | None = None) -> Node:
    scale = as_node(1) if digits is None else apply("pow", 10, digits)
    return apply("round", x * scale) / scale


_FUNCTIONS = {
    **{
        name: Signature(("x",), partial(apply, name))
        for name in "exp log log1p sqrt abs floor sin cos tanh sigmoid".split()
    },
    "round": Signature(("x",), _round),
    "sign": Signature(("x",), lambda x: (x > 0) - (x < 0)),
    "clip": Signature(("x", "low", "high"), clip),
    "min": Signature(None, minimum),
    "max": Signature(None, maximum),
}
_OPERATORS: dict[type, Callable[[Node, Node], Node]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: lambda a, b: apply("round", (a - a % b) / b),
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: equal,
    ast.NotEq: lambda a, b: equal(equal(a, b), 0),
    ast.And: lambda a, b: where(a, nonzero(b), 0),
    ast.Or: lambda a, b: where(a, 1, nonzero(b)),
}
_ADVICE = {
    ast.BitXor: "write ** for a power",
    ast.BitAnd: "write `and`",
    ast.BitOr: "write `or`",
    ast.Tuple: "write numbers with a decimal point and without commas",
    ast.Attribute: "put a name with a dot in backticks",
    ast.Constant: "text in quotes can only be compared with a variable that has categories",
}


def _refusal(tree: ast.expr, part: ast.AST) -> InputError:
    advice = _ADVICE.get(
        type(part), "use arithmetic, comparisons, and, or, not, if-else and the listed functions"
    )
    return InputError(
        f"{type(part).__name__ if part is not tree else 'this syntax'} is not allowed: {advice}"
    )


class _Reader:
    def __init__(self, scope: Scope, quoted: Mapping[str, str]) -> None:
        self._scope, self._quoted, self._terms = scope, quoted, 0

    def read(self, tree: ast.expr, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise InputError(f"the expression is nested more than {MAX_DEPTH} deep; split it over variables")
        inner = partial(self.read, depth=depth + 1)
        match tree:
            case ast.Constant(value=bool() as truth) if str(truth) in self._scope.names:
                return self._scope.names[str(truth)]
            case ast.Constant(value=int() | float() as number):
                return as_node(number if abs(number) < 1e308 else float("inf"))
            case ast.Name(id=name):
                return self._scope.names[self._name(name, self._scope.names, "name")]
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() | ast.Not() as op, operand=operand):
                value = inner(operand)
                return (
                    -value
                    if isinstance(op, ast.USub)
                    else value
                    if isinstance(op, ast.UAdd)
                    else equal(value, 0)
                )
            case ast.BinOp():
                return self._chain(tree, inner)
            case ast.BoolOp(op=op, values=values):
                return reduce(_OPERATORS[type(op)], map(inner, values))
            case ast.Compare():
                return self._compare(tree, inner)
            case ast.IfExp(test=test, body=body, orelse=other):
                yes, condition, no = inner(body), inner(test), inner(other)
                return where(condition, yes, no)
            case ast.Call(func=ast.Name(id=name)):
                return self._call(name, tree, inner)
            case ast.Call(func=ast.Attribute(attr=name)) if name in _FUNCTIONS or name in DISTRIBUTIONS:
                raise InputError(f"write {name}(...), with no module before it")
        raise _refusal(tree, tree)

    def _name(self, written: str, known: Collection[str], kind: str) -> str:
        name = self._quoted.get(written, written)
        if name in known:
            return name
        for each in known:  # Python's parser has normalised the name
            if unicodedata.normalize("NFKC", each) == name:
                return each
        raise unknown(kind, name, known)

    def _chain(self, tree: ast.expr, inner: Callable[[ast.expr], Node]) -> Node:
        """a + b + c leans left; following it in a loop lets a sum have thousands of terms."""
        steps = []
        while isinstance(tree, ast.BinOp):
            if type(tree.op) not in _OPERATORS:
                raise _refusal(tree, tree.op)
            steps.append(tree)
            tree = tree.left
        value = inner(tree)
        for step in reversed(steps):
            value = _OPERATORS[type(step.op)](value, inner(step.right))
        return value

    def _compare(self, tree: ast.Compare, inner: Callable[[ast.expr], Node]) -> Node:
        first, op, second = tree.left, tree.ops[0], tree.comparators[0]
        if (
            len(tree.ops) == 1
            and isinstance(op, ast.In | ast.NotIn)
            and isinstance(second, ast.Tuple | ast.List)
        ):
            value = inner(first)
            found = maximum(0, *(equal(value, self._operand(each, first, inner)) for each in second.elts))
            return found if isinstance(op, ast.In) else equal(found, 0)
        if refused := [op for op in tree.ops if type(op) not in _OPERATORS]:
            raise _refusal(tree, refused[0])
        values = [self._operand(first, second, inner)]
        values += [
            self._operand(each, before, inner) for before, each in pairwise([first, *tree.comparators])
        ]
        tests = [_OPERATORS[type(op)](*pair) for op, pair in zip(tree.ops, pairwise(values), strict=True)]
        return reduce(_OPERATORS[ast.And], tests)

    def _operand(self, tree: ast.expr, other: ast.expr, inner: Callable[[ast.expr], Node]) -> Node:
        """One side of a comparison, where text names a category of the variable on the other side."""
        if isinstance(tree, ast.Constant) and isinstance(tree.value, str) and isinstance(other, ast.Name):
            name = self._name(other.id, self._scope.names, "name")
            if categories := self._scope.categories.get(name):
                if tree.value not in categories:
                    raise unknown(f"category of {name}", tree.value, categories)
                return as_node(categories.index(tree.value))
        return inner(tree)

    def _call(self, name: str, tree: ast.Call, inner: Callable[[ast.expr], Node]) -> Node:
        if name == "amount" and self._scope.actions:
            if len(tree.args) != 1 or not isinstance(tree.args[0], ast.Name):
                raise InputError("amount takes the name of one action, as in amount(save)")
            return amount(self._name(tree.args[0].id, self._scope.actions, "action"))
        if name not in _FUNCTIONS and name not in DISTRIBUTIONS:
            raise unknown("function", self._quoted.get(name, name), [*_FUNCTIONS, *DISTRIBUTIONS])
        signature = _FUNCTIONS.get(name) or DISTRIBUTIONS[name]
        if name == "round" and len(tree.args) + len(tree.keywords) == 2:
            signature = signature._replace(arguments=("x", "digits"))
        args = [inner(each) for each in _arguments(name, signature, tree)]
        if name in _FUNCTIONS:
            return signature.build(*args)
        if self._scope.variable is None:
            raise InputError(f"{name}(...) draws noise, which only a variable may do; add one to [variables]")
        with located(name):
            return signature.build(self._draw, *args)

    def _draw(self, law: str, *shapes: float) -> Node:
        self._terms += 1
        return Noise(str(self._scope.variable), self._terms - 1, law, shapes).node


def _arguments(name: str, signature: Signature, tree: ast.Call) -> list[ast.expr]:
    if signature.arguments is None:
        if len(tree.args) < 2 or tree.keywords:
            raise InputError(f"{name} takes two or more values, separated by commas")
        return tree.args
    named = {each.arg: each.value for each in tree.keywords}
    rest = signature.arguments[len(tree.args) :]
    if len(tree.args) > len(signature.arguments) or set(named) != set(rest):
        raise InputError(f"write {name}({', '.join(signature.arguments)})")
    return [*tree.args, *(named[argument] for argument in rest)]
