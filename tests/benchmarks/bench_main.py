"""The main job on one core, beside JAX, NumPy and Mesa objects. Needs STRATSIM_SHARED for the baselines."""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import stratsim
from tests.benchmarks.harness import Row, timed

PEERS = {"jax": "JAX", "numpy": "NumPy", "mesa": "Mesa objects"}


def random_model(rng, variables, rules):
    """A scenario that nobody tuned to, in the dialect that the baselines read."""

    def weighted(names, shapes=("{}",)):
        return " + ".join(f"{rng.normal(0, 0.5):.3f}*{rng.choice(shapes).format(name)}" for name in names)

    names = [f"v{k}" for k in range(variables - 1)]
    lines = ['label = "y"', "[variables]"]
    for k, name in enumerate(names):
        parents = weighted(rng.permutation(names[:k])[:2], ("{}", "{}", "tanh({})", "max({}, 0)"))
        lines.append(
            f'{name} = "{parents or 0} + {rng.choice(["normal(0, 1)", "normal(0, 1)", "gamma(2, 0.5)"])}"'
        )
    lines.append(f'y = "bernoulli(sigmoid({weighted(rng.permutation(names)[:6])}))"')
    movable = rng.permutation(names)[:6]
    lines += ["[actions]", *(f"{name} = {{}}" for name in movable), "[cost.quadratic]"]
    lines += [*(f"{name} = {rng.uniform(1, 4):.2f}" for name in movable), "[rules]"]
    for k in range(rules):
        score = weighted(rng.permutation(movable)[: rng.integers(2, 5)])
        lines.append(f'r{k} = {{ score = "{score}", threshold = {rng.normal(0, 0.4):.3f} }}')
    return "\n".join(lines)


def through_python(path, agents):
    with tempfile.TemporaryDirectory() as out:
        return stratsim.run(path, agents=agents, keep=0, workers=0, out=out).summary


def through_mesa(path, agents):
    model = stratsim.StrategicModel(stratsim.load(path), agents)
    model.publish()
    model.step()
    return model.summary


def through_shell(path, agents):
    with tempfile.TemporaryDirectory() as out:
        flags = ["--agents", str(agents), "--keep", "0", "--workers", "0", "--out", out]
        subprocess.run(
            [sys.executable, "-m", "stratsim", "run", path, *flags], check=True, capture_output=True
        )
        return stratsim.read(out).summary


INTERFACES = {"Python": through_python, "Mesa": through_mesa, "shell": through_shell}


def compare(baselines, feature, path, agents, peer, interfaces=("Python",), peer_agents=None):
    """Our time includes reading, compiling and storing; the peer's leaves out all three."""
    study, sampled = baselines["Study"](path), peer_agents or agents
    with np.errstate(over="ignore"):
        theirs, totals = timed(baselines[f"with_{peer}"](study, sampled), 3 if agents < 2**24 else 1)
    expected = dict(zip(baselines["COLUMNS"], totals.T / sampled, strict=True))
    for interface in interfaces:
        seconds, summary = timed(lambda run=INTERFACES[interface]: run(path, agents))
        for column in ("improvement", "moved", "cost", "accepted_after"):
            np.testing.assert_allclose(summary[column], expected[column], atol=4 / sampled**0.5)
        note = f"{agents * len(summary) / seconds / 1e6:.0f} million responses a second"
        note += f"; baseline scaled from {sampled:,} agents" if peer_agents else ""
        yield Row(
            feature, interface, f"{agents:,} agents", seconds, PEERS[peer], theirs * agents / sampled, note
        )


def measure(seed):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    shared = Path(os.environ["STRATSIM_SHARED"])
    baselines, loan = runpy.run_path(shared / "baselines" / "baseline.py"), shared / "cases" / "loan32.toml"
    through_python(loan, 10)
    feature = "loan model, 32 rules"
    yield from compare(baselines, feature, loan, 2**22, "jax", ("Python", "Mesa"))
    yield from compare(baselines, feature, loan, 2**26, "jax", ("Python", "shell"))
    yield from compare(baselines, feature, loan, 2**22, "numpy")
    yield from compare(baselines, feature, loan, 2**22, "mesa", peer_agents=20_000)
    yield from compare(baselines, feature, loan, 2**14, "numpy")
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        for variables, rules, agents, peer in [
            (3, 1, 2**24, "jax"),
            (10, 16, 2**22, "jax"),
            (30, 64, 2**22, "jax"),
            (300, 8, 2**19, "jax"),
            (8, 1000, 2**19, "numpy"),
        ]:
            path = Path(folder, f"{variables}.toml")
            path.write_text(random_model(rng, variables, rules))
            yield from compare(
                baselines,
                f"random model, {variables} variables, {rules} rule" + "s" * (rules > 1),
                path,
                agents,
                peer,
            )
