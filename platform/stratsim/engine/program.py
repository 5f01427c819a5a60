"""Programs: expressions compiled for the interpreter, in stages, with Python calls between them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from stratsim.engine.assembler import Code, Sink, assemble
from stratsim.engine.instructions import BINS, REGISTER, Op
from stratsim.engine.interpreter import SCRATCH, SET_LANES, execute
from stratsim.engine.lanes import WIDTH
from stratsim.engine.nodes import BIN, ONE, ZERO, Node, walk
from stratsim.errors import InputError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
_INPUTS = frozenset({"symbol", "amount", "noise"})
_IN_ORDER = np.empty(0, dtype=np.int64)


class Column(NamedTuple):
    """One value per agent: `value` where `when` holds and `otherwise` elsewhere."""

    value: Node
    when: Node = ONE
    otherwise: Node = ZERO


class Sum(NamedTuple):
    """The total of value * weight, and of its square, over the agents for whom `when` holds."""

    value: Node
    weight: Node = ONE
    when: Node = ONE


class Binned(NamedTuple):
    """BINS totals of `value` over the agents for whom `when` holds, by `bin` modulo BINS."""

    value: Node
    bin: Node = BIN
    when: Node = ONE


Request = Column | Sum | Binned


class Output(NamedTuple):
    """Answers by kind, in the order asked: (columns, agents), (cells, sums, 2) and (binned, BINS)."""

    columns: Floats
    sums: Floats
    binned: Floats


@dataclass(frozen=True)
class _Stage:
    code: Code
    stored: list[Node]
    calls: list[Node]


class Program:
    """Answers requests for a block of agents. Symbols, amounts and noise terms left in it are `inputs`.

    Requests with the same `when` should stand together. print(program) lists the instructions.
    """

    def __init__(self, requests: Iterable[Request | Node]) -> None:
        sinks, self._counts = _sinks(requests)
        roots = [node for sink in sinks for node in (*sink.args, sink.when)]
        nodes = list(walk(roots))
        self.inputs = [node for node in nodes if node.op in _INPUTS]
        self._tables = [node for node in nodes if node.op == "lookup"]
        self._outputs = [node for node in nodes if node.op == "output"]
        self._slots: dict[Node, int] = {}
        self._table_slots = {node: self._counts[Op.STORE] + k for k, node in enumerate(self._tables)}
        self._stages = self._plan(_calls_by_depth(nodes), sinks, roots)

    @property
    def width(self) -> int:
        """How many whole columns a run holds at once."""
        return self._counts[Op.STORE] + len(self._slots)

    def __str__(self) -> str:
        parts = [
            [str(stage.code), *(f"call {call.value!r}" for call in stage.calls)] for stage in self._stages
        ]
        return "\n".join(line for part in parts for line in part)

    def _plan(self, calls: list[list[Node]], sinks: list[Sink], roots: list[Node]) -> list[_Stage]:
        """Each stage computes the arguments of its calls and stores whatever a later stage reads."""
        wanted = [[a for call in group for a in call.args if not a.is_constant] for group in calls] + [roots]
        known = {*self.inputs, *self._outputs, *(call for group in calls for call in group)}
        computed, loaded = [], []
        for goals in wanted:
            fresh = [node for node in walk(goals, known.__contains__) if node.op != "constant"]
            read = [*goals, *(arg for node in fresh for arg in node.args)]
            loaded.append(dict.fromkeys(node for node in read if node in known))
            computed.append(fresh)
            known.update(fresh)
        kept = dict.fromkeys(node for group in (*wanted[:-1], *loaded) for node in group)
        first = self._counts[Op.STORE] + len(self._tables)
        self._slots = {node: first + k for k, node in enumerate(kept)}
        stages = []
        for fresh, loads, group in zip(computed, loaded, [*calls, []], strict=True):
            stored = [node for node in fresh if node in kept]
            work = [Sink(Op.STORE, self._slots[node], (node,)) for node in stored] if group else sinks
            column = self._table_slots | {node: self._slots[node] for node in loads}
            stages.append(_Stage(assemble(work, loads, column), stored, group))
        return stages

    def run(
        self,
        count: int,
        first: int = 0,
        inputs: Mapping[Node, ArrayLike] | None = None,
        cells: tuple[Integers, Integers] | None = None,
    ) -> Output:
        """Answer for agents first to first + count.

        `cells` is (order, ends): the rows sorted by cell and where each cell ends. Sums are then by cell.
        """
        order, ends = cells or (_IN_ORDER, np.array([count]))
        output = Output(
            _blank(self._counts[Op.STORE], count),
            np.zeros((len(ends), self._counts[Op.SUM], 2)),
            np.zeros((self._counts[Op.BINNED], BINS)),
        )
        values = {node: _column((inputs or {})[node], count) for node in self.inputs}
        for stage in self._stages:
            values.update(zip(stage.stored, _blank(len(stage.stored), count), strict=True))
            columns = [*output.columns, *(node.value for node in self._tables)]
            columns += [values.get(node, _IN_ORDER) for node in self._slots]
            rows = (_IN_ORDER, ends[-1:]) if stage.calls else (order, ends)
            _execute(stage.code, columns, *rows, first, output)
            for call in stage.calls:
                values.update(self._call(call, values, count))
        return output

    def _call(self, call: Node, values: Mapping[Node, Floats], count: int) -> dict[Node, Floats]:
        when, *args = call.args
        parts = [node for node in self._outputs if node.args[0] is call] or [call]
        rows = None if when is ONE else np.flatnonzero(_argument(when, values, None, count) > 0)
        size = count if rows is None else len(rows)
        results = _blank(len(parts), count)
        if size < count:
            results.fill(0)
        if size:
            answer = call.value(*(_argument(arg, values, rows, size) for arg in args))
            for part, column in zip(parts, results, strict=True):
                column[... if rows is None else rows] = _checked(
                    answer if part is call else answer[part.value], size, call
                )
        return dict(zip(parts, results, strict=True))


def evaluate(
    nodes: Sequence[Node], count: int, first: int = 0, inputs: Mapping[Node, ArrayLike] | None = None
) -> Floats:
    """The nodes' values, of shape (nodes, count). To do this often, keep a Program."""
    return Program(nodes).run(count, first, inputs).columns


