"""The course of one process: the rule of every round, and whether it settles.

It is worked out on the agents that the decision-maker learns from. The rest of the population cannot change
it, so their shards then go through the rounds independently of each other.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from stratsim.engine.nodes import symbol
from stratsim.engine.program import Column, Floats
from stratsim.simulation.rounds import Changes
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.summary import Row
from stratsim.strategy.levels import index, level, threshold_at
from stratsim.strategy.rules import Rule
from stratsim.study.describe import plain
from stratsim.study.rounds.retraining import Experience, RetrainingModel
from stratsim.study.rounds.stability import Stability, stability

_REFERENCE_AGENTS = 1000
_BRANCHES = 4
_NOISE_MULTIPLE = 3
_Past = tuple[int, Changes, Experience]


@dataclass(frozen=True)
class Course:
    """`rows` has the `rounds` table's columns, for each of the `rules`."""

    rules: list[Rule]
    rows: list[Row]
    stability: Stability
    notes: list[str]


def follow_course(scenario: Scenario, rule: str, control: str) -> Course:
    model = RetrainingModel(scenario, rule, control)
    dynamics, gauge = model.dynamics, _Gauge(scenario)
    rules, rows, states, pasts = [], [], [], deque[_Past](maxlen=2)
    for _ in range(dynamics.rounds):
        pasts.append((model.round, model.changes, model.experience))
        model.step()
        rules.append(model.rule)
        states.append(gauge.state(model))
        change = float(np.linalg.norm(states[-1] - states[-2])) if len(states) > 1 else None
        rows.append(_describe(model, pasts[-1][2].labelled) | {"change": change})
    verdict = stability(np.array(states), dynamics.tolerance)
    if verdict.state != "settled" and (dynamics.turnover.fresh or 0 < dynamics.turnover.persist < 1):
        endings = [gauge.state(_branch(model, pasts[0], history + 1)) for history in range(_BRANCHES)]
        noise = float(np.sqrt(2 * np.var([*endings, states[-1]], axis=0, ddof=1).sum()))
        verdict = stability(np.array(states), max(dynamics.tolerance, _NOISE_MULTIPLE * noise))
    return Course(rules, rows, verdict, list(model.notes.values()))


def _branch(model: RetrainingModel, past: _Past, history: int) -> RetrainingModel:
    """The model as it would be, had other people applied since then. Branches differ by sampling noise."""
    branch = RetrainingModel(model.origin, model.experience.draft.name, model.control)
    branch.round, branch.changes, branch.experience = past
    branch.history, branch.cutoff = history, model.cutoff
    while branch.round < model.round:
        branch.step()
    return branch


def _describe(model: RetrainingModel, labelled: int) -> Row:
    rule, label = model.rule, model.setting.target
    threshold = rule.threshold.value if rule.threshold is not None and rule.threshold.is_constant else None
    return {
        "score": rule.text or plain(rule.score),
        "threshold": threshold if model.cutoff is None else threshold_at(rule, model.cutoff.level),
        **({} if model.cutoff is None else {"lottery": model.cutoff.lottery}),
        "label_mean": float(_means(model, [label.name])[0]),
        "labelled": labelled,
        **{key: rule.training.get(key) for key in ("loss", "accuracy")},
        **{f"weight_{term}": weight for term, weight in rule.weights.items()},
    }


def _means(model: RetrainingModel, variables: list[str]) -> Floats:
    """Each variable's mean after the response."""
    outcome = model.outcomes[0]
    nodes = [symbol(name) for name in variables]
    columns = [Column(outcome.later(node), outcome.response.candidates, node) for node in nodes]
    return np.asarray(model.compute(columns).mean(axis=1))


class _Gauge:
    """A round's state as a point, so that distances are in standard deviations.

    Its coordinates are how the rule treats a fixed set of people, whose distance is the root mean square
    change in score less threshold, and the mean of each variable that the actions can change.
    """

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._changing = scenario.model.descendants(n for a in scenario.behaviour.actions for n in a.moves)
        self._units = np.array([scenario.model.spreads[name] or 1 for name in self._changing])
        self._first_spread = 0.0

    def state(self, model: RetrainingModel) -> Floats:
        rule, scenario = model.rule, self._scenario
        scores, levels = scenario.model.sample([index(rule), level(rule)], _REFERENCE_AGENTS, scenario.seed)
        self._first_spread = self._first_spread or float(scores.std())
        spread = self._first_spread if rule.threshold is None else scores.std()  # a threshold has no scale
        margins = np.nan_to_num((scores - levels) / (spread or 1), posinf=0, neginf=0)
        return np.append(margins / np.sqrt(_REFERENCE_AGENTS), _means(model, self._changing) / self._units)
