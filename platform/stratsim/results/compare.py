"""The paired difference in improvement between two cases.

Every case stores its improvement summed over the same fixed batches of agents, and I(f) under the same draws
of the fit. With batch sums S_b of n_b agents, r_b = (S_b - n_b I) / N is batch b's share of the error in I,
and over B batches

    var(I_a - I_b) = B / (B - 1) * sum_b (r_ab - r_bb)^2  +  var over draws of (I_a - I_b).

Agents drawn from one row of a table share a batch, so drawing more of them adds no precision. As in the
summary, a 0/1 label gets one more difference of each sign, which keeps the interval open when none was seen.
"""

import math
from dataclasses import asdict, dataclass
from functools import reduce

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import stdtrit

from stratsim.errors import InputError
from stratsim.results.cases import naming_keys, varying
from stratsim.results.store import StoredRun
from stratsim.results.wording import Row, case_name, interval, number, signed


@dataclass(frozen=True)
class Comparison:
    """I(a) - I(b), its standard error and its 95% interval."""

    a: str
    b: str
    difference: float
    difference_se: float
    difference_low: float
    difference_high: float

    @property
    def better(self) -> str | None:
        """The case that brings more improvement, or None if the interval holds zero."""
        return self.a if self.difference_low > 0 else self.b if self.difference_high < 0 else None

    def __str__(self) -> str:
        span, a, b = interval(asdict(self), "difference"), f'"{self.a}"', f'"{self.b}"'
        if self.better is None:
            return (
                f"On the same people, {a} and {b} cannot be told apart: "
                f"their I(f) differs by {signed(self.difference)} (95% interval {span})."
            )
        side = "higher" if self.difference > 0 else "lower"
        return (
            f"On the same people, I(f) is {number(abs(self.difference))} {side} under {a} "
            f"than under {b} (95% interval of the difference {span})."
        )


def compare(stored: StoredRun, a: Row, b: Row) -> Comparison:
    first, second = _statistics(stored, a), _statistics(stored, b)
    batches = int(np.count_nonzero(np.add(first["batch_counts"], second["batch_counts"])))
    if batches < 2:
        raise InputError("too few agents to give an interval for the difference; run more with --agents")
    sampling = batches / (batches - 1) * float(np.sum((_errors(first) - _errors(second)) ** 2))
    information = min(row.get("information", 1.0) for row in (first, second))
    can_flip = (
        stored.manifest.get("binary_label") and a is not b and (a["improvement_se"] or b["improvement_se"])
    )
    floor = 2 / (min(a["agents"], b["agents"]) * information + 2) ** 2 if can_flip else 0
    se = math.sqrt(sampling + floor + _fit_variance(first, second))
    difference, half = a["improvement"] - b["improvement"], float(stdtrit(batches - 1, 0.975)) * se
    keys = varying([a, b], naming_keys(stored.manifest)) or ["rule"]
    return Comparison(
        case_name(a, keys), case_name(b, keys), difference, se, difference - half, difference + half
    )


def _statistics(stored: StoredRun, case: Row) -> Row:
    table = stored.table("statistics")
    matches = (pc.equal(table[key], case[key]) for key in stored.manifest["keys"])
    row: Row = table.filter(reduce(pc.and_, matches)).to_pylist()[0]
    return row


def _errors(statistics: Row) -> NDArray[np.float64]:
    sums, counts = np.array(statistics["batch_sums"], float), np.array(statistics["batch_counts"], float)
    errors: NDArray[np.float64] = (sums - counts * sums.sum() / counts.sum()) / counts.sum()
    return errors


def _fit_variance(first: Row, second: Row) -> float:
    """The variants of one scenario are fitted to the same resamples of its table, so their draws pair up."""
    a, b = (np.array(row.get("fit_draws") or [0.0, 0.0]) for row in (first, second))
    if len(a) == len(b) and first.get("scenario") == second.get("scenario"):
        return float(np.var(a - b, ddof=1))
    return float(np.var(a, ddof=1) + np.var(b, ddof=1))
