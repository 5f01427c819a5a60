"""The paired difference in improvement between two cases.

Each case has its own standard error s. What pairing adds is the correlation rho of the two errors:

    var(I_a - I_b) = (s_a - s_b)^2 + 2 (1 - rho) s_a s_b.

It is measured on what every case stores: its improvement summed over the same fixed batches of agents, and
I(f) under the same draws of the fit. As in the summary, a 0/1 label gets one more difference of each sign,
which keeps the interval open when none was seen.
"""

import math
from dataclasses import asdict, dataclass
from functools import reduce

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import stdtrit

from stratsim.errors import InputError
from stratsim.results.cases import about, naming_keys, varying
from stratsim.results.store import StoredRun
from stratsim.results.wording import Row, case_name, interval, number, signed

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Comparison:
    """I(a) - I(b), its standard error and its 95% interval; and whether both met the `same_people`."""

    a: str
    b: str
    difference: float
    difference_se: float
    difference_low: float
    difference_high: float
    same_people: bool

    @property
    def better(self) -> str | None:
        """The case that brings more improvement, or None if the interval holds zero."""
        return self.a if self.difference_low > 0 else self.b if self.difference_high < 0 else None

    def __str__(self) -> str:
        span, a, b = interval(asdict(self), "difference"), f'"{self.a}"', f'"{self.b}"'
        people = "On the same people" if self.same_people else "Not paired person by person"
        if self.better is None:
            return (
                f"{people}, {a} and {b} cannot be told apart: "
                f"their I(f) differs by {signed(self.difference)} (95% interval {span})."
            )
        side = "higher" if self.difference > 0 else "lower"
        return (
            f"{people}, I(f) is {number(abs(self.difference))} {side} under {a} "
            f"than under {b} (95% interval of the difference {span})."
        )


def compare(stored: StoredRun, a: Row, b: Row) -> Comparison:
    first, second = _statistics(stored, a), _statistics(stored, b)
    batches = int(np.count_nonzero(np.add(first["batch_counts"], second["batch_counts"])))
    if batches < 2:
        raise InputError("too few agents to give an interval for the difference; run more with --agents")
    se_a, se_b = a["improvement_se"], b["improvement_se"]
    variance = (se_a - se_b) ** 2 + 2 * (1 - _correlation(first, second)) * se_a * se_b
    if about(stored.manifest, [a, b]).get("binary_label") and a is not b and (se_a or se_b):
        variance += 2 / (min(a["agents"], b["agents"]) + 2) ** 2
    se = math.sqrt(variance)
    difference, half = a["improvement"] - b["improvement"], float(stdtrit(batches - 1, 0.975)) * se
    keys = varying([a, b], naming_keys(stored.manifest)) or ["rule"]
    same = all(a.get(key) == b.get(key) for key in ("scenario", "replicate", "round", "agents"))
    return Comparison(
        case_name(a, keys), case_name(b, keys), difference, se, difference - half, difference + half, same
    )


def _statistics(stored: StoredRun, case: Row) -> Row:
    table = stored.table("statistics")
    matches = (pc.equal(table[key], case[key]) for key in stored.manifest["keys"])
    row: Row = table.filter(reduce(pc.and_, matches)).to_pylist()[0]
    return row


def _correlation(first: Row, second: Row) -> float:
    """The variants of one scenario are fitted to the same resamples of its table, so their draws pair up."""
    (batches_a, draws_a), (batches_b, draws_b) = _errors(first), _errors(second)
    shared = batches_a @ batches_b
    if len(draws_a) == len(draws_b) and first.get("scenario") == second.get("scenario"):
        shared += draws_a @ draws_b
    scale = math.sqrt(
        (batches_a @ batches_a + draws_a @ draws_a) * (batches_b @ batches_b + draws_b @ draws_b)
    )
    return min(float(shared) / scale, 1.0) if scale else 0.0


def _errors(statistics: Row) -> tuple[Floats, Floats]:
    """Each batch's and each draw's share of the error in I(f): their squares sum to its variance."""
    sums, counts = np.array(statistics["batch_sums"], float), np.array(statistics["batch_counts"], float)
    draws = np.array(statistics.get("fit_draws") or [0.0])
    return (sums - counts * sums.sum() / counts.sum()) / counts.sum(), (draws - draws.mean()) / len(
        draws
    ) ** 0.5
