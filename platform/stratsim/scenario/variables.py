"""[variables]: the causal model."""

from collections.abc import Mapping

from stratsim.causal.model import Model, Variable
from stratsim.engine.nodes import Node, symbol
from stratsim.engine.parser import Scope
from stratsim.errors import InputError, located
from stratsim.scenario.fields import Section
from stratsim.simulation.files import Files

MAX_VARIABLES = 10_000


def read_model(top: Section, parameters: Mapping[str, Node], files: Files, notes: list[str]) -> Model:
    """What the user should know about the model is added to `notes`."""
    section = top.section("variables", limit=MAX_VARIABLES)
    if "data" in top:
        from stratsim.scenario.data import read_table_model

        fitted = read_table_model(top, section, parameters, files)
        notes += fitted.notes
        return fitted.model
    if not section.values:
        raise InputError('[variables] is missing or empty; add equations such as X = "normal(0, 1)"')
    for name in section:
        if isinstance(section.get(name), Mapping):
            raise InputError(f'{section.key(name)} describes a column; add [data] with path = "table.csv"')
    known = scope_names(parameters, list(section))
    variables = [Variable(name, section.expression(name, Scope(known, variable=name))) for name in section]
    with located("variables"):
        return Model(variables)


def scope_names(parameters: Mapping[str, Node], variables: list[str]) -> dict[str, Node]:
    for name in parameters.keys() & set(variables):
        raise InputError(f"{name} is both a parameter and a variable; rename one")
    return {**parameters, **{name: symbol(name) for name in variables}}
