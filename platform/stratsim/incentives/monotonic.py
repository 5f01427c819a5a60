"""Testing a cost against Definition 5.1, and reading causes off one that passes (Example 5.1)."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stratsim.causal.model import SEPARATE_AGENTS
from stratsim.engine.algebra import Rewriter
from stratsim.engine.nodes import Node, amount, as_node, nonzero, symbol
from stratsim.engine.program import Floats, evaluate
from stratsim.incentives.confirm import ALPHA, critical
from stratsim.incentives.posterior import Expectation, Posterior
from stratsim.incentives.targets import Columns
from stratsim.simulation.outcome import Label, follow
from stratsim.strategy.actions import Action
from stratsim.strategy.problem import Response
from stratsim.strategy.respond import Behaviour
from stratsim.strategy.rules import Rule

CostFunction = Callable[[Columns, Columns], ArrayLike]
"""c(amounts by action, features by name), vectorised over agents."""

DRAWS = 2048
ROUND_OFF = 1e-6


@dataclass(frozen=True)
class Counterexample:
    """A person and one action (condition 1) or two (condition 2), with their costs and expected gains."""

    condition: int
    reason: str
    person: dict[str, float]
    actions: list[dict[str, float]]
    costs: list[float]
    gains: list[float]

    def __str__(self) -> str:
        parts = zip(self.actions, self.costs, self.gains, strict=True)
        tried = "; ".join(f"{_spelt(a)} costs {cost:.4g} and gains {gain:.4g}" for a, cost, gain in parts)
        return f"Condition {self.condition} fails, as {self.reason}. For {_spelt(self.person)}: {tried}."


def _spelt(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.4g}" for name, value in values.items())


def find_counterexample(
    label: Label,
    behaviour: Behaviour,
    visible: Collection[str],
    cost: CostFunction | None,
    trials: int,
    tolerance: float,
    seed: int,
) -> Counterexample | None:
    """Try pairs of random actions on random people. The cost is the behaviour's own unless one is given.

    A gain, or a difference of two, counts once it exceeds `tolerance` and its own sampling error.
    """
    model, rng = label.model.fresh, np.random.default_rng(seed)
    sampled = model.sample([symbol(name) for name in model.order], trials, seed, SEPARATE_AGENTS)
    people = dict(zip(model.order, sampled, strict=True))
    pair = [_random_amounts(behaviour.actions, people, rng) for _ in range(2)]
    costs = np.array(
        [np.broadcast_to((cost or _own(behaviour))(each, people), trials) for each in pair], float
    )
    seen = {name: people[name] for name in visible}
    found = _gains(label, behaviour, seen, pair, seed)
    slack = (
        critical(ALPHA / (3 * trials)) * found.se + tolerance + ROUND_OFF * np.abs(found.mean[:2]).max(axis=0)
    )
    for condition, reason, margin in _violations(costs, found, slack):
        if (margin > 0).any():
            row, shown = int(np.nanargmax(margin)), pair[:condition]
            actions = [{name: float(t[row]) for name, t in each.items() if t[row]} for each in shown]
            person = {name: float(column[row]) for name, column in seen.items()}
            figures = (part[:condition, row].tolist() for part in (costs, found.mean))
            return Counterexample(condition, reason, person, actions, *figures)
    return None


def _violations(costs: Floats, found: Expectation, slack: Floats) -> list[tuple[int, str, Floats]]:
    """For each way to fail, a margin that is positive in the trials where it happened."""
    gain, other, ahead, felt = found.mean
    both_improve = (gain > slack[0]) & (other > slack[1])
    return [
        (1, "a cost is negative", -costs[0]),
        (1, "an action that improves the label is free", (costs[0] == 0) * (gain - slack[0])),
        (1, "an action that leaves the label alone has a cost", (felt == 0) * costs[0]),
        (1, "an action that harms the label has a cost", (costs[0] > 0) * (-gain - slack[0])),
        (
            2,
            "the action that gains more costs no more",
            both_improve * (costs[0] <= costs[1]) * (ahead - slack[2]),
        ),
    ]


def _gains(
    label: Label, behaviour: Behaviour, people: Columns, pair: list[dict[str, Floats]], seed: int
) -> Expectation:
    """Given x: each action's gain, their difference, and the chance that the first touches the label."""
    amounts = {action.name: amount(action.name) for action in behaviour.actions}
    outcome = follow(
        label, behaviour, Rule("none", label.node), Response.of(amounts, behaviour.cost, "given")
    )
    rival = {node: amount(f"{name} (rival)") for name, node in amounts.items()}
    gain, other = outcome.improvement, Rewriter(rival)(outcome.improvement)
    known = _inputs(pair[0], people) | {rival[amount(name)]: column for name, column in pair[1].items()}
    posterior = Posterior(label.model.fresh, people, [gain, other, gain - other, nonzero(outcome.lift)])
    return posterior.expect(known, _count(pair[0]), DRAWS, seed)


def _count(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def _inputs(amounts: Columns, people: Columns) -> dict[Node, Floats]:
    return {symbol(name): x for name, x in people.items()} | {amount(name): t for name, t in amounts.items()}


def _own(behaviour: Behaviour) -> CostFunction:
    node = behaviour.cost.of({action.name: amount(action.name) for action in behaviour.actions})
    return lambda amounts, people: evaluate([node], _count(people), inputs=_inputs(amounts, people))[0]


def _random_amounts(
    actions: Sequence[Action], people: Columns, rng: np.random.Generator
) -> dict[str, Floats]:
    """One action for half of the people and several for the rest, each within its bounds."""
    count = _count(people)
    taken = (rng.random((len(actions), count)) < 0.5) & (rng.random(count) < 0.5)
    taken[rng.integers(len(actions), size=count), np.arange(count)] = True
    return {a.name: _random_amount(a, people, rng) * mask for a, mask in zip(actions, taken, strict=True)}


def _random_amount(action: Action, people: Columns, rng: np.random.Generator) -> Floats:
    """An amount that takes the action's first variable to somebody else's value, as far as it is allowed."""
    variable, coefficient = next(iter({**action.moves, **action.reports}.items()))
    limits = [coefficient, action.low, action.high, as_node(action.step)]
    rate, low, high, step = evaluate(limits, _count(people), inputs=_inputs({}, people))
    with np.errstate(all="ignore"):
        size = np.where(rate != 0, (rng.permutation(people[variable]) - people[variable]) / rate, 0)
        size = np.clip(np.where((size < low) | (size > high), -size, size), low, high)
        size = np.where(step > 0, np.trunc(size / step) * step, size)
    return np.where((low <= size) & (size <= high), size, 0.0)


def causal_features(
    cost: CostFunction, features: Sequence[str], at: Mapping[str, float] | None = None
) -> dict[str, int]:
    """The sign of each feature's effect on the label, 0 if it has none, from c(+e_i; x) and c(-e_i; x).

    The cost must be outcome-monotonic. x is `at`, or 0 as in Example 5.1.
    """
    person = {
        name: np.array([value], float) for name, value in {**dict.fromkeys(features, 0), **(at or {})}.items()
    }

    def costly(feature: str, size: float) -> int:
        amounts = {name: np.array([size * (name == feature)]) for name in features}
        return int(np.ravel(cost(amounts, person))[0] > 0)

    return {feature: costly(feature, 1.0) - costly(feature, -1.0) for feature in features}
