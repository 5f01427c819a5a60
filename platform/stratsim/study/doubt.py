"""How much the answer depends on what nobody knows: the fit, guessed parameters and rival variants."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stratsim.cluster.pool import Pool
from stratsim.errors import InputError, located, unknown
from stratsim.scenario.build import build
from stratsim.scenario.uncertain import read_guesses
from stratsim.scenario.variants import BASE, variants
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.summary import Row
from stratsim.study.conclude import Conclusion
from stratsim.study.doubt_wording import findings
from stratsim.study.trials import Finding, Findings, Trial, Trials

LADDER = 7
HALVINGS = 3


class Flip(NamedTuple):
    """Between two values of a parameter, with the others as written, a rule's verdict changes."""

    variant: str
    rule: str
    source: str
    low: float | None
    high: float | None
    before: str
    after: str


class Doubt:
    """The study of one scenario. Making it refuses guesses that the scenario cannot take.

    `pinned` parameters were set by the user, and are not guessed.
    """

    def __init__(self, scenario: Scenario, pinned: Collection[str] = ()) -> None:
        self._scenario = scenario
        self._worlds = variants(scenario) or {BASE: scenario}
        with located(scenario.source):
            guesses = read_guesses(scenario.spec, scenario.parameters)
            for name in guesses.samples:
                _require_read(scenario, name)
        self._guesses = replace(
            guesses, samples={k: v for k, v in guesses.samples.items() if k not in pinned}
        )
        self._trials = Trials.of(self._worlds) if self.is_wanted else None
        for name in self._guesses.samples:
            for value in self._guesses.ladder(name, guesses.draws)[:: guesses.draws - 1]:
                with located(f"[uncertain] gives {name} values such as {value:g}"):
                    self._bench.world(Trial(BASE, {name: value}))

    @property
    def is_wanted(self) -> bool:
        return len(self._worlds) > 1 or bool(self._guesses.samples)

    @property
    def _bench(self) -> Trials:
        assert self._trials
        return self._trials

    @property
    def size(self) -> tuple[int, int]:
        """Roughly how many trials the study makes, and how many agents they step in all."""
        guessed = len(self._guesses.samples)
        trials = len(self._worlds) * (bool(guessed) * self._guesses.draws + guessed * (LADDER + 2 + HALVINGS))
        return trials, trials and trials * self._bench.agents

    def study(self, run: Conclusion, pool: Pool) -> Conclusion:
        """`run` is the scenario's own conclusion, which gives the figures as written where it can."""
        self._pool, self._failures = pool, list[str]()
        central = self._central(run)
        joint = {world: self._joint(world) for world in central}
        ladders = {
            (world, name): self._ladder(world, name) for world in central for name in self._guessed(world)
        }
        flips = [*_variant_flips(central), *self._narrowed(list(_ladder_flips(ladders)))]
        tables = {
            "doubt": [row for world in central for row in _doubt_rows(world, central[world], joint[world])],
            "flips": [flip._asdict() for flip in flips],
            "influence": [
                row for rule in self._scenario.rules for row in self._influence(rule, central, ladders)
            ],
            "guesses": [row for world, tried in joint.items() for row in _guess_rows(world, tried)],
        }
        said = findings(tables) if central else []
        if len(self._worlds) == 1:
            tables = {
                name: [{key: value for key, value in row.items() if key != "variant"} for row in rows]
                for name, rows in tables.items()
            }
        return Conclusion(tables, notes=self._notes(), findings=said)

    def _guessed(self, world: str) -> list[str]:
        """A variant that states a parameter's value leaves no doubt about it."""
        return [name for name in self._guesses.samples if name in self._worlds[world].spec["uncertain"]]

    def _try(self, trials: Sequence[Trial]) -> list[Findings | None]:
        results = self._bench.run(trials, self._pool)
        self._failures += [result for result in results if isinstance(result, str)]
        return [None if isinstance(result, str) else result for result in results]

    def _central(self, run: Conclusion) -> dict[str, Findings]:
        """Each variant at the parameters as written."""
        rows = [row for row in run.tables["summary"] if not row.get("error")]
        if any(key in self._scenario.spec for key in ("sweep", "dynamics")):
            tried = self._try([Trial(world, {}) for world in self._worlds])
            return {world: found for world, found in zip(self._worlds, tried, strict=True) if found}
        central: dict[str, Findings] = {}
        for row, statistics in zip(rows, run.tables.get("statistics", []), strict=True):
            draws = statistics.get("fit_draws")
            central.setdefault(row.get("variant", BASE), {})[row["rule"]] = Finding.of(row, draws)
        return central

    def _joint(self, world: str) -> list[tuple[Mapping[str, float], Findings]]:
        names = self._guessed(world)
        draws = [
            {name: draw[name] for name in names} for draw in self._guesses.joint(self._scenario.seed) if names
        ]
        tried = self._try([Trial(world, draw) for draw in draws])
        return [(draw, found) for draw, found in zip(draws, tried, strict=True) if found]

    def _ladder(self, world: str, name: str) -> list[tuple[float, Findings]]:
        """One parameter at a time: at 2.5%, at the middles of equally likely slices, and at 97.5%."""
        lowest, *_, highest = self._guesses.ladder(name, 20)
        values = [lowest, *self._guesses.ladder(name, LADDER), highest]
        tried = self._try([Trial(world, {name: value}) for value in values])
        return [(value, found) for value, found in zip(values, tried, strict=True) if found]

    def _narrowed(self, flips: list[Flip]) -> list[Flip]:
        """Halve each bracket a few times. A third verdict met on the way splits it in two."""
        for _ in range(HALVINGS):
            middles = [((flip.low or 0) + (flip.high or 0)) / 2 for flip in flips]
            trials = [
                Trial(flip.variant, {flip.source: middle})
                for flip, middle in zip(flips, middles, strict=True)
            ]
            halves = []
            for flip, middle, found in zip(flips, middles, self._try(trials), strict=True):
                verdict = found[flip.rule].verdict if found else None
                parts = (
                    [flip._replace(high=middle, after=verdict), flip._replace(low=middle, before=verdict)]
                    if verdict
                    else [flip]
                )
                halves += [part for part in parts if part.before != part.after]
            flips = halves
        return flips

    def _influence(
        self,
        rule: str,
        central: Mapping[str, Findings],
        ladders: Mapping[tuple[str, str], list[tuple[float, Findings]]],
    ) -> list[Row]:
        """The variance of I(f) from each source alone, averaged over the variants, which count equally."""
        own = [found[rule] for found in central.values()]
        sources = {("agents", "agents"): [_sampling_variance(each) for each in own]}
        if self._scenario.model.table:
            sources["fit", "fit"] = [_fit_variance(each) for each in own]
        if len(own) > 1:
            sources["variants", "variants"] = [float(np.var([each.improvement for each in own]))]
        for (_, name), rungs in ladders.items():
            values = [found[rule].improvement for _, found in rungs[1:-1]] or [0.0]
            sources.setdefault((name, "parameter"), []).append(float(np.var(values)))
        variances = {source: float(np.mean(each or 0)) for source, each in sources.items()}
        whole = sum(variances.values())
        return [
            {
                "rule": rule,
                "source": name,
                "kind": kind,
                "sd": variance**0.5,
                "share": variance / (whole or 1),
            }
            for (name, kind), variance in sorted(variances.items(), key=lambda item: -item[1])
        ]

    def _notes(self) -> list[str]:
        notes = []
        if self._guesses.samples and self._bench.agents < self._scenario.agents:
            notes.append(f"Each guess was tried on a sample of {self._bench.agents:,} agents.")
        if any(key in self._scenario.spec for key in ("sweep", "dynamics")):
            notes.append("Variants and guesses are compared over one round, at the parameters as written.")
        sizes = {name: each.model.table.rows for name, each in self._worlds.items() if each.model.table}
        if len(set(sizes.values())) > 1:
            counts = ", ".join(f"{name}: {rows:,}" for name, rows in sizes.items())
            notes.append(
                f"The variants use columns with different gaps, and so different rows ({counts}). "
                'To compare them on the same people, set incomplete = "impute" in [data].'
            )
        if self._failures:
            notes.append(
                f"{len(self._failures)} trials could not be run and are left out: {self._failures[0]}"
            )
        return notes


