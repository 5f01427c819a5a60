"""Runs written straight into the store, so that a test knows every row and chooses every name."""

import numpy as np
import pandas as pd
import pyarrow as pa

from stratsim.results.results import read
from stratsim.results.store import RunWriter

EFFECTS = ["stayed", "improved", "gamed", "harmed"]


def people(agents, regions):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "agent": np.arange(agents),
            "region": pd.Categorical.from_codes(random.integers(len(regions), size=agents), regions),
            "skill": random.normal(size=agents),
            "monthly pay": 1e9 + random.normal(size=agents),
            "owner": random.integers(2, size=agents).astype(float),
        }
    )


def responses(population, number):
    """Rule 0 improves, rule 1 is gamed, rule 2 does some of everything; and so on, in turn."""
    skill, luck = population["skill"].to_numpy(), np.random.default_rng(number).normal(size=len(population))
    moved = (skill > -1 + number / 100) & (skill < 0.5)
    effort = np.where(moved, 0.5 - skill, 0.0)
    improvement = effort * [1, 0, np.round(luck - 0.5)][number % 3]
    effect = np.select([~moved, improvement > 0, improvement == 0], [0, 1, 2], 3)
    return pd.DataFrame(
        {
            "agent": population["agent"],
            "moved": moved,
            "cost": effort**2 / 2,
            "improvement": improvement,
            "effect": pd.Categorical.from_codes(effect, EFFECTS),
            "accepted_before": skill >= 0.5,
            "accepted_after": (skill >= 0.5) | moved,
            "score_before": skill,
            "score_after": np.where(moved, 0.5, skill),
            "study_amount": effort,
        }
    )


def summarise(rows):
    mean, se = rows["improvement"].mean(), rows["improvement"].sem()
    return {
        "agents": len(rows),
        "verdict": "improvement" if mean > 0 else "harm" if mean < 0 else "gaming",
        "improvement": mean,
        "improvement_se": se,
        "improvement_low": mean - 1.96 * se,
        "improvement_high": mean + 1.96 * se,
        **{effect: (rows["effect"] == effect).mean() for effect in EFFECTS[1:]},
        **rows[["moved", "cost", "accepted_before", "accepted_after", "study_amount"]].mean(),
        "fell_short": 0.0,
    }


def batch_statistics(rows):
    batch = rows["agent"] % 256
    return {
        "batch_sums": np.bincount(batch, rows["improvement"], 256),
        "batch_counts": np.bincount(batch, minlength=256),
    }


def write_run(
    out, rules=("test", "essay"), agents=5000, kept=None, regions=("north", "south", "east"), **extra
):
    """The run, and the rows of everyone by rule. Population and outcomes are cut at different places."""
    kept = agents if kept is None else kept
    population = people(agents, list(regions))
    outcomes = {rule: responses(population, number) for number, rule in enumerate(rules)}
    joined = {rule: population.merge(rows, on="agent") for rule, rows in outcomes.items()}
    with RunWriter.create(out, manifest(rules, agents, kept) | extra) as writer:
        parts = _write_rows(writer, ["population"], population[:kept], 1700)
        for rule, rows in outcomes.items():
            parts += _write_rows(writer, ["outcomes", ("rule", rule)], rows[:kept], 1100)
        tables = {
            "summary": [{"rule": rule, **summarise(rows)} for rule, rows in joined.items()],
            "statistics": [{"rule": rule, **batch_statistics(rows)} for rule, rows in joined.items()],
            "by_group": [
                {"rule": rule, "group": "region", "value": value, **summarise(members)}
                for rule, rows in joined.items()
                for value, members in rows.groupby("region", observed=True)
            ],
        }
        for name, rows in tables.items():
            writer.write_table(name, pa.Table.from_pylist(rows))
        writer.finish(parts)
    return read(out), joined


def _write_rows(writer, folder, frame, step):
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    return [writer.parts.write(folder, at, table.slice(at, step)) for at in range(0, len(table), step)]


def manifest(rules, agents, kept):
    return {
        "kind": "run",
        "name": "school",
        "seed": 0,
        "agents": agents,
        "kept": kept,
        "label": "success",
        "prefer": "higher",
        "material": 0,
        "keys": ["rule"],
        "scenario": {"label": "success", "variables": {"skill": "normal(0, 1)", "success": "skill"}},
        "graph": {"nodes": ["skill", "success"], "edges": [["skill", "success"]], "hidden": []},
        "actions": {"study": {"moves": ["skill"], "reports": []}},
        "rules": [
            {"rule": rule, "score": "skill", "features": ["skill"], "threshold": 0.5, "reward": 1}
            | {"solver": "linear", "exact": True}
            for rule in rules
        ],
    }
