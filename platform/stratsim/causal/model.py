"""Structural causal models, their populations and their counterfactuals.

Expressions about a model are written over `symbol(name)`, an agent's value before any response, and
over its noise terms. `Model.population` binds both to the agents of one seed.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from stratsim.engine.algebra import Rewriter, leaves, names
from stratsim.engine.nodes import ONE, ZERO, Node, clip, equal, minimum, settle, symbol, walk, where
from stratsim.engine.noise import realise
from stratsim.engine.program import Floats, evaluate
from stratsim.errors import InputError

if TYPE_CHECKING:
    from stratsim.causal.mechanisms.fit import TableModel

Intervention = Literal["set", "shift"]

SEPARATE_AGENTS = 2**62
"""The first id of the agents on whom rules are prepared; no run reaches it."""

_PILOT_AGENTS = 1024


@dataclass(frozen=True, eq=False)
class Variable:
    """name := equation(parents, noise).

    A variable from a table also has its `observed` value, and an expression in `abduced` for each noise
    term that is recovered from it. With `categories`, its values are positions among those names.
    """

    name: str
    equation: Node
    observed: Node | None = None
    abduced: Mapping[Node, Node] = field(default_factory=dict)
    categories: tuple[str, ...] = ()

    @cached_property
    def parents(self) -> list[str]:
        return names(self.equation)

    @cached_property
    def noise(self) -> list[Node]:
        return sorted(leaves([self.equation], "noise"), key=lambda node: node.value.term)


class Move(NamedTuple):
    """A change to a variable, and whether it is not zero. With `pins` it holds under either intervention."""

    size: Node
    made: Node
    pins: bool = False


@dataclass(frozen=True)
class Table:
    """What a model that was fitted to a table knows besides its equations.

    `row` is the table row of an agent, `fresh` draws new people from the fitted mechanisms, and `source`
    holds the table and the fits.
    """

    rows: int
    row: Node
    fresh: Model
    source: TableModel


class Model:
    """An acyclic set of variables. `variables` keeps their declared order and `order` is a causal one."""

    def __init__(self, variables: Iterable[Variable], table: Table | None = None) -> None:
        self.variables = {variable.name: variable for variable in variables}
        self.table = table
        try:
            self.order = list(
                TopologicalSorter({n: v.parents for n, v in self.variables.items()}).static_order()
            )
        except CycleError as error:
            cycle = " -> ".join(error.args[1])
            raise InputError(
                f"the equations form a cycle, {cycle}; remove one of these dependencies"
            ) from None

    @property
    def edges(self) -> list[tuple[str, str]]:
        return [(parent, name) for name, variable in self.variables.items() for parent in variable.parents]

    @property
    def noise(self) -> list[Node]:
        return [term for variable in self.variables.values() for term in variable.noise]

    @property
    def fresh(self) -> Model:
        """The model that separate agents are drawn from."""
        return self.table.fresh if self.table else self

    def descendants(self, sources: Iterable[str]) -> list[str]:
        """The sources and every variable downstream of them, in causal order."""
        reached = set(sources)
        for name in self.order:
            if not reached.isdisjoint(self.variables[name].parents):
                reached.add(name)
        return [name for name in self.order if name in reached]

    def population(self, seed: int, round_: int = 0) -> Rewriter:
        """A function that turns an expression over symbols and noise into one over agent ids."""

        def define(leaf: Node) -> Node | None:
            if leaf.op == "symbol":
                variable = self.variables[leaf.value]
                return variable.equation if variable.observed is None else variable.observed
            if leaf.op == "noise":
                owner = self.variables.get(leaf.value.variable)
                return (
                    owner.abduced[leaf]
                    if owner and leaf in owner.abduced
                    else realise(leaf.value, seed, round_)
                )
            return None

        return Rewriter(define=define)

    def sample(self, nodes: Sequence[Node], count: int, seed: int, first: int = 0) -> Floats:
        """The values, of shape (nodes, count), of expressions for the agents from `first` on."""
        bind = self.population(seed)
        return evaluate([bind(node) for node in nodes], count, first)

    def pilot(self, nodes: Sequence[Node]) -> Floats:
        """Values for a small fixed sample of separate agents, to learn scales from."""
        return self.sample(nodes, _PILOT_AGENTS, 0, SEPARATE_AGENTS)

    @cached_property
    def spreads(self) -> dict[str, float]:
        """The scale of each variable, against which round-off is judged."""
        return dict(zip(self.order, spreads(self.pilot([symbol(name) for name in self.order])), strict=True))

    def counterfactual(
        self,
        moves: Mapping[str, Move],
        intervention: Intervention = "set",
        when: Node = ONE,
        within: Mapping[str, tuple[Node, Node]] | None = None,
    ) -> dict[str, Node]:
        """The value, with the same noise, of each variable that the moves can reach.

        "set" holds a variable at its old value plus a move that is made; "shift" adds the move to its
        equation. Python functions are called only for the agents for whom `when` holds. A variable in
        `within` stops at its two ends.
        """
        moves = {name: move for name, move in moves.items() if move.made is not ZERO}
        after: dict[str, Node] = {}
        for name in self.descendants(moves):
            size, made, pins = moves.get(name, Move(ZERO, ZERO))
            holds = pins or intervention == "set"
            held = made if holds else ZERO
            followed = symbol(name) if held is ONE else self._follow(self.variables[name], after, when)
            value = where(held, symbol(name) + size, followed if holds else followed + size)
            after[name] = clip(value, *within[name]) if within and name in within else value
        return after

    def _follow(self, variable: Variable, after: Mapping[str, Node], when: Node) -> Node:
        """The variable's equation at its parents' new values."""
        before = symbol(variable.name)
        changed = {symbol(name): after[name] for name in variable.parents if name in after}
        if not changed:
            return before
        value = Rewriter(changed, when=when)(variable.equation)
        if variable.observed is not None:  # its equation gives the table back only up to round-off
            value = where(minimum(*(equal(old, new) for old, new in changed.items())), before, value)
        paths = sum(arg in changed for node in walk([variable.equation]) for arg in node.args)
        return settle(value, before, self.spreads[variable.name]) if paths > 1 and value.op != "lt" else value


def spreads(values: Floats) -> list[float]:
    """Each row's mean distance from its median, without its extremes; 0 where that is not finite."""
    ordered = np.sort(values, axis=1)
    cut = values.shape[1] // 100
    with np.errstate(all="ignore"):
        distance = np.abs(ordered[:, cut : -cut or None] - ordered[:, [values.shape[1] // 2]]).mean(axis=1)
    return [float(each) if np.isfinite(each) else 0.0 for each in distance]
