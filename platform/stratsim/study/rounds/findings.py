"""What the rounds showed, in plain sentences."""

from collections.abc import Iterator, Mapping, Sequence

from stratsim.results.cases import select
from stratsim.results.wording import counted, listed, number, share, signed
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.summary import Row
from stratsim.strategy.rules import Fit
from stratsim.study.rounds.course import Course
from stratsim.study.rounds.dynamics import FROZEN, RETRAINED, UNRESPONSIVE, Dynamics
from stratsim.study.rounds.stability import Stability

_MOST_RULES = 8
_FEWEST_TO_TELL = 4


def findings(
    dynamics: Dynamics, courses: Mapping[tuple[str, str], Course], summary: Sequence[Row]
) -> Iterator[str]:
    rules = [rule for control, rule in courses if control == RETRAINED]
    for rule in rules[:_MOST_RULES]:
        rows = select(summary, {"control": RETRAINED, "rule": rule}, ("control", "rule"))
        first, last, real = rows[0], rows[-1], courses[RETRAINED, rule].stability
        sentence = (
            f"Over {counted(dynamics.rounds, 'round')}, {rule} {_fate(real, dynamics)}. I(f) goes from "
        )
        sentence += f"{signed(first['improvement'])} to {signed(last['improvement'])} ({last['verdict']})"
        if last["accepted_after"] is not None:
            sentence += f", and the share accepted from {share(first['accepted_after'])} to "
            sentence += share(last["accepted_after"])
        if FROZEN in dynamics.processes:
            frozen = select(summary, {"control": FROZEN, "rule": rule}, ("control", "rule"))[-1]
            sentence += f"; with the first rule frozen, I(f) ends at {signed(frozen['improvement'])}"
        yield f"{sentence}."
        if UNRESPONSIVE in dynamics.processes and dynamics.rounds >= _FEWEST_TO_TELL:
            yield from _blame(real, courses[UNRESPONSIVE, rule].stability, dynamics)
    if len(rules) > _MOST_RULES:
        yield f"stability.arrow says how the other {counted(len(rules) - _MOST_RULES, 'rule')} fared."


def _fate(stability: Stability, dynamics: Dynamics) -> str:
    if stability.state == "settled":
        noise = f", within sampling noise of {number(stability.tolerance, 1)} standard deviations"
        noise = noise if stability.tolerance > dynamics.tolerance else ""
        return f"is settled from round {stability.since} on{noise}"
    if stability.state == "cycles":
        return f"cycles every {stability.period} rounds from round {stability.since} on"
    if dynamics.rounds < _FEWEST_TO_TELL:
        return "has had too few rounds to settle"
    return "neither settles nor repeats itself"


def _blame(real: Stability, control: Stability, dynamics: Dynamics) -> Iterator[str]:
    if control.state != "settled":
        yield (
            f"With nobody responding it {_fate(control, dynamics)}, swinging by {number(control.swing, 2)} "
            f"standard deviations against {number(real.swing, 2)}: no strategy is needed to move it."
        )
    elif real.state != "settled":
        yield "With nobody responding it settles, so the responses keep it moving."


def caveats(scenario: Scenario, dynamics: Dynamics, rounds: Sequence[Row]) -> Iterator[str]:
    written = [name for name, draft in scenario.rules.items() if not isinstance(draft.score, Fit)]
    if written:
        yield f"Only a rule with a fit is retrained, so the score of {listed(written)} never changes."
    if dynamics.sample < scenario.agents and (dynamics.places or len(written) < len(scenario.rules)):
        places = "; over all agents, places are filled to within sampling error" if dynamics.places else ""
        yield f"Rules are settled on the first {dynamics.sample:,} agents (dynamics.sample){places}."
    if drawn := [row for row in rounds if row.get("lottery")]:
        yield (
            f"Agents tie for the last places, as under {drawn[0]['rule']} in round {drawn[0]['round']}. "
            "A lottery decides among them, and each knows its ticket before it responds."
        )
