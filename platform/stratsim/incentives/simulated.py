"""A causal model, sealed into a world."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from stratsim.causal.model import SEPARATE_AGENTS, Model
from stratsim.engine.algebra import Rewriter, names
from stratsim.engine.collector import collector_paused
from stratsim.engine.nodes import ZERO, Node, symbol, where
from stratsim.engine.program import Floats
from stratsim.errors import InputError, unknown
from stratsim.incentives.census import Census, ancestry
from stratsim.incentives.world import FROZEN, Policy, Report, frozen, with_copies
from stratsim.simulation.outcome import Label, follow
from stratsim.strategy.respond import respond

PILOT = range(SEPARATE_AGENTS, SEPARATE_AGENTS + 1024)


class SimulatedWorld:
    """Answers through the ordinary best-response and counterfactual code, and shows no more of the model.

    An experiment computes only the ancestors of the variables that it involves.
    """

    def __init__(self, model: Model, seed: int = 0) -> None:
        self.variables = tuple(sorted(model.variables))
        self.__model, self.__seed = model.fresh, seed
        self.__posed = posed = with_copies(model.fresh.variables.values())
        self.__census = census = Census(model.fresh, seed)
        self.__label = lru_cache(maxsize=2)(lambda name: Label(_Ancestors(posed, name, census), name))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.__model, self.__seed)

    def sample(self, names: Sequence[str], agents: range) -> dict[str, Floats]:
        self.__require(names)
        return dict(zip(names, self.__census.evaluate([*map(symbol, names)], agents), strict=True))

    @collector_paused()
    def publish(self, policy: Policy, agents: range, *, paired: bool, show: Sequence[str] = ()) -> Report:
        rule, behaviour = policy.rule, policy.behaviour
        read = [name.removesuffix(FROZEN) for name in names(rule.score)]
        self.__require([policy.label, *read, *show])
        if policy.label in (*read, *show):
            raise InputError(f"no rule may read the label, {policy.label}")
        response = respond(self.__posed, behaviour, rule)
        label = self.__label(policy.label)
        change = where(response.candidates, follow(label, behaviour, rule, response).improvement, ZERO)
        change = Rewriter({symbol(frozen(name)): symbol(name) for name in read})(change)
        wanted = [change if paired else label.node + change, *map(symbol, show)]
        result, *before = self.__census.evaluate(wanted, agents)
        return Report(result, dict(zip(show, before, strict=True)))

    def __require(self, wanted: Iterable[str]) -> None:
        for name in wanted:
            if name not in self.__model.variables:
                raise unknown("variable", name, self.variables)


class _Ancestors(Model):
    """The part of a model that can change one variable."""

    def __init__(self, whole: Model, name: str, census: Census) -> None:
        super().__init__(whole.variables[each] for each in ancestry(whole, [name]))
        self.spreads, self._census = whole.spreads, census

    def pilot(self, nodes: Sequence[Node]) -> Floats:
        return self._census.evaluate(nodes, PILOT)
