"""A model's agents, drawn only as far as a question needs, and remembered if they keep coming back."""

from collections import deque
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache, partial

import numpy as np

from stratsim.causal.model import Model
from stratsim.engine.algebra import names
from stratsim.engine.nodes import Node, symbol
from stratsim.engine.program import Floats, Program

BLOCK = 2**14
MOST_VALUES = 2**25
"""How many numbers are remembered, 256 MB; large cohorts leave a quarter of that to small ones."""


def ancestry(model: Model, wanted: Iterable[str], known: Container[str] = ()) -> list[str]:
    """The wanted variables and all their ancestors, short of those that are known."""
    found: dict[str, None] = {}
    waiting = list(wanted)
    while waiting:
        if (name := waiting.pop()) not in found and name not in known:
            found[name] = None
            waiting += model.variables[name].parents
    return list(found)


class Census:
    """Evaluates expressions for ranges of agents. What it remembers changes only how long that takes.

    In a deep graph most edges share most of their ancestors, and drawing those again would be nearly all of
    the work.
    """

    def __init__(self, model: Model, seed: int) -> None:
        self._model, self._compile = model, partial(compile_given, model, seed)
        self._recent: deque[range] = deque(maxlen=64)
        self._remembered: dict[range, dict[str, Floats]] = {}
        self._room = MOST_VALUES
        self._sampler = lru_cache(maxsize=8)(self._compile)

    def evaluate(self, nodes: Sequence[Node], agents: range) -> Floats:
        """Shape (nodes, agents)."""
        read = names(*nodes)
        values = self._draw(read, agents)
        return _run(self._compile(nodes, read), values, agents)

    def _draw(self, wanted: list[str], agents: range) -> dict[str, Floats]:
        known = self._remembered.get(agents, {})
        missing = ancestry(self._model, wanted, known)
        if not missing:
            return known
        spare = self._room - (len(agents) > BLOCK) * MOST_VALUES // 4
        keep = agents in self._recent and len(agents) <= 4 * BLOCK and len(missing) * len(agents) <= spare
        self._recent.append(agents)
        drawn = missing if keep else sorted(set(wanted) - known.keys())
        given = sorted({p for name in missing for p in self._model.variables[name].parents if p in known})
        columns = _run(self._sampler(tuple(map(symbol, drawn)), tuple(given)), known, agents)
        values = known | dict(zip(drawn, columns, strict=True))
        if keep:
            self._remembered[agents], self._room = values, self._room - columns.size
        return values


def compile_given(model: Model, seed: int, nodes: Sequence[Node], given: Sequence[str]) -> Program:
    """A program for the agents of a seed, in which the `given` variables are left as inputs."""
    bind = model.population(seed)
    bind.done.update((symbol(name), symbol(name)) for name in given)
    return Program([bind(node) for node in nodes])


def _run(program: Program, values: dict[str, Floats], agents: range) -> Floats:
    blocks = []
    for start in range(0, len(agents), BLOCK):
        inputs = {leaf: values[leaf.value][start : start + BLOCK] for leaf in program.inputs}
        blocks.append(program.run(min(BLOCK, len(agents) - start), agents[start], inputs).columns)
    return np.concatenate(blocks, axis=1)
