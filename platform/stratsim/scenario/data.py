"""[data], and the entries of [variables] that are columns of its table."""

import math
from collections.abc import Collection, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from stratsim.causal.graphs.read import read_parents
from stratsim.causal.mechanisms.fit import Recipe, TableModel
from stratsim.causal.mechanisms.forms import KINDS
from stratsim.causal.model import Variable
from stratsim.causal.tables.dataset import Dataset, load_dataset
from stratsim.causal.tables.read import Cell, Request
from stratsim.causal.tables.sources import Layout
from stratsim.engine.nodes import Node
from stratsim.engine.parser import Scope
from stratsim.errors import InputError, located
from stratsim.scenario.fields import Section
from stratsim.scenario.variables import scope_names
from stratsim.simulation.files import Files

DATA_KEYS = (
    *("path", "table", "graph", "missing", "incomplete", "flexible"),
    *("separator", "decimal", "thousands", "encoding", "sheet", "header", "columns"),
)
COLUMN_KEYS = (
    *("column", "missing", "valid", "order", "positive", "category"),
    *("parents", "fit", "flexible", "effects"),
)


def read_table_model(
    top: Section, listed: Section, parameters: Mapping[str, Node], files: Files
) -> TableModel:
    given = top.get("data")
    data = Section(given if isinstance(given, Mapping) else {"path": given}, "data", DATA_KEYS)
    graph = _graph(data, listed, files)
    listed = Section({**listed.values, **{name: {} for name in graph if name not in listed}}, listed.path)
    columns = {
        name: listed.section(name, COLUMN_KEYS) for name in listed if isinstance(listed.get(name), Mapping)
    }
    if not columns:
        raise InputError("no variable is a column of the table; list some in [variables], as in age = {}")
    requests = {name: _request(name, each, data, name == top.get("label")) for name, each in columns.items()}
    dataset = _dataset(data, requests, files)
    known = scope_names(parameters, list(listed))
    categories = {name: column.categories for name, column in dataset.columns.items()}

    def declared(name: str) -> Recipe | Variable:
        if name in columns:
            return _recipe(columns[name], data, graph.get(name, []), list(listed), Scope(known))
        return Variable(name, listed.expression(name, Scope(known, variable=name, categories=categories)))

    variables = {name: declared(name) for name in listed}
    with located("variables"):
        return TableModel(dataset, variables)


def _graph(data: Section, listed: Section, files: Files) -> dict[str, list[str]]:
    """Each variable's parents. A node is a variable, or else a column, which a variable may have renamed."""
    if "graph" not in data:
        return {}
    source = data.get("graph")
    with data.at("graph"):
        if isinstance(source, str | Path):
            parents = files.once(("graph", str(source)), lambda: read_parents(files.path(str(source))))
        else:
            parents = read_parents(source)
    renamed = {
        each["column"]: name
        for name, each in listed.values.items()
        if isinstance(each, Mapping) and isinstance(each.get("column"), str) and each["column"] not in listed
    }
    return {renamed.get(node, node): [renamed.get(p, p) for p in causes] for node, causes in parents.items()}


def _dataset(data: Section, requests: Mapping[str, Request], files: Files) -> Dataset:
    if ("path" in data) == ("table" in data):
        raise InputError(
            'data: name the table, as in path = "applicants.csv" (in Python, table = a DataFrame)'
        )
    source, layout = data.get("path", data.get("table")), _layout(data)
    name = str(source) if isinstance(source, str | Path) else None
    keep = data.choice("incomplete", ("drop", "impute"), "drop") == "impute"
    with located(f"data.path: {name}" if name else "data.table"):
        key = "table", name, frozenset(requests.items()), layout, keep
        return files.once(
            key, lambda: load_dataset(files.path(name) if name else source, requests, layout, keep)
        )


def _layout(data: Section) -> Layout:
    layout = Layout(
        _typed(data, "separator", str),
        data.choice("decimal", (".", ",")),
        data.choice("thousands", (",", ".", " ", "'")),
        data.choice("encoding", ("utf-8", "utf-16", "latin-1"), "utf-8"),
        _typed(data, "sheet", str),
        _typed(data, "header", bool, True),
        tuple(map(str, _cells(data, "columns"))),
    )
    if layout.thousands and layout.thousands == layout.decimal:
        raise InputError("data: decimal and thousands cannot be the same mark")
    return layout


def _request(name: str, section: Section, data: Section, label: bool) -> Request:
    order = _cells(section, "order")
    if len(set(order)) < len(order):
        raise InputError(f"{section.key('order')} lists a category twice")
    return Request(
        _typed(section, "column", str | int, name),
        (*_cells(data, "missing"), *_cells(section, "missing")),
        _valid(section),
        order,
        _cells(section, "positive"),
        _typed(section, "category", bool, section.get("fit") == "categorical"),
        label,
    )


def _valid(section: Section) -> tuple[float, float] | None:
    match _cells(section, "valid"):
        case ():
            return None
        case (float() as low, float() as high) if low <= high:
            return low, high
    raise InputError(f"{section.key('valid')} must be [lowest, highest], as in [0, 120] or [0, inf]")


def _recipe(
    section: Section, data: Section, in_graph: list[str], variables: list[str], scope: Scope
) -> Recipe:
    kind = section.choice("fit", (*KINDS, "flexible"))
    stated = section.section("effects", variables)
    effects = tuple((parent, stated.number(parent, scope)) for parent in stated)
    if not all(math.isfinite(size) for _, size in effects):
        raise InputError(f"{stated.path} must be finite")
    return Recipe(
        _parents(section, variables) if "parents" in section else tuple(in_graph),
        None if kind == "flexible" else kind,
        kind == "flexible" or _typed(section, "flexible", bool, _typed(data, "flexible", bool, False)),
        effects,
    )


def _parents(section: Section, variables: list[str]) -> tuple[str, ...]:
    try:
        return section.names("parents", variables)
    except InputError as error:
        raise InputError(f"{error} (a column must be listed in [variables] too, as NAME = {{}})") from None


def _typed(section: Section, key: str, kind: Any, default: Any = None) -> Any:
    value = section.get(key, default)
    if key in section and not isinstance(value, kind):
        raise InputError(
            f"{section.key(key)} must be {'true or false' if kind is bool else 'text in quotes'}"
        )
    return value


def _cells(section: Section, key: str) -> tuple[Cell, ...]:
    """A list of texts and numbers; a single one needs no brackets."""
    value = section.get(key, ())
    cells = list(value) if isinstance(value, Collection) and not isinstance(value, str | Mapping) else [value]
    if not all(isinstance(cell, str | Real) for cell in cells):
        raise InputError(f'{section.key(key)} must list texts or numbers, as in ["?", 99]')
    return tuple(cell if isinstance(cell, str) else float(cell) for cell in cells)
