"""[dynamics]: what changes from round to round."""

from dataclasses import dataclass

from stratsim.errors import InputError
from stratsim.scenario.build import scope_of
from stratsim.scenario.fields import Section
from stratsim.simulation.prepare import TRAINING_AGENTS
from stratsim.simulation.rounds import Turnover
from stratsim.simulation.scenario import Scenario

RETRAINED, FROZEN, UNRESPONSIVE = "retrained", "frozen rule", "nobody responds"
MAX_ROUNDS = 1000
_MOST_ROWS = 20_000_000
_KEYS = ("rounds", "cohort", "persist", "labels", "memory", "places", "controls", "sample", "tolerance")


@dataclass(frozen=True)
class Dynamics:
    """The decision-maker learns from the first `sample` agents of each of the last `memory` rounds, and with
    `selective` sees the labels of the accepted only. `places` is the share of agents that there is room for.
    `processes` has the real one, and then its controls."""

    rounds: int
    turnover: Turnover
    selective: bool
    memory: int
    places: float | None
    processes: tuple[str, ...]
    sample: int
    tolerance: float


def read_dynamics(scenario: Scenario) -> Dynamics:
    section, scope = Section(scenario.spec).section("dynamics", _KEYS), scope_of(scenario)

    def whole(key: str, default: int, high: int) -> int:
        return Section({key: section.number(key, scope, default)}, section.path).whole(key, default, 1, high)

    persist = section.within("persist", scope, 0, 0, 1)
    fresh = section.choice("cohort", ("fresh", "same"), "same" if persist else "fresh") == "fresh"
    if fresh and persist:
        raise InputError(f'{section.key("persist")}: changes can last only with cohort = "same"')
    dynamics = Dynamics(
        rounds=whole("rounds", 10, MAX_ROUNDS),
        turnover=Turnover(fresh, persist),
        selective=section.choice("labels", ("all", "accepted"), "all") == "accepted",
        memory=whole("memory", 1, MAX_ROUNDS),
        places=_share(section, section.number("places", scope), scenario.agents) if "places" in section else None,
        processes=(RETRAINED, *_controls(section)),
        sample=min(whole("sample", TRAINING_AGENTS, _MOST_ROWS), scenario.agents),
        tolerance=section.within("tolerance", scope, 0.01, 0, 1),
    )
    if dynamics.sample * min(dynamics.memory, dynamics.rounds) > _MOST_ROWS:
        raise InputError(f"dynamics: memory times sample may be at most {_MOST_ROWS:,} rows; lower either")
    _require_thresholds(scenario, dynamics)
    return dynamics


def _share(section: Section, places: float, agents: int) -> float:
    if not (0 < places < 1 or (places.is_integer() and 1 <= places < agents)):
        raise InputError(
            f"{section.key('places')} is a whole number below that of the agents ({agents:,}), "
            f"or a share such as 0.2, not {places:g}"
        )
    return places if places < 1 else places / agents


def _controls(section: Section) -> tuple[str, ...]:
    given = section.get("controls", True)
    if isinstance(given, bool):
        return (FROZEN, UNRESPONSIVE) if given else ()
    return section.names("controls", (FROZEN, UNRESPONSIVE), "control")


def _require_thresholds(scenario: Scenario, dynamics: Dynamics) -> None:
    for name, draft in scenario.rules.items():
        personal = draft.by or (draft.threshold is not None and not draft.threshold.is_constant)
        if dynamics.places and personal:
            raise InputError(
                f"dynamics.places sets one threshold for everyone, but rules.{name} has several; drop either"
            )
        if dynamics.selective and not dynamics.places and draft.threshold is None and draft.accept is None:
            raise InputError(
                f'dynamics.labels = "accepted" needs a decision: give rules.{name} a threshold or accept, '
                "or set places"
            )
