"""GoodIncentives (Definition 4.1): a rule with I(f) > 0, or Fail."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

from stratsim.engine.algebra import substitute
from stratsim.engine.nodes import ONE, amount
from stratsim.incentives.indicator import costs_alone, free_actions
from stratsim.incentives.lab import Finding, Instance, Lab, Settings, open_lab
from stratsim.incentives.score_search import find_score
from stratsim.incentives.target_search import find_target
from stratsim.incentives.world import World

SMALLEST_AMOUNT = 1e-9


class Oracle(Protocol):
    """Solves an instance by experiment. It must keep to the ids, the budget and the alpha of `settings`."""

    def __call__(self, world: World, instance: Instance, settings: Settings, /) -> Finding: ...


def solve(world: World, instance: Instance, settings: Settings) -> Finding:
    """Search indicator rules for each feature that is free to move, then scores for those with a price."""
    free = {name: a for name, a in free_actions(instance.behaviour).items() if name in instance.features}
    searches: list[Callable[[Lab], Finding]] = [
        partial(_target, name, action.name) for name, action in free.items()
    ]
    if levers := [name for name in _affordable(instance) if name not in free]:
        searches.append(partial(find_score, levers=levers))
    finding = Finding(reason="no action that is worth the reward reaches a feature that a rule may read")
    for index, search in enumerate(searches):
        latest = search(open_lab(world, instance, settings.share(index, len(searches))))
        if finding := replace(latest, agents=finding.agents + latest.agents):
            break
    return finding


def _target(variable: str, action: str, lab: Lab) -> Finding:
    return find_target(lab, variable, action)[0]


def _affordable(instance: Instance) -> list[str]:
    """The features that can be changed for less than the reward."""
    reached: set[str] = set()
    for action in instance.behaviour.actions:
        least = substitute(
            costs_alone(instance.behaviour)[action.name], {amount(action.name): SMALLEST_AMOUNT}
        )
        if (least >= instance.reward) is not ONE:
            reached.update(action.moves, action.reports)
    return [name for name in instance.features if name in reached]
