"""The search among scores and thresholds, where agents must pay to move."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product

import numpy as np

from stratsim.engine.nodes import as_node, symbol
from stratsim.engine.parser import Scope, parse, quote
from stratsim.errors import InputError
from stratsim.incentives.confirm import strength
from stratsim.incentives.lab import Finding, Lab
from stratsim.incentives.targets import Columns
from stratsim.incentives.world import frozen
from stratsim.strategy.rules import Rule

CUTS = (None, 0.5, 0.9, 0.1)
"""Each score is tried as it is, and with a threshold at these quantiles."""
MOST_FLIPS = 64
FEWEST_EACH = 8


def find_score(lab: Lab, levers: Sequence[str]) -> Finding:
    """Try rules on the `levers`, the features that actions reach, and confirm the one that does best.

    The rules: each lever, up and down; the same with a sign that flips at another feature's median; and, from
    the second stage on, the levers together, weighted by how well each did.
    """
    values = lab.survey(lab.instance.features, lab.settings.agents // 2)
    units = {name: 1 / spread for name in levers if (spread := float(values[name].std()))}
    singles = {
        (name, sign): _rules(lab, {name: sign * units[name]}, values) for name in units for sign in (1, -1)
    }
    fixed = [
        *(rule for rules in singles.values() for rule in rules),
        *islice(_flips(lab, units, values), MOST_FLIPS),
    ]
    together: list[Rule] = []
    for size in lab.settings.stages if fixed else ():
        rules = [*fixed, *together]
        each = size // (2 * len(rules))
        if each < FEWEST_EACH:
            continue
        merits = {rule: _merit(lab, rule, each) for rule in rules}
        best = max(rules, key=merits.__getitem__)
        if merits[best] > 0 and (finding := lab.confirm(best, size)):
            return finding
        pull = {key: max(0, *(merits[rule] for rule in tried)) for key, tried in singles.items()}
        together = _rules(lab, {n: (pull[n, 1] - pull[n, -1]) * unit for n, unit in units.items()}, values)
    return lab.fail()


def _merit(lab: Lab, rule: Rule, count: int) -> float:
    try:
        return strength(lab.gains(rule, count))
    except InputError:  # agents have no best response to this one, as when a score outpays a linear cost
        return -np.inf


def _rules(lab: Lab, weights: Mapping[str, float], values: Columns) -> list[Rule]:
    if not any(weights.values()):
        return []
    text = " + ".join(f"{weight:.6g}*{quote(name)}" for name, weight in weights.items() if weight)
    scores = sum(weight * values[name] for name, weight in weights.items())
    return [_rule(lab, text, None if cut is None else float(np.quantile(scores, cut))) for cut in CUTS]


def _flips(lab: Lab, units: Mapping[str, float], values: Columns) -> Iterator[Rule]:
    for other, lever, sign, threshold in product(values, units, (1, -1), (None, 1.0)):
        cut = np.quantile(values[other], 0.5, method="lower")
        below = "<=" if cut < values[other].max() else "<"
        side = f"({sign} if {quote(frozen(other))} {below} {float(cut)!r} else {-sign})"
        yield _rule(
            lab, f"{side}*{units[lever]:.6g}*({quote(lever)} - {values[lever].mean():.6g})", threshold
        )


def _rule(lab: Lab, text: str, threshold: float | None) -> Rule:
    features = lab.instance.features
    score = parse(text, Scope({name: symbol(name) for name in (*features, *map(frozen, features))}))
    reward = as_node(lab.instance.reward)
    if threshold is None:
        return Rule("witness", score, None, reward, text)
    return Rule("witness", score, as_node(float(f"{threshold:.6g}")), reward, f"{text} >= {threshold:.6g}")
