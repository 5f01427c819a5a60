"""Turns expression graphs into the interpreter's instructions.

What everyone needs is computed once for the whole tile. What only some agents need (a sink's `when`)
is computed on a short tile into which those agents are gathered.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stratsim.engine.instructions import FIRST, OPERANDS, REGISTER, TARGET, Op
from stratsim.engine.lanes import BYTES
from stratsim.engine.nodes import ONE, ZERO, Node, walk


class Sink(NamedTuple):
    """A STORE, SUM or BINNED of `args` into slot `target`, for the agents for whom `when` holds."""

    op: Op
    target: int
    args: tuple[Node, ...]
    when: Node = ONE


@dataclass(frozen=True)
class Code:
    """Instructions (n, 3 + OPERANDS), their weights (n, OPERANDS), and the memory that they expect."""

    instructions: NDArray[np.int64]
    weights: NDArray[np.float64]
    constants: NDArray[np.float64]
    registers: int

    def __str__(self) -> str:
        def operand(offset: int) -> str:
            return f"r{offset // REGISTER}" if offset >= 0 else f"{self.constants[offset // BYTES]:g}"

        lines = []
        for row, weights in zip(self.instructions.tolist(), self.weights.tolist(), strict=True):
            op = Op(row[0])
            args = [operand(offset) for offset in row[FIRST : FIRST + _arity(op)]]
            if op <= Op.SIZES:
                args = [f"{weight:g}*{arg}" for weight, arg in zip(weights, args, strict=False)]
            target = f"#{row[TARGET]}" if op in _SINKS else operand(row[TARGET])
            lines.append(f"{'    ' * row[1]}{target} = {op.name} {' '.join(args)}".rstrip())
        return "\n".join(lines)


_SINKS = frozenset({Op.STORE, Op.SUM, Op.SUM_LT, Op.SUM_LE, Op.BINNED, Op.SELECT})
_CHEAPER_THAN_GATHERING = frozenset({"add", "mul", "lt", "le", "min", "max", "abs"})


def _arity(op: Op) -> int:
    if op <= Op.LINEAR4:
        return op.value
    if op in (Op.AGENT, Op.BIN, Op.UNIFORM, Op.GAMMA, Op.LOAD):
        return 0
    if op in (Op.WHERE, Op.SETTLE, Op.SUM_LT, Op.SUM_LE):
        return 3
    return 4 if op in (Op.SELECT, Op.SIZES) else 2 if op <= Op.MAX or op >= Op.SUM else 1


def _is_size(node: Node) -> bool:
    return node.op == "abs" or (node.is_constant and node.value >= 0)


def _two_tests(condition: Node, loaded: Collection[Node]) -> tuple[Node, ...]:
    """(a, b, c, d) such that the condition holds where a < b and c < d."""
    parts = condition.args if condition.op == "mul" and condition not in loaded else (condition, ONE)
    tests = (part.args if part.op == "lt" and part not in loaded else (ZERO, part) for part in parts)
    return tuple(side for test in tests for side in test)


@dataclass(eq=False, slots=True)
class _Step:
    """An instruction whose operands are still other steps, or constants."""

    op: Op
    selected: bool
    args: Sequence["_Step | float"] = ()
    weights: Sequence[float] = ()
    literal: int = 0
    target: int = 0


@dataclass
class _Assembler:
    loaded: Collection[Node]
    column: Mapping[Node, int]
    uses: Counter[Node]
    everyone: set[Node]
    steps: list[_Step] = field(default_factory=list)
    wide: dict[Node, _Step] = field(default_factory=dict)
    narrow: dict[Node, _Step] = field(default_factory=dict)
    selection: Node = ONE

    def sink(self, sink: Sink) -> None:
        selected = sink.when is not ONE
        if selected and sink.when is not self.selection:
            tests = _two_tests(sink.when, self.loaded)
            self._emit(_Step(Op.SELECT, False, [self.value(arg, False) for arg in tests]))
            self.selection, self.narrow = sink.when, {}
        op, args = sink.op, sink.args
        if op is Op.SUM and args[0].op in ("lt", "le") and args[0] not in self.loaded:
            op, args = Op[f"SUM_{args[0].op.upper()}"], (*args[0].args, args[1])
        elif op is Op.SUM and args[0].op == "mul" and args[1] is ONE and args[0] not in self.loaded:
            args = args[0].args
        narrow = [selected, selected and op is not Op.BINNED, selected]
        self._emit(_Step(op, selected, list(map(self.value, args, narrow)), target=sink.target))

    def value(self, root: Node, selected: bool) -> _Step | float:
        """Emit whatever is still missing to have the root in a register."""
        done, stack = self.narrow if selected else self.wide, [root]
        while stack:
            node = stack[-1]
            if node in done or node.op == "constant":
                stack.pop()
                continue
            terms = [] if node in self.loaded else self._terms(node, selected)
            args = [arg for _, arg in terms] or node.args
            sizes = (
                len(terms) > 1 and all(map(_is_size, args)) and not any(arg in self.loaded for arg in args)
            )
            if sizes:
                args = [arg if arg.is_constant else arg.args[0] for arg in args]
            waiting = [arg for arg in args if arg not in done and arg.op != "constant"]
            cheap = not waiting and node.op in _CHEAPER_THAN_GATHERING and node not in self.loaded
            if selected and not cheap and (node in self.everyone or not node.args):
                done[node] = self._emit(_Step(Op.GATHER, True, [self.value(node, False)]))
            elif node in self.loaded:
                done[node] = self._emit(_Step(Op.LOAD, False, literal=self.column[node]))
            elif waiting:
                stack += reversed(waiting)
            else:
                operands = [arg.value if arg.op == "constant" else done[arg] for arg in args]
                weights = [weight for weight, _ in terms]
                if sizes:
                    step = _Step(Op.SIZES, selected, operands + [0.0] * (OPERANDS - len(terms)), weights)
                else:
                    step = self._step(node, selected, operands, weights)
                done[node] = self._emit(step)
        return root.value if root.op == "constant" else done[root]

    def _step(self, node: Node, selected: bool, args: list[_Step | float], weights: list[float]) -> _Step:
        if weights:
            return _Step(Op(len(weights)), selected, args, weights)
        op = Op[node.op.upper()]
        if op is Op.LOOKUP:
            return _Step(op, selected, args, [len(node.value)], self.column[node])
        if op in (Op.UNIFORM, Op.GAMMA):
            key, *shape = node.value
            return _Step(op, selected, args, shape, key)
        return _Step(op, selected, args)

    def _terms(self, node: Node, selected: bool) -> list[tuple[float, Node]]:
        """The node as a short weighted sum that rounds exactly as it does, if it is one."""
        done = self.narrow if selected else self.wide
        if node.op != "add":
            return [self._term(node, done)] if node.op == "mul" and node.args[0].op == "constant" else []
        apart = self.everyone if selected and node not in self.everyone else self.loaded

        def absorbable(part: Node) -> bool:
            return part.op == "add" and self.uses[part] == 1 and part not in apart and part not in self.loaded

        later: list[Node] = []
        while True:
            left, right = node.args if absorbable(node.args[0]) else node.args[::-1]
            later.insert(0, right)
            if len(later) + 1 == OPERANDS or not absorbable(left):
                return [self._term(part, done) for part in (left, *later)]
            node = left

    def _term(self, node: Node, done: Collection[Node]) -> tuple[float, Node]:
        if node.op != "mul" or node.args[0].op != "constant" or node in self.loaded or node in done:
            return 1.0, node
        return node.args[0].value, node.args[1]

    def _emit(self, step: _Step) -> _Step:
        self.steps.append(step)
        return step


def assemble(sinks: Sequence[Sink], loaded: Collection[Node], column: Mapping[Node, int]) -> Code:
    """Code for the sinks. `loaded` nodes are read from columns; `column` numbers those and lookup tables."""
    roots = [node for sink in sinks for node in (*sink.args, sink.when)]
    uses = Counter(roots)
    uses.update([arg for node in walk(roots, loaded.__contains__) for arg in node.args])
    for_all = [node for sink in sinks for node in (sink.args if sink.when is ONE else [sink.when])]
    assembler = _Assembler(loaded, column, uses, {*walk(for_all, loaded.__contains__), *loaded})
    for sink in sinks:
        assembler.sink(sink)
    return _allocate(assembler.steps)


def _allocate(steps: list[_Step]) -> Code:
    """Give each step a register, reusing the most recently freed one because it is still in cache."""
    last_use = {arg: step for step in steps for arg in step.args}
    constants: dict[float, int] = {}
    free: list[int] = []
    rows, registers = [], 0
    for step in steps:
        operands = [
            arg.target if isinstance(arg, _Step) else constants.setdefault(arg, -BYTES * (len(constants) + 1))
            for arg in step.args
        ]
        freed = [a.target for a in dict.fromkeys(step.args) if isinstance(a, _Step) and last_use[a] is step]
        if step.op is not Op.GATHER:  # a gather reads other positions than it writes
            free, freed = free + freed, []
        if step.op not in _SINKS:
            if not free:
                free, registers = [registers * REGISTER], registers + 1
            step.target = free.pop()
        free += freed
        rows.append(
            [step.op, step.selected, step.target, *operands, *[step.literal] * (OPERANDS - len(operands))]
        )
    weights = [[*step.weights, *[0.0] * (OPERANDS - len(step.weights))] for step in steps]
    return Code(
        np.array(rows, dtype=np.int64).reshape(-1, FIRST + OPERANDS),
        np.array(weights, dtype=np.float64).reshape(-1, OPERANDS),
        np.array(list(constants)[::-1], dtype=np.float64),
        registers,
    )
