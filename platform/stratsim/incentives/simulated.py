"""A causal model, sealed into a world."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from stratsim.causal.model import Model
from stratsim.engine.algebra import Rewriter, names
from stratsim.engine.nodes import ZERO, Node, symbol, walk, where
from stratsim.engine.program import Floats, Program
from stratsim.errors import InputError, unknown
from stratsim.incentives.world import FROZEN, Policy, Report, frozen
from stratsim.simulation.outcome import Label, follow
from stratsim.strategy.respond import respond

BLOCK = 2**16


class SimulatedWorld:
    """Answers through the ordinary best-response and counterfactual code, and shows nothing else of the model.

    An experiment computes only the ancestors of the variables that it involves.
    """

    def __init__(self, model: Model, seed: int = 0) -> None:
        self.variables = tuple(sorted(model.variables))
        self.__model, self.__seed = model.fresh, seed
        self.__part = lru_cache(maxsize=8)(lambda needed: _Part(self.__model, needed))
        self.__label = lru_cache(maxsize=2)(lambda name: Label(self.__part((name,)), name))
        self.__sampler = lru_cache(maxsize=8)(lambda shown: self.__compile([*map(symbol, shown)]))
        self.__bind = self.__model.population(seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.__model, self.__seed)

    def sample(self, names: Sequence[str], agents: range) -> dict[str, Floats]:
        self.__require(names)
        values = dict(zip(names, _run(self.__sampler(tuple(names)), agents), strict=True))
        for name, column in values.items():
            if not np.isfinite(column).all():
                raise InputError(f"variables.{name} is not finite for some agents; look for a log, root or division")
        return values

    def publish(self, policy: Policy, agents: range, *, paired: bool, show: Sequence[str] = ()) -> Report:
        copies = {copy.name: copy for copy in policy.copies}
        read = [name for name in names(policy.rule.score) if name not in copies]
        copied = [name.removesuffix(FROZEN) for name in copies]
        self.__require([policy.label, *read, *copied, *show])
        if policy.label in (*read, *copied, *show):
            raise InputError(f"no rule may read the label, {policy.label}")
        label, rule, behaviour = self.__label(policy.label), policy.rule, policy.behaviour
        # A rule with its own solver needs no look at the population in order to be solved.
        seen = self.__part(tuple(read)) if rule.solver else self.__model
        response = respond(Model([*seen.variables.values(), *copies.values()]), behaviour, rule)
        change = where(response.candidates, follow(label, behaviour, rule, response).improvement, ZERO)
        wanted = [change if paired else label.node + change, *map(symbol, show)]
        result, *before = _run(self.__compile(wanted, copied), agents)
        return Report(result, dict(zip(show, before, strict=True)))

    def __require(self, wanted: Iterable[str]) -> None:
        for name in wanted:
            if name not in self.__model.variables:
                raise unknown("variable", name, self.variables)

    def __compile(self, nodes: Sequence[Node], copied: Iterable[str] = ()) -> Program:
        """The variables stay bound from one experiment to the next; each experiment's own nodes are let go."""
        originals = {symbol(frozen(name)): symbol(name) for name in copied}
        free = [node for node in walk(nodes) if node.op in ("symbol", "noise")]
        bind = Rewriter({leaf: self.__bind(originals.get(leaf, leaf)) for leaf in free})
        return Program([bind(node) for node in nodes])


class _Part(Model):
    """Some variables of a model and all their ancestors."""

    def __init__(self, whole: Model, needed: Iterable[str]) -> None:
        found, waiting = {}, list(needed)
        while waiting:
            if (name := waiting.pop()) not in found:
                found[name] = whole.variables[name]
                waiting += found[name].parents
        super().__init__(found.values())
        self.spreads = whole.spreads


def _run(program: Program, agents: range) -> Floats:
    blocks = [agents[start : start + BLOCK] for start in range(0, len(agents), BLOCK)]
    return np.concatenate([program.run(len(block), block.start).columns for block in blocks], axis=1)
