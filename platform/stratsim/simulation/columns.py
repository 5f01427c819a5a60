"""The columns that are stored for each agent, and their names."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from stratsim.engine.algebra import names
from stratsim.engine.nodes import NAN, ZERO, Node, symbol, where
from stratsim.engine.program import Column, Floats
from stratsim.simulation.outcome import Outcome

if TYPE_CHECKING:
    from stratsim.simulation.scenario import Scenario

EFFECTS = ("stayed", "improved", "gamed", "harmed")
_RESERVED = (
    *("agent", "moved", "cost", "improvement", "effect", "accepted_before", "accepted_after"),
    *("score_before", "score_after", "scenario", "point", "variant", "replicate", "round", "control", "rule"),
)


class Field(NamedTuple):
    """A stored column: numbers, truth values (null where NaN), or codes of `categories`."""

    column: Column
    truth: bool = False
    categories: tuple[str, ...] = ()

    def array(self, values: Floats) -> pa.Array:
        if self.categories:
            codes = values.astype(np.int8 if len(self.categories) < 128 else np.int32)
            return pa.DictionaryArray.from_arrays(codes, pa.array(self.categories))
        if self.truth:
            return (
                pa.nulls(len(values), pa.bool_()) if self.column.otherwise is NAN else pa.array(values != 0)
            )
        return pa.array(values)


class Layout:
    """Column names by role and then by variable or action. A name that is taken gets an underscore."""

    def __init__(self, scenario: "Scenario") -> None:
        self._model, self._taken = scenario.model, set(_RESERVED)
        variables = self._model.variables
        self._taken |= {f"{name}_" for name in _RESERVED} & set(variables)
        self.names = {"before": {name: self._claim(name, name in _RESERVED) for name in variables}}
        for role, owners in [
            ("after", variables),
            ("seen", variables),
            ("amount", [action.name for action in scenario.behaviour.actions]),
        ]:
            self.names[role] = {name: self._claim(f"{name}_{role}") for name in owners}
        self.noise = {term: self._claim(term.value.name) for term in self._model.noise}

    def _claim(self, name: str, yields: bool = True) -> str:
        while yields and name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def population(self) -> dict[str, Field]:
        fields = {
            column: Field(Column(symbol(name)), categories=self._model.variables[name].categories)
            for name, column in self.names["before"].items()
        }
        return fields | {column: Field(Column(term)) for term, column in self.noise.items()}

    def outcomes(self, outcome: Outcome) -> dict[str, Field]:
        response, score = outcome.response, outcome.rule.score

        def changed(value: Node, otherwise: Node = ZERO) -> Column:
            return Column(value) if value is otherwise else Column(value, response.candidates, otherwise)

        def variables(role: str, values: Mapping[Node, Node], wanted: Iterable[str]) -> dict[str, Field]:
            return {
                self.names[role][name]: Field(
                    changed(values.get(symbol(name), symbol(name)), symbol(name)),
                    categories=self._model.variables[name].categories,
                )
                for name in wanted
            }

        judged = outcome.rule.threshold is not None
        before, after = (outcome.accepts(each) if judged else NAN for each in (score, outcome.score))
        effect = where(outcome.lift > 0, 1, where(outcome.lift < 0, 3, 2 * response.moved))
        return {
            "moved": Field(changed(response.moved), truth=True),
            "cost": Field(changed(response.cost)),
            "improvement": Field(changed(outcome.improvement)),
            "effect": Field(changed(effect), categories=EFFECTS),
            "accepted_before": Field(Column(before, otherwise=ZERO if judged else NAN), truth=True),
            "accepted_after": Field(Column(after, response.candidates, before), truth=True),
            "score_before": Field(Column(score)),
            "score_after": Field(changed(outcome.score, score)),
            **{self.names["amount"][name]: Field(changed(value)) for name, value in response.amounts.items()},
            **variables(
                "after", {symbol(name): value for name, value in outcome.after.items()}, self.names["after"]
            ),
            **variables("seen", outcome.seen, names(score)),
        }
