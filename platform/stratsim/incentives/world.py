"""All that an oracle can do: look at agents, and publish a rule to them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from stratsim.causal.model import Model, Variable
from stratsim.engine.nodes import ZERO, lookup, symbol, where
from stratsim.engine.noise import Noise
from stratsim.engine.program import Floats
from stratsim.errors import InputError
from stratsim.incentives.census import compile_given
from stratsim.incentives.targets import Columns
from stratsim.strategy.actions import moves
from stratsim.strategy.respond import Behaviour, respond
from stratsim.strategy.rules import Rule

FROZEN = " `before`"
"""No expression can read a name with a backtick in it, so no variable is mistaken for a copy."""


def frozen(name: str) -> str:
    """The name of a copy of a variable that is taken before the response and does not follow it."""
    return name + FROZEN


def with_copies(variables: Iterable[Variable]) -> Model:
    """The variables, and a frozen copy of each. A copy has no parents, so no counterfactual changes it."""
    originals = list(variables)
    return Model([*originals, *(Variable(frozen(v.name), ZERO, symbol(v.name)) for v in originals)])


@dataclass(frozen=True)
class Policy:
    """A published rule, with the actions and the cost that agents face, and the variable to be watched."""

    label: str
    rule: Rule
    behaviour: Behaviour

    def changes(self, before: Columns, agents: range) -> dict[str, Floats]:
        """What best-responding agents add to each variable, for a world that plays out the rest itself.

        `before` has every variable that the rule, the actions or the cost involve.
        """
        someone = Noise("`row`", 0).node * len(agents)  # solvers learn the variables' scales from a sample
        model = with_copies(Variable(name, ZERO, lookup(column, someone)) for name, column in before.items())
        response = respond(model, self.behaviour, self.rule)
        made = moves(self.behaviour.actions, response.amounts, response.taken)
        sizes = {
            name: where(response.candidates, m.size, 0) for name, m in made.items() if m.size is not ZERO
        }
        inputs = {symbol(name): column for name, column in before.items()}
        program = compile_given(model, 0, list(sizes.values()), list(before))
        return dict(zip(sizes, program.run(len(agents), agents.start, inputs).columns, strict=True))


class Report(NamedTuple):
    """What followed a policy: the label of each agent (if paired, its change), and the values asked for."""

    label: Floats
    before: Columns


class World(Protocol):
    """A population that can be watched and experimented on. An agent's id always means the same person."""

    @property
    def variables(self) -> Sequence[str]:
        """The names, in an order that says nothing about the graph."""

    def sample(self, names: Sequence[str], agents: range) -> Mapping[str, Floats]:
        """These variables for agents who have met no rule."""

    def publish(self, policy: Policy, agents: range, *, paired: bool, show: Sequence[str] = ()) -> Report:
        """Let the agents respond. `paired` asks for each label with the rule minus the same label without it.

        `show` names variables, never the label, to report as they were before the response.
        """


def look(world: World, wanted: Sequence[str], agents: range) -> dict[str, Floats]:
    """A sample of just the wanted variables, checked to hold a finite number for each agent."""
    shown = world.sample(wanted, agents)
    values = {name: np.asarray(shown.get(name, ()), dtype=float) for name in wanted}
    for name, column in values.items():
        if column.shape != (len(agents),):
            raise InputError(f"the world's sample must give {name} for each of the {len(agents):,} agents")
        if not np.isfinite(column).all():
            raise InputError(f"variables.{name} is not always finite; look for a log, root or division")
    return values
