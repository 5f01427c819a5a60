"""A scenario: a population, what its agents can do, and the rules to compare."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stratsim.causal.model import Model
from stratsim.engine.nodes import Node, as_node, symbol
from stratsim.engine.parser import Scope
from stratsim.errors import InputError, located, unknown
from stratsim.simulation.files import Files
from stratsim.simulation.outcome import Label
from stratsim.simulation.prepare import Preparer
from stratsim.strategy.respond import Behaviour
from stratsim.strategy.rules import Draft, Rule

if TYPE_CHECKING:
    from stratsim.simulation.agent import StrategicAgent
    from stratsim.simulation.plan import Plan

AnyRule = str | Draft | Rule


@dataclass(frozen=True, eq=False, repr=False)
class Scenario:
    """Made by `stratsim.load` or `stratsim.build`, and never changed.

    `spec` is the dictionary that it was built from, and `path` the file, if any. `checks` are the values
    that must be valid for every agent, by their key in the file. A variant's rules are prepared in the
    scenario that it is `trained_on`.
    """

    name: str
    model: Model
    behaviour: Behaviour
    rules: Mapping[str, Draft]
    label: Label | None
    agents: int = 100_000
    seed: int = 0
    material: float = 0.0
    hidden: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    payoff: Node | None = None
    parameters: Mapping[str, float] = field(default_factory=dict)
    checks: Mapping[str, Node] = field(default_factory=dict)
    agent_class: "type[StrategicAgent] | None" = None
    notes: tuple[str, ...] = ()
    spec: Mapping[str, Any] = field(default_factory=dict)
    path: Path | None = None
    files: Files = field(default_factory=Files)
    trained_on: "Scenario | None" = None

    def __repr__(self) -> str:
        sizes = f"{len(self.model.variables)} variables, {len(self.behaviour.actions)} actions"
        return f"<Scenario {self.name}: {sizes}, rules {', '.join(self.rules)}>"

    def __getstate__(self) -> dict[str, Any]:
        """Without caches, and without a table given as an object: `files` holds its columns."""
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        data = self.spec.get("data", {})
        keys = dict(data) if isinstance(data, Mapping) else {"table": data}
        if all(isinstance(keys.get(key, ""), str | Path) for key in ("table", "path")):
            return state
        keys.pop("path", None)
        return state | {"spec": {**self.spec, "data": keys | {"table": ...}}}

    @property
    def source(self) -> str:
        """What error messages call the scenario."""
        return str(self.path or self.name)

    @property
    def target(self) -> Label:
        """The label, for whatever cannot do without one."""
        if self.label is None:
            raise InputError(
                'label is missing: name the variable that should improve, as in label = "repaid"'
            )
        return self.label

    @property
    def scope(self) -> Scope:
        """What a further expression about the scenario may read."""
        variables = self.model.variables
        names = {name: as_node(value) for name, value in self.parameters.items()}
        categories = {name: variable.categories for name, variable in variables.items()}
        return Scope(names | {name: symbol(name) for name in variables}, categories=categories)

    def prepared(self, rule: AnyRule) -> Rule:
        """The rule as it is published, with `fit` and `accept` settled for this scenario's seed."""
        if isinstance(rule, str) and rule not in self.rules:
            raise unknown("rule", rule, self.rules)
        draft = self.rules[rule] if isinstance(rule, str) else rule
        if isinstance(draft, Rule):
            return draft
        preparer = self.preparer
        with located(f"rules.{draft.name}"):
            return preparer.rule(draft)

    @cached_property
    def preparer(self) -> Preparer:
        return self.trained_on.preparer if self.trained_on else Preparer(self.model, self.target, self.seed)

    @cached_property
    def plan(self) -> Callable[[tuple[Rule, ...]], "Plan"]:
        """The compiled plan for some rules, kept so that every shard can use it."""
        from stratsim.simulation.plan import Plan

        return lru_cache(maxsize=32)(lambda rules: Plan(self, rules))
