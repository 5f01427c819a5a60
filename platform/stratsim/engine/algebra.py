"""Questions about expressions, and ways to rewrite them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from operator import is_

from stratsim.engine.nodes import ONE, TRUTHS, ZERO, Node, Value, apply, as_node, walk, where


def leaves(roots: Iterable[Node], op: str) -> list[Node]:
    """The nodes of one kind ("symbol", "amount", "noise", "call") under the roots, in order of appearance."""
    return [node for node in walk(roots) if node.op == op]


def names(*roots: Node) -> list[str]:
    """The variables that the expressions read."""
    return [node.value for node in leaves(roots, "symbol")]


class Rewriter:
    """Replaces nodes throughout expressions, remembering what it has already rewritten.

    `replace` is applied once, all at the same time. `define` gives a leaf's definition, or None, and the
    definition is rewritten in turn. A call whose arguments change runs only where `when` holds.
    """

    def __init__(
        self,
        replace: Mapping[Node, Value] | None = None,
        define: Callable[[Node], Node | None] | None = None,
        when: Node = ONE,
    ) -> None:
        self.done = {old: as_node(new) for old, new in (replace or {}).items()}
        self._define, self._when = define, when

    def __call__(self, root: Node) -> Node:
        done, stack = self.done, [root]
        while root not in done:
            node = stack[-1]
            definition = None if node.args or not self._define else self._define(node)
            for part in node.args if definition is None else (definition,):
                if part not in done:
                    stack.append(part)
                    break
            else:
                done[node] = self._rebuild(node) if definition is None else done[definition]
                stack.pop()
        return done[root]

    def _rebuild(self, node: Node) -> Node:
        args = tuple(map(self.done.__getitem__, node.args))
        if all(map(is_, args, node.args)):
            return node
        if node.op == "call":
            args = (where(self._when, args[0], 0), *args[1:])
        return apply(node.op, *args) if node.value is None else Node(node.op, args, node.value)


def summands(root: Node) -> list[Node]:
    """The terms of the outermost sum; just the expression if it is not a sum."""
    found = walk([root], skip=lambda node: node.op != "add")
    return [arg for node in found for arg in node.args if arg.op != "add"] or [root]


def never_negative(root: Node) -> bool:
    """Whether the expression's form alone shows that it is 0 or more."""
    shown: dict[Node, bool] = {}
    for node in walk([root]):
        parts = [shown[arg] for arg in node.args]
        if node.is_constant:
            shown[node] = node.value >= 0
        elif node.op in ("add", "mul", "min", "where"):
            shown[node] = all(parts[-2:])
        else:
            shown[node] = any(parts) if node.op == "max" else node.op in (*TRUTHS, "abs", "exp", "sqrt")
    return shown[root]


def substitute(root: Node, replace: Mapping[Node, Value], when: Node = ONE) -> Node:
    return Rewriter(replace, when=when)(root)


def slopes(root: Node, unknowns: Collection[Node]) -> dict[Node, Node] | None:
    """The coefficient of each unknown that appears, if the expression is affine in them; otherwise None.

    Coefficients may read anything but the unknowns. The intercept is the expression with the unknowns at 0.
    """
    found: dict[Node, dict[Node, Node]] = {unknown: {unknown: ONE} for unknown in unknowns}
    for node in walk([root], skip=lambda node: node in unknowns):
        parts = [found[arg] for arg in node.args]
        if not any(parts):
            found[node] = {}
        elif node.op == "add":
            found[node] = parts[0] | {u: parts[0].get(u, ZERO) + w for u, w in parts[1].items()}
        elif node.op == "mul" and not all(parts):
            factor = node.args[1] if parts[0] else node.args[0]
            found[node] = {u: factor * w for u, w in (parts[0] or parts[1]).items()}
        elif node.op == "div" and not parts[1]:
            found[node] = {u: w / node.args[1] for u, w in parts[0].items()}
        elif node.op == "where" and not parts[0]:
            yes, no = parts[1:]
            found[node] = {u: where(node.args[0], yes.get(u, ZERO), no.get(u, ZERO)) for u in yes | no}
        elif node.op == "settle":
            found[node] = parts[0]
        else:
            return None
    return {unknown: slope for unknown, slope in found[root].items() if slope is not ZERO}
