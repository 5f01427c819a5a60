"""An outcome-monotonic cost for several variables (Definition 5.2), as a formula that a scenario can use.

Agents are sent to random values, and the change in their labels is regressed on a few terms that are chosen
greedily. Every term is (phi(after) - phi(before)) times factors, so that doing nothing costs exactly 0.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from stratsim.engine.nodes import symbol
from stratsim.engine.parser import Scope, parse, quote
from stratsim.engine.program import Floats, Integers, evaluate
from stratsim.incentives.greedy import select_terms
from stratsim.incentives.indicator import Demand, free_actions, indicator
from stratsim.incentives.lab import Lab
from stratsim.incentives.targets import STAY, Columns, observed_quantiles

KNOTS = np.array([0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])
HELD_OUT = 0.25


def _change(name: str) -> str:
    return f"{name} (change)"


@dataclass(frozen=True)
class FormulaCost:
    """c(a; x) = max(0, gain), where `gain` estimates E[label after a | x] - E[label | x].

    `explained` is the share of held-out agents' squared changes that it accounts for; the rest is misfit, or
    luck that x does not show. `actions` gives each variable's change in terms of a scenario's amounts.
    """

    gain: str
    variables: tuple[str, ...]
    explained: float
    actions: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, changes: Mapping[str, ArrayLike], features: Mapping[str, ArrayLike]) -> Floats:
        """The cost of adding `changes` to the variables of agents with these features."""
        columns = {**features, **{_change(name): changes.get(name, 0.0) for name in self.variables}}
        return np.maximum(_values([self.gain], columns), 0).ravel()

    @property
    def formula(self) -> str:
        """The cost as it is written under [cost]."""
        text = self.gain
        for name in self.variables:
            text = text.replace(quote(_change(name)), self.actions.get(name, f"amount({quote(name)})"))
        return f"max(0, {text})"


@dataclass(frozen=True)
class _Dealt:
    """Target number k of the list goes to the agent with id `first` + k."""

    values: Floats
    first: int
    reads: tuple[str, ...] = ()

    def __call__(self, before: Columns, agents: Integers) -> Floats:
        return self.values[agents - self.first]


def fit_cost(lab: Lab, count: int, seed: int) -> FormulaCost:
    """From one paired experiment on `count` agents, who can move each free variable of the lab's instance."""
    free = {name: action.name for name, action in free_actions(lab.instance.behaviour).items()}
    columns, gains = _experiment(lab, free, count, np.random.default_rng(seed))
    moved = {name: columns[_change(name)] != 0 for name in free}
    alone = np.sum(list(moved.values()), axis=0) == 1
    causes = [name for name in free if gains[alone & moved[name]].any()]
    if not causes:
        return FormulaCost("0", tuple(free), float(not gains.any()))
    bases = list(_bases(causes, columns, gains))
    factors = list(_factors(lab.instance.features, causes, columns))
    split = int(len(gains) * (1 - HELD_OUT))
    early = {name: column[:split] for name, column in columns.items()}
    chosen = select_terms(_values(bases, early), _values(factors, early), gains[:split])
    terms = ["*".join([f"{w:.12g}", bases[base], *(factors[k] for k in rest)]) for (base, *rest), w in chosen]
    gain = " + ".join(terms) or "0"
    missed = (gains - _values([gain], columns)[0])[split:]
    return FormulaCost(gain, tuple(free), float(1 - missed @ missed / (gains[split:] @ gains[split:] or 1)))


def _experiment(
    lab: Lab, free: Mapping[str, str], count: int, rng: np.random.Generator
) -> tuple[Columns, Floats]:
    """Half of the agents move one variable and the rest several, each to a value that somebody has."""
    pool, agents = lab.survey(list(free), count), lab.fresh(count)
    only, several = rng.integers(len(free), size=count), rng.random(count) < 0.5
    targets = {
        name: np.where((only == k) | several & (rng.random(count) < 0.5), pool[name], STAY)
        for k, name in enumerate(free)
    }
    rule = indicator(*(Demand(name, free[name], _Dealt(targets[name], agents.start)) for name in free))
    gains, features = lab.expose(rule, agents)
    before = features()
    columns = {**before, **{_change(name): np.nan_to_num(targets[name] - before[name]) for name in free}}
    possible = np.isfinite(gains)
    return {name: column[possible] for name, column in columns.items()}, gains[possible]


def _values(texts: Sequence[str], columns: Mapping[str, ArrayLike]) -> Floats:
    scope = Scope({name: symbol(name) for name in columns})
    count = max(np.size(column) for column in columns.values())
    return evaluate(
        [parse(text, scope) for text in texts], count, inputs={symbol(n): c for n, c in columns.items()}
    )


def _bases(causes: Sequence[str], columns: Columns, gains: Floats) -> Iterator[str]:
    """Changes in functions of each cause, and of the causes' best linear index, as a logistic label needs."""
    for name in causes:
        yield quote(_change(name))
        yield from _differences(quote(name), quote(_change(name)), columns[name])
    if len(causes) > 1:
        weights = np.linalg.lstsq(np.column_stack([columns[_change(name)] for name in causes]), gains)[0]
        old, step = (
            "(" + " + ".join(f"{w:.6g}*{quote(spell(n))}" for w, n in zip(weights, causes, strict=True)) + ")"
            for spell in (str, _change)
        )
        yield from _differences(old, step, _values([old], columns)[0])


def _differences(old: str, step: str, values: Floats) -> Iterator[str]:
    knots, centre = observed_quantiles(values, KNOTS, 12).tolist(), f"{values.mean():.6g}"
    spread = float(values.std()) or 1.0
    shapes = [f"(@ - {centre})**2", f"(@ - {centre})**3"]
    shapes += [f"max(@, {knot!r})" for knot in knots] + [f"(@ > {knot!r})" for knot in knots]
    shapes += [f"sigmoid((@ - {k:.6g})/{w * spread:.6g})" for k in knots for w in (0.25, 0.5, 1)]
    for shape in shapes:
        yield f"({shape.replace('@', f'{old} + {step}')} - {shape.replace('@', old)})"


def _factors(features: Sequence[str], causes: Sequence[str], columns: Columns) -> Iterator[str]:
    """What can change the size of an effect: who the agent is, and what else it moves (and so holds)."""
    for name in causes:
        yield from (f"({quote(_change(name))} == 0)", quote(_change(name)))
    for name in features:
        yield from (quote(name), f"({quote(name)} - {columns[name].mean():.6g})")
        for knot in observed_quantiles(columns[name], KNOTS[1::2], 6).tolist():
            yield f"(2*({quote(name)} > {knot!r}) - 1)"
