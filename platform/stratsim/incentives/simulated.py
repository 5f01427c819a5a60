"""A causal model, sealed into a world."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from stratsim.causal.model import Model
from stratsim.engine.algebra import names
from stratsim.engine.nodes import ZERO, Node, symbol, where
from stratsim.engine.program import Floats, Program
from stratsim.errors import InputError, unknown
from stratsim.incentives.world import FROZEN, Policy, Report
from stratsim.simulation.outcome import Label, follow
from stratsim.strategy.respond import respond

BLOCK = 2**14


class SimulatedWorld:
    """Answers through the ordinary best-response and counterfactual code, and shows no more of the model.

    An experiment computes only the ancestors of the variables that it involves.
    """

    def __init__(self, model: Model, seed: int = 0) -> None:
        self.variables = tuple(sorted(model.variables))
        self.__model, self.__seed = model.fresh, seed
        bind = self.__model.population(seed)
        self.__part = lru_cache(maxsize=8)(lambda needed: _Part(self.__model, needed))
        self.__label = lru_cache(maxsize=2)(lambda name: Label(self.__part((name,)), name))
        self.__sampler = lru_cache(maxsize=8)(lambda leaves: Program(map(bind, leaves)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.__model, self.__seed)

    def sample(self, names: Sequence[str], agents: range) -> dict[str, Floats]:
        self.__require(names)
        values = dict(zip(names, self.__evaluate([*map(symbol, names)], agents), strict=True))
        for name, column in values.items():
            if not np.isfinite(column).all():
                raise InputError(f"variables.{name} is not always finite; look for a log, root or division")
        return values

    def publish(self, policy: Policy, agents: range, *, paired: bool, show: Sequence[str] = ()) -> Report:
        rule, behaviour = policy.rule, policy.behaviour
        read = tuple(dict.fromkeys(name.removesuffix(FROZEN) for name in names(rule.score)))
        self.__require([policy.label, *read, *show])
        if policy.label in (*read, *show):
            raise InputError(f"no rule may read the label, {policy.label}")
        # A rule's own solver needs the rest of the model only if agents look ahead.
        seen = self.__part(read) if rule.solver and behaviour.foresight == "naive" else self.__model
        response = respond(Model([*seen.variables.values(), *policy.copies]), behaviour, rule)
        label = self.__label(policy.label)
        change = where(response.candidates, follow(label, behaviour, rule, response).improvement, ZERO)
        result, *before = self.__evaluate(
            [change if paired else label.node + change, *map(symbol, show)], agents
        )
        return Report(result, dict(zip(show, before, strict=True)))

    def __require(self, wanted: Iterable[str]) -> None:
        for name in wanted:
            if name not in self.__model.variables:
                raise unknown("variable", name, self.variables)

    def __evaluate(self, nodes: Sequence[Node], agents: range) -> Floats:
        """Drawing the agents is a program of its own, so that one experiment after another can use it."""
        program, result = Program(nodes), np.empty((len(nodes), len(agents)))
        sources = {
            leaf: symbol(leaf.value.removesuffix(FROZEN)) if leaf.op == "symbol" else leaf
            for leaf in program.inputs
        }
        drawn = tuple(sorted(set(sources.values()), key=repr))
        for start in range(0, len(agents), BLOCK):
            count, first = min(BLOCK, len(agents) - start), agents[start]
            values = dict(zip(drawn, self.__sampler(drawn).run(count, first).columns, strict=True))
            inputs = {leaf: values[source] for leaf, source in sources.items()}
            result[:, start : start + count] = program.run(count, first, inputs).columns
        return result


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
