"""One oracle call's dealings with a world: fresh agents for every experiment, within a budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from stratsim.engine.program import Floats
from stratsim.errors import InputError, unknown
from stratsim.incentives.confirm import ALPHA, Estimate, confirmed
from stratsim.incentives.targets import Columns
from stratsim.incentives.world import Policy, Report, World, look
from stratsim.strategy.respond import Behaviour
from stratsim.strategy.rules import Rule

Evidence = Literal["paired", "trial"]
Movers = Callable[[Columns], Floats]
"""From agents' features before the response, 1 for those whom a rule can move and 0 for the rest."""
FEWEST_AGENTS = 100
GROWTH = 4
COHORTS = 4
"""The most cohorts of its size that a stage meets: a survey, a search, and a confirmation's two groups."""


@dataclass(frozen=True)
class Settings:
    """How an oracle call experiments.

    Its first experiment has `agents` agents and later ones more, up to `budget` in all, with ids from `first`
    on. `alpha` bounds the chance that it returns a rule that does not improve the label.
    """

    evidence: Evidence = "paired"
    agents: int = 2048
    budget: int = 4_000_000
    alpha: float = ALPHA
    first: int = 0

    def __post_init__(self) -> None:
        if self.evidence not in ("paired", "trial"):
            raise unknown("evidence", self.evidence, ("paired", "trial"))
        if not 0 < self.alpha < 0.5:
            raise InputError(
                f"alpha is the chance of a false finding, above 0 and below 0.5, not {self.alpha}"
            )
        if self.agents < FEWEST_AGENTS:
            raise InputError(
                f"agents must be at least {FEWEST_AGENTS}: a smaller experiment confirms nothing"
            )
        if self.budget < COHORTS * self.agents:
            raise InputError(f"budget must be at least {COHORTS} times agents, so {COHORTS * self.agents:,}")

    @property
    def stages(self) -> list[int]:
        """The size of each stage's experiments; the last takes up what is left of the budget."""
        sizes, size, left = [], self.agents, self.budget // COHORTS
        while left >= 3 * size:
            sizes.append(size)
            size, left = size * GROWTH, left - size
        return [*sizes, left]

    def share(self, index: int, count: int) -> "Settings":
        """For one of `count` searches that must keep these settings' promises together."""
        budget = self.budget // count
        agents = max(min(self.agents, budget // COHORTS), FEWEST_AGENTS)
        return replace(
            self, agents=agents, budget=budget, alpha=self.alpha / count, first=self.first + index * budget
        )


@dataclass(frozen=True)
class Instance:
    """A Good Incentives problem (Definition 4.1). Rules read `features`; `sign` is -1 if lower is better."""

    label: str
    features: tuple[str, ...]
    behaviour: Behaviour
    sign: int = 1
    reward: float = 1.0


@dataclass(frozen=True)
class Finding:
    """A rule and its I(f) on fresh agents; or Fail, which is false, has no rule and says why."""

    rule: Rule | None = None
    estimate: Estimate | None = None
    agents: int = 0
    reason: str = ""

    def __bool__(self) -> bool:
        return self.rule is not None

    def __repr__(self) -> str:
        if self.rule is None or self.estimate is None:
            return f"<{self.rule.text if self.rule else 'Fail: ' + self.reason}>"
        interval = f"[{self.estimate.low:.4g}, {self.estimate.high:.4g}]"
        return (
            f"<{self.rule.text}: I(f) = {self.estimate.improvement:.4g} {interval}, {self.agents:,} agents>"
        )


class Lab:
    """Experiments with paired evidence, in which an agent's response is its own improvement."""

    def __init__(self, world: World, instance: Instance, settings: Settings) -> None:
        self.world, self.instance, self.settings = world, instance, settings
        self.used = 0

    def fresh(self, count: int) -> range:
        self.used += count
        return range(self.settings.first + self.used - count, self.settings.first + self.used)

    def survey(self, names: Sequence[str], count: int) -> Columns:
        return look(self.world, names, self.fresh(count))

    def expose(self, rule: Rule, agents: range) -> tuple[Floats, Callable[[], Columns]]:
        """Each agent's response to the rule, and a way to get the features that it had before."""
        change = self._publish(rule, agents, paired=True).label
        if not np.isfinite(change).all():  # the rule's doing, unless the label has no value without it either
            look(self.world, [self.instance.label], agents)
        return self.instance.sign * change, lambda: look(self.world, self.instance.features, agents)

    def gains(self, rule: Rule, count: int, movers: Movers | None = None) -> Floats:
        """Independent terms whose mean is I(f)."""
        return self.expose(rule, self.fresh(count))[0]

    def confirm(self, rule: Rule, count: int, movers: Movers | None = None) -> Finding:
        """Try the rule on fresh agents. Each stage may do this once, at its share of alpha."""
        gains = self.gains(rule, count, movers)
        if confirmed(gains, self.settings.alpha / len(self.settings.stages)):
            return Finding(rule, Estimate.of(gains), self.used)
        return self.fail("the rule was not confirmed")

    def fail(self, reason: str) -> Finding:
        return Finding(agents=self.used, reason=reason)

    def _publish(self, rule: Rule, agents: range, *, paired: bool, show: Sequence[str] = ()) -> Report:
        policy = Policy(self.instance.label, rule, self.instance.behaviour)
        report = self.world.publish(policy, agents, paired=paired, show=show)
        if np.shape(report.label) != (len(agents),):
            raise InputError(f"the world's publish must report one label for each of {len(agents):,} agents")
        return Report(np.asarray(report.label, dtype=float), report.before)


class TrialLab(Lab):
    """Experiments in which each agent is seen once, beside a control group that meets no rule.

    A response is the label less its linear prediction from the features before the response. The prediction
    is fitted on separate agents and applied to both groups alike, so it removes noise and adds no bias.
    """

    def expose(self, rule: Rule, agents: range) -> tuple[Floats, Callable[[], Columns]]:
        report = self._publish(rule, agents, paired=False, show=self.instance.features)
        return self._surprise(report.label, report.before), lambda: report.before

    def gains(self, rule: Rule, count: int, movers: Movers | None = None) -> Floats:
        """Those who cannot move gain exactly 0, so their labels, which are only noise, are left out."""
        control = self.survey([self.instance.label, *self.instance.features], count)
        untreated = self._surprise(control[self.instance.label], control)
        treated, features = self.expose(rule, self.fresh(count))
        return treated * movers(features()) - untreated * movers(control) if movers else treated - untreated

    def _surprise(self, label: Floats, before: Columns) -> Floats:
        intercept, weights = self._prediction
        return self.instance.sign * (
            label - sum((w * before[name] for name, w in weights.items()), intercept)
        )

    @cached_property
    def _prediction(self) -> tuple[float, dict[str, float]]:
        names = [self.instance.label, *self.instance.features]
        values = self.survey(names, self.settings.agents // 2)
        table = np.column_stack([values[name] for name in names])
        centre, spread = table.mean(axis=0), np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1)
        unit = (table - centre) / spread
        ridge = unit[:, 1:].T @ unit[:, 1:] + len(names) * np.eye(len(names) - 1)
        weights = np.linalg.solve(ridge, unit[:, 1:].T @ unit[:, 0]) * spread[0] / spread[1:]
        return float(centre[0] - weights @ centre[1:]), dict(zip(names[1:], weights.tolist(), strict=True))


def open_lab(world: World, instance: Instance, settings: Settings) -> Lab:
    return (Lab if settings.evidence == "paired" else TrialLab)(world, instance, settings)
