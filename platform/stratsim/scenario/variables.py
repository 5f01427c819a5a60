"""[variables]: the causal model."""

from collections.abc import Mapping
from pathlib import Path

from stratsim.causal.model import Model, Variable
from stratsim.engine.nodes import Node, symbol
from stratsim.engine.parser import Scope
from stratsim.errors import InputError, located
from stratsim.scenario.fields import Section

MAX_VARIABLES = 10_000


def read_model(top: Section, parameters: Mapping[str, Node], folder: Path, notes: list[str]) -> Model:
    """Paths are relative to `folder`. What the user should know about the model is added to `notes`."""
    section = top.section("variables", limit=MAX_VARIABLES)
    if not section.values:
        raise InputError('[variables] is missing or empty; add equations such as X = "normal(0, 1)"')
    for name in parameters.keys() & section.values.keys():
        raise InputError(f"{name} is both a parameter and a variable; rename one")
    known = {**parameters, **{name: symbol(name) for name in section}}
    variables = [Variable(name, section.expression(name, Scope(known, variable=name))) for name in section]
    with located("variables"):
        return Model(variables)
