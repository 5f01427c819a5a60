"""The search among scores and thresholds, where agents must pay to move."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, product

import numpy as np

from stratsim.engine.nodes import as_node, symbol
from stratsim.engine.parser import Scope, parse, quote
from stratsim.errors import InputError
from stratsim.incentives.confirm import strength
from stratsim.incentives.lab import Finding, Lab
from stratsim.incentives.targets import Columns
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
    singles = {(n, sign): _rules(lab, {n: sign * units[n]}, values) for n in units for sign in (1, -1)}
    fixed = [*chain(*singles.values()), *islice(_flips(lab, units, values), MOST_FLIPS)]
    rules, failure = fixed, f"the budget is too small to try {len(fixed)} rules"
    for size in lab.settings.stages:
        if not fixed or size < 2 * len(rules) * FEWEST_EACH:
            continue
        merits = _merits(lab, rules, size // (2 * len(rules)))
        best = max(merits, key=merits.__getitem__)
        if merits[best] > 0 and (finding := lab.confirm(best, size)):
            return finding
        failure = f"none of the {len(merits)} rules that were tried was shown to improve {lab.instance.label}"
        pull = {key: max(0, *(merits.get(rule, 0) for rule in tried)) for key, tried in singles.items()}
        rules = fixed + _rules(
            lab, {n: (pull[n, 1] - pull[n, -1]) * unit for n, unit in units.items()}, values
        )
    return lab.fail(failure if fixed else "the features that actions reach never vary")


def _merits(lab: Lab, rules: Sequence[Rule], count: int) -> dict[Rule, float]:
    """For the rules that agents have a best response to, which is not so if a score outpays a linear cost."""
    merits, refusals = {}, []
    for rule in rules:
        try:
            merits[rule] = strength(lab.gains(rule, count))
        except InputError as refusal:
            refusals.append(refusal)
    if not merits:
        raise refusals[0]
    return merits


def _rules(lab: Lab, weights: Mapping[str, float], values: Columns) -> list[Rule]:
    if not any(weights.values()):
        return []
    text = " + ".join(f"{weight:.6g}*{quote(name)}" for name, weight in weights.items() if weight)
    scores = sum(weight * values[name] for name, weight in weights.items())
    return [_rule(lab, text, None if cut is None else float(np.quantile(scores, cut))) for cut in CUTS]


def _flips(lab: Lab, units: Mapping[str, float], values: Columns) -> Iterator[Rule]:
    for other, lever, sign, threshold in product(values, units, (1, -1), (None, 1.0)):
        if other == lever:
            continue
        cut = np.quantile(values[other], 0.5, method="lower")
        below = "<=" if cut < values[other].max() else "<"
        side = f"({sign} if {quote(other)} {below} {float(cut)!r} else {-sign})"
        yield _rule(
            lab, f"{side}*{units[lever]:.6g}*({quote(lever)} - {values[lever].mean():.6g})", threshold
        )


def _rule(lab: Lab, text: str, threshold: float | None) -> Rule:
    score = parse(text, Scope({name: symbol(name) for name in lab.instance.features}))
    reward = as_node(lab.instance.reward)
    if threshold is None:
        return Rule("witness", score, None, reward, text)
    return Rule("witness", score, as_node(float(f"{threshold:.6g}")), reward, f"{text} >= {threshold:.6g}")
