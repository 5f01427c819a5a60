"""Whole Bayesian networks, rewritten as a scenario's equations."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from inspect import Parameter, Signature
from keyword import iskeyword
from pathlib import Path
from typing import Any

import numpy as np

from stratsim.causal.graphs.bif import States, Table, parse_bif
from stratsim.causal.graphs.graph import Graph, text_of
from stratsim.engine.program import Floats
from stratsim.errors import InputError, located

NETWORK_SUFFIXES = (".bif", ".json")
INTERCEPT = "(Intercept)"
MOST_SPELT = 1000
"""A table with more probabilities than this is looked up instead of written out as an expression."""


class TableDraw:
    """categorical(the parents' row) as a vectorised function of the parents and a uniform noise term."""

    def __init__(self, table: Table, states: States) -> None:
        self._sizes = {name: len(states[name]) for name in table.parents}
        self._cumulative = np.cumsum([table.rows[code] for code in sorted(table.rows)], axis=1).T[:-1].copy()
        arguments = [Parameter(name, Parameter.KEYWORD_ONLY) for name in ("uniform", *table.parents)]
        self.__signature__ = Signature(arguments)

    def __call__(self, uniform: Floats, **parents: Floats) -> Floats:
        codes = [np.floor(parents[name] + 0.5).astype(int) for name in self._sizes]
        rows = np.ravel_multi_index(codes, tuple(self._sizes.values()), mode="clip")
        return sum((level[rows] <= uniform for level in self._cumulative), np.zeros(len(uniform)))


@dataclass(frozen=True)
class Network:
    """Equations as a scenario takes them. A discrete variable's value is its position in `states`."""

    equations: Mapping[str, str | TableDraw]
    graph: Graph
    states: States = field(default_factory=dict)


def read_network(path: str | Path) -> Network:
    """The network in a BIF file or in pgmpy's linear-Gaussian JSON."""
    with located(path):
        return parse_network(text_of(Path(path)), Path(path).suffix.casefold())


def parse_network(text: str, suffix: str) -> Network:
    """The network in `text`, whose format is named by one of NETWORK_SUFFIXES."""
    network = _discrete(text) if suffix == ".bif" else _linear_gaussian(text)
    network.graph.require_known(network.equations)
    network.graph.parents()
    return network


def _graph(parents: Mapping[str, list[str]]) -> Graph:
    return Graph.of(((cause, "->", name) for name, causes in parents.items() for cause in causes), parents)


def _discrete(text: str) -> Network:
    states, tables = parse_bif(text)
    equations = {name: _categorical(tables[name], len(names), states) for name, names in states.items()}
    return Network(equations, _graph({name: tables[name].parents for name in states}), states)


def _categorical(table: Table, count: int, states: States) -> str | TableDraw:
    """One draw whose probabilities read the parents, so that an agent has one noise term for all rows."""
    nameable = all(name.isidentifier() and not iskeyword(name) for name in table.parents)
    if table.parents and len(table.rows) * count > MOST_SPELT and nameable and "uniform" not in states:
        return TableDraw(table, states)
    return f"categorical({', '.join(_probability(table, state, (), states) for state in range(count))})"


def _probability(table: Table, state: int, code: tuple[int, ...], states: States) -> str:
    """P(state | parents) as nested conditionals over the parents that `code` has not yet fixed."""
    if len(code) == len(table.parents):
        return repr(table.rows[code][state])
    parent = table.parents[len(code)]
    branches = [_probability(table, state, (*code, value), states) for value in range(len(states[parent]))]
    return _choice(parent, branches, 0)


def _choice(parent: str, branches: list[str], first: int) -> str:
    """branches[parent - first], by halving, which keeps the expression shallow."""
    if len(set(branches)) == 1:
        return branches[0]
    half = len(branches) // 2
    below, above = _choice(parent, branches[:half], first), _choice(parent, branches[half:], first + half)
    return f"({below} if `{parent}` < {first + half - 0.5} else {above})"


def _linear_gaussian(text: str) -> Network:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("cpds"), dict):
        raise InputError("expected pgmpy's linear-Gaussian JSON, which has the keys nodes, arcs and cpds")
    equations, parents = {}, {}
    for name, node in document["cpds"].items():
        with located(f"cpds.{name}"):
            equations[name], parents[name] = _regression(node)
    graph = _graph(parents)
    _require_agreement(document, graph)
    return Network(equations, graph)


def _regression(node: Any) -> tuple[str, list[str]]:
    """X = intercept + sum(coefficient * parent) + N(0, variance), and the parents."""
    if not isinstance(node, dict) or not isinstance(node.get("coefficients"), dict) or "variance" not in node:
        raise InputError("expected the keys coefficients and variance")
    weights = {name: _scalar(value) for name, value in node["coefficients"].items()}
    intercept, variance = weights.pop(INTERCEPT, 0.0), _scalar(node["variance"])
    if variance < 0:
        raise InputError(f"the variance is negative, {variance}")
    listed = node.get("parents", list(weights)) or []
    if sorted(map(str, listed if isinstance(listed, list) else [listed])) != sorted(weights):
        raise InputError(f"the parents are {listed}, but the coefficients are for {list(weights)}")
    terms = [f"{weight!r}*`{parent}`" for parent, weight in weights.items()]
    return " + ".join([*terms, f"normal({intercept!r}, {math.sqrt(variance)!r})"]), list(weights)


def _scalar(value: Any) -> float:
    """A number, which R's exporter wraps in a list."""
    number = value[0] if isinstance(value, list) and len(value) == 1 else value
    if isinstance(number, bool) or not isinstance(number, int | float) or not math.isfinite(number):
        raise InputError(f"expected a number, not {value!r}")
    return float(number)


def _require_agreement(document: dict[str, Any], graph: Graph) -> None:
    """`nodes` and `arcs` repeat what `cpds` says; a difference means that something would be lost."""
    fitted = {(cause, effect) for cause, _, effect in graph.links}
    try:
        nodes = set(document.get("nodes", ())) - set(document["cpds"])
        arcs = fitted ^ {(cause, effect) for cause, effect in document.get("arcs", fitted)}
    except (TypeError, ValueError):
        raise InputError("nodes must be a list of names, and arcs a list of pairs of names") from None
    if nodes:
        raise InputError(f"cpds has no entry for {', '.join(sorted(map(str, nodes)))}")
    if arcs:
        differing = ", ".join(sorted(f"{cause} -> {effect}" for cause, effect in arcs))
        raise InputError(f"arcs and the coefficients in cpds disagree about {differing}")