def _sinks(requests: Iterable[Request | Node]) -> tuple[list[Sink], dict[Op, int]]:
    sinks, counts = [], dict.fromkeys((Op.STORE, Op.SUM, Op.BINNED), 0)
    for request in (Column(each) if isinstance(each, Node) else each for each in requests):
        op = Op.STORE if isinstance(request, Column) else Op.SUM if isinstance(request, Sum) else Op.BINNED
        if isinstance(request, Column):
            if request.when is not ONE:
                sinks.append(Sink(op, counts[op], (request.otherwise,)))
            if request.when is ONE or request.value is not request.otherwise:
                sinks.append(Sink(op, counts[op], (request.value,), request.when))
        elif request.value is not ZERO:
            sinks.append(Sink(op, counts[op], request[:2], request.when))
        counts[op] += 1
    return [sink for sink in sinks if sink.when is not ZERO], counts


def _calls_by_depth(nodes: list[Node]) -> list[list[Node]]:
    depth: dict[Node, int] = {}
    calls: dict[int, list[Node]] = {}
    for node in nodes if any(node.op == "call" for node in nodes) else ():
        depth[node] = max([depth[arg] for arg in node.args], default=0) + (node.op == "call")
        if node.op == "call":
            calls.setdefault(depth[node], []).append(node)
    return [calls[level] for level in sorted(calls)]


def _blank(rows: int, count: int) -> Floats:
    """Arrow's allocator aligns to cache lines and reuses freed pages; new ones are slow to get."""
    return np.frombuffer(pa.allocate_buffer(8 * rows * count)).reshape(rows, count)


def _column(values: ArrayLike, count: int) -> Floats:
    whole = values if np.shape(values) == (count,) else np.broadcast_to(values, count)
    return np.ascontiguousarray(whole, dtype=np.float64)


def _argument(node: Node, values: Mapping[Node, Floats], rows: Integers | None, size: int) -> Floats:
    """A read-only, contiguous column."""
    column = values[node].view() if rows is None and not node.is_constant else _blank(1, size)[0]
    if node.is_constant:
        column.fill(node.value)
    elif rows is not None:
        values[node].take(rows, out=column, mode="clip")
    column.flags.writeable = False
    return column


def _checked(answer: ArrayLike, size: int, call: Node) -> Floats:
    column = np.asarray(answer)
    if column.shape not in ((size,), (size, 1)) or column.dtype.kind not in "biuf":
        name = getattr(call.value, "__name__", repr(call.value))
        raise InputError(
            f"{name} must return one number for each of the {size} agents that it is given, "
            f"not {column.dtype} of shape {column.shape}"
        )
    return column.reshape(size)


def _execute(
    code: Code,
    columns: Sequence[NDArray[np.generic]],
    order: Integers,
    ends: Integers,
    first: int,
    output: Output,
) -> None:
    """Lay out the running totals, the constants and the registers, and interpret."""
    totals = 2 * WIDTH * output.sums.shape[1]
    below = totals + WIDTH * len(code.constants)
    memory = _blank(1, below + code.registers * REGISTER // 8)[0]
    memory[:totals] = 0
    memory[totals:below] = np.repeat(code.constants, WIDTH)
    scratch = np.zeros(SCRATCH, dtype=np.int64)
    places = (memory, scratch, SET_LANES, memory, output.binned, *columns)
    addresses = np.array([place.ctypes.data for place in places], dtype=np.int64)
    addresses[0] += 8 * below
    signed_first = (first + 2**63) % 2**64 - 2**63
    execute(code.instructions, code.weights, addresses, order, ends, signed_first, output.sums)