def _require_read(scenario: Scenario, name: str) -> None:
    """A guess at a name that [parameters] lacks and nothing reads is a slip of the pen."""
    spec, listed = scenario.spec, scenario.spec.get("parameters", {})
    if name in listed:
        return
    others = {key: law for key, law in spec["uncertain"].items() if key != name}
    try:
        build({**spec, "uncertain": others}, scenario.name, scenario.path, scenario.files)
    except InputError:
        return
    with located(f"uncertain.{name}"):
        raise unknown("parameter", name, listed)


def _fit_variance(finding: Finding) -> float:
    return float(np.var(finding.draws))


def _sampling_variance(finding: Finding) -> float:
    """From the agents, and from the choice of a table's rows."""
    return max(finding.se**2 - _fit_variance(finding), 0)


def _variant_flips(central: Mapping[str, Findings]) -> Iterator[Flip]:
    for world, found in central.items():
        for rule, base in central.get(BASE, {}).items():
            if found[rule].verdict != base.verdict:
                yield Flip(world, rule, "variants", None, None, base.verdict, found[rule].verdict)


def _ladder_flips(ladders: Mapping[tuple[str, str], list[tuple[float, Findings]]]) -> Iterator[Flip]:
    for (world, name), rungs in ladders.items():
        for (low, below), (high, above) in pairwise(rungs):
            for rule in below:
                if below[rule].verdict != above[rule].verdict:
                    yield Flip(world, rule, name, low, high, below[rule].verdict, above[rule].verdict)


