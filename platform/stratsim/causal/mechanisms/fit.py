"""A structural causal model from a table, a graph over its columns, and any plain equations beside them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stratsim.causal.mechanisms.bootstrap import DRAW
from stratsim.causal.mechanisms.choice import choose_kind, natural_range, require_suitable
from stratsim.causal.mechanisms.forms import KINDS, Equation, Linear, Mechanism
from stratsim.causal.mechanisms.regression import Sample
from stratsim.causal.mechanisms.terms import design
from stratsim.causal.model import Model, Table, Variable
from stratsim.causal.tables.column import Column, Rows
from stratsim.causal.tables.dataset import Dataset
from stratsim.engine.algebra import Rewriter, leaves, names
from stratsim.engine.nodes import AGENT, Node, apply, clip, lookup, symbol, total, where
from stratsim.engine.noise import Noise
from stratsim.errors import InputError, located

REMEMBERED_FITS = 2000


@dataclass(frozen=True)
class Recipe:
    """How a column follows from its parents. With no `kind`, the column's type decides.

    `effects` states coefficients instead of fitting them, per unit of the parent and on the scale of the
    mechanism's linear predictor.
    """

    parents: tuple[str, ...] = ()
    kind: str | None = None
    flexible: bool = False
    effects: tuple[tuple[str, float], ...] = ()

    @property
    def causes(self) -> list[str]:
        return list(dict.fromkeys([*self.parents, *dict(self.effects)]))

    @property
    def fitted(self) -> list[str]:
        return [name for name in self.parents if name not in dict(self.effects)]


class TableModel:
    """Fits each recipe to the dataset. `variables` has recipes and plain equations, in declared order."""

    def __init__(self, data: Dataset, variables: Mapping[str, Recipe | Variable]) -> None:
        self.data, self._declared = data, variables
        self.recipes = {name: each for name, each in variables.items() if isinstance(each, Recipe)}
        self._plain = {name: each for name, each in variables.items() if isinstance(each, Variable)}
        self.order = Model(self._outline(name) for name in variables).order
        self.mechanisms: dict[str, Mechanism] = {}
        for name, recipe in self.recipes.items():
            if recipe.causes:
                with located(name):
                    self.mechanisms[name] = self._remembered(name, recipe)

    @cached_property
    def model(self) -> Model:
        fitted, fresh = zip(*(self._variables(name, None) for name in self._declared), strict=True)
        return Model(fitted, Table(self.data.rows, self._row, Model(fresh), self))

    @cached_property
    def doubtful(self) -> Model:
        """The same people, but each coefficient is its bootstrap draw number DRAW."""
        return Model((self._variables(name, DRAW)[0] for name in self._declared), self.model.table)

    @cached_property
    def _row(self) -> Node:
        """The first agents are the rows in order; later ones are rows picked by keyed noise."""
        rows = self.data.rows
        return where(rows > AGENT, AGENT, apply("floor", Noise("(row of the table)", 0).node * rows))

    @property
    def notes(self) -> list[str]:
        notes = [*self.data.notes, *self.data.warnings]
        for name, mechanism in self.mechanisms.items():
            said = [note for regression in mechanism.regressions for note in regression.notes]
            used = {term.parent for term in mechanism.terms}
            said += [
                f"{parent} never varies, so its effect is taken as 0; effects = {{...}} can state one."
                for parent in self.recipes[name].fitted
                if parent not in used
            ]
            notes += [f"{name}: {note}" for note in dict.fromkeys(said)]
        return notes

    def kind(self, name: str) -> str:
        """The mechanism that a column was given, in words."""
        return type(self.mechanisms[name]).__name__.lower() + ", flexible" * self.recipes[name].flexible

    def _outline(self, name: str) -> Variable:
        return self._plain.get(name) or Variable(name, total(map(symbol, self.recipes[name].causes)))

    def _variables(self, name: str, draw: Node | None) -> tuple[Variable, Variable]:
        """The variable for the table's own people, and for new ones."""
        if name in self._plain:
            return self._plain[name], self._plain[name]
        column = self.data.columns[name]
        observed, levels = lookup(column.values, self._row), column.categories
        if name not in self.mechanisms:
            own = Noise(name, 0, "residual").node
            root = Variable(name, own, observed, {own: observed}, levels)
            return root, root
        value, abduced, fresh = self._equation(name, draw)
        return Variable(name, value, observed, abduced, levels), Variable(name, value, None, fresh, levels)

    def _equation(self, name: str, draw: Node | None) -> Equation:
        mechanism = self.mechanisms[name]
        equation = mechanism.fitted if draw is None else mechanism.equation(draw)
        if isinstance(mechanism, Linear) and self.recipes[name].kind is None:
            return equation._replace(value=clip(equation.value, *natural_range(mechanism.column)))
        return equation

    @cached_property
    def _expand(self) -> Rewriter:
        """Rewrites plain equations in terms of the table's columns."""
        equations = {symbol(name): variable.equation for name, variable in self._plain.items()}
        return Rewriter(define=equations.get)

    def columns_behind(self, causes: Sequence[str]) -> list[str]:
        """The table's columns among the causes, and those that plain equations among them read."""
        return names(*(self._expand(symbol(name)) for name in causes))

    def _remembered(self, name: str, recipe: Recipe) -> Mechanism:
        key = name, recipe, tuple(self._expand(symbol(cause)) for cause in recipe.causes)
        if key not in self.data.fits:
            if len(self.data.fits) >= REMEMBERED_FITS:
                del self.data.fits[next(iter(self.data.fits))]
            self.data.fits[key] = self._fit(name, recipe)
        mechanism: Mechanism = self.data.fits[key]
        return mechanism

    def _fit(self, name: str, recipe: Recipe) -> Mechanism:
        column = self.data.columns[name]
        constant = column.extremes[0] == column.extremes[1]
        if constant and (column.levels or recipe.kind not in (None, "linear")):
            raise InputError(
                "the column has one value in every row, so nothing can be fitted; drop its parents"
            )
        kind = recipe.kind or ("linear" if constant else choose_kind(column))
        require_suitable(kind, column)
        if recipe.effects and (
            kind == "categorical" or any(self.column(p).unordered for p, _ in recipe.effects)
        ):
            raise InputError(
                "effects cannot be stated on or of an unordered category; use a 0/1 variable for it"
            )
        offset = total(size * symbol(parent) for parent, size in recipe.effects)
        terms = design(self.parents(name), recipe.flexible)
        return KINDS[kind](name, column, terms, offset, self.sample(name))

    def parents(self, name: str) -> dict[str, Column]:
        """The parents whose effects are fitted."""
        for parent in self.recipes[name].fitted:
            if leaves([self._expand(symbol(parent))], "noise"):
                raise InputError(
                    f"its parent {parent} is random and not in the table, so its effect cannot be fitted; "
                    f"state it, as in effects = {{ {parent} = 0.5 }}"
                )
        return {parent: self.column(parent) for parent in self.recipes[name].fitted}

    def sample(self, name: str) -> Sample:
        causes, column = self.recipes[name].causes, self.data.columns[name]
        parents = {cause: self.column(cause).values for cause in causes}
        return Sample(column.values, parents, self._learning_rows(name))

    def _learning_rows(self, name: str) -> Rows:
        """Rows where nothing was filled in, and any that hold a category which those lack."""
        real = self.data.real_rows([name, *self.columns_behind(self.recipes[name].causes)])
        column = self.data.columns[name]
        if not real.all() and (column.levels or choose_kind(column) in ("logistic", "ordered")):
            real |= ~np.isin(column.values, column.values[real])
        return np.flatnonzero(real)

    def column(self, name: str) -> Column:
        """A column of the table, or a plain equation's value in each row."""
        if name in self.recipes:
            return self.data.columns[name]
        behind = [
            Variable(each, lookup(self.data.columns[each].values, AGENT))
            for each in self.columns_behind([name])
        ]
        (values,) = Model(behind).sample([self._expand(symbol(name))], self.data.rows, seed=0)
        if not np.isfinite(values).all():
            raise InputError(f"its parent {name} is not finite in row {np.isfinite(values).argmin() + 1}")
        return Column(values, self._plain[name].categories)
