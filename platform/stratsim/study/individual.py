"""I(f; x) for a table of people."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas

from stratsim.causal.model import Variable
from stratsim.engine.program import Floats
from stratsim.errors import InputError, located, unknown
from stratsim.incentives.individual import improvement_given
from stratsim.scenario.fields import whole
from stratsim.scenario.load import Source, load
from stratsim.simulation.scenario import AnyRule
from stratsim.study.incentives import visible


def individual_improvement(
    scenario: Source,
    rule: AnyRule,
    people: pandas.DataFrame,
    *,
    features: Sequence[str] | None = None,
    draws: int = 1000,
    seed: int = 0,
) -> pandas.DataFrame:
    """Definition 3.4: each person's expected improvement under the rule, given the features x.

    `people` may also be one row. x is every visible variable, or those in `features`; the rest are
    integrated over.
    Returns improvement, improvement_se, moved and effective_draws, with the index of `people`.
    """
    alone = isinstance(people, Mapping | pandas.Series) and all(np.isscalar(v) for _, v in people.items())
    loaded, people = load(scenario), pandas.DataFrame([people] if alone else people)
    with located("seed"):
        seed = whole(seed)
    with located("draws"):
        draws = whole(draws, 10, 10**6)
    with located("people"):
        known = {name: _column(people, loaded.model.variables[name]) for name in visible(loaded, features)}
    with located(loaded.source):
        found = improvement_given(
            loaded.target, loaded.behaviour, loaded.prepared(rule), known, len(people), draws, seed
        )
    table = pandas.DataFrame(found, index=people.index)
    if lost := list(table.index[table["improvement"].isna()]):
        warnings.warn(
            f"the model gives no answer for {len(lost):,} of the people, the first at index {lost[0]!r}: "
            "it cannot produce their features, or their response leaves its range. Their rows are NaN",
            stacklevel=2,
        )
    return table


def _column(people: pandas.DataFrame, variable: Variable) -> Floats:
    if variable.name not in people:
        raise InputError(
            f"{unknown('column', variable.name, map(str, people.columns))}. "
            "To condition on fewer variables, list them in features="
        )
    given = people[variable.name].astype(object)
    codes = {name: code for code, name in enumerate(variable.categories)}
    values = pandas.to_numeric(given.astype(str).map(codes) if codes else given, errors="coerce").to_numpy(
        float
    )
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        wanted = f"one of {', '.join(codes)}" if codes else "a finite number"
        raise InputError(
            f"{variable.name} is {given.iloc[row]!r} at index {people.index[row]}; it must be {wanted}"
        )
    return np.asarray(values)