def _doubt_rows(
    world: str, central: Findings, tried: Sequence[tuple[Mapping[str, float], Findings]]
) -> Iterator[Row]:
    best = _best_shares([found for _, found in tried] or [central])
    for (rule, finding), share in zip(central.items(), best, strict=True):
        values = [found[rule].improvement for _, found in tried]
        low, high = np.quantile(values, [0.025, 0.975]).tolist() if tried else (None, None)
        kept = [found[rule].verdict == finding.verdict for _, found in tried]
        yield {
            "variant": world,
            "rule": rule,
            "verdict": finding.verdict,
            "improvement": finding.improvement,
            "agents_se": _sampling_variance(finding) ** 0.5,
            "fit_sd": _fit_variance(finding) ** 0.5,
            "guess_sd": float(np.std(values)) if tried else None,
            "guess_low": low,
            "guess_high": high,
            "same_verdict": float(np.mean(kept)) if tried else None,
            "best": share,
        }


def _best_shares(tried: Sequence[Findings]) -> list[float]:
    """How often each rule has the highest I(f), over guesses and draws of the fit. Ties are shared."""
    values = np.concatenate([[finding.draws for finding in found.values()] for found in tried], axis=1)
    top = np.isclose(values, values.max(axis=0), rtol=1e-9, atol=0)
    return list((top / top.sum(axis=0)).mean(axis=1).tolist())


def _guess_rows(world: str, tried: Sequence[tuple[Mapping[str, float], Findings]]) -> Iterator[Row]:
    for number, (parameters, found) in enumerate(tried):
        for rule, finding in found.items():
            row = {"variant": world, "guess": number, "rule": rule}
            row |= {"verdict": finding.verdict, "improvement": finding.improvement}
            yield row | {name + "_" * (name in row): value for name, value in parameters.items()}


def study_doubts(doubts: Mapping[str, Doubt], run: Conclusion, pool: Pool) -> Conclusion:
    """The studies of a run's scenarios, by name, to add to the run's conclusion."""
    studied = []
    for name, doubt in doubts.items():
        if doubt.is_wanted:
            own = {
                key: [row for row in rows if row.get("scenario", name) == name]
                for key, rows in run.tables.items()
            }
            part = doubt.study(Conclusion(own), pool)
            if len(doubts) > 1:
                part = replace(
                    part.keyed({"scenario": name}), findings=[f"{name}: {each}" for each in part.findings]
                )
            studied.append(part)
    return Conclusion.joined(studied)
