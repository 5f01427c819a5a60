"""A head and two workers that cannot see the driver's files, with token authentication."""

import json
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import stratsim
from tests.cluster import faults
from tests.cluster.faults import assert_same, calls
from tests.cluster.servers import RAY, family, kill, wait_until
from tests.cluster.test_deploy import JOB

pytestmark = pytest.mark.ray

STRATSIM = [sys.executable, "-c", "import sys; from stratsim.cli import main; sys.exit(main())"]

TABLE_SWEEP = """
label = "good"
[data]
path = "people.csv"
[parameters]
price = 1
[variables]
skill = {}
good = { parents = ["skill"], fit = "logistic" }
[actions]
skill = {}
[cost]
quadratic = { skill = "price" }
[rules.bar]
score = "skill"
threshold = 0.5
[sweep]
price = { from = 1, to = 3, count = 17 }
"""

OWN_CLASSES = """
import stratsim

class Timid(stratsim.StrategicAgent):
    def best_response(self, rule):
        import limits
        return {"Z": limits.STEP} if self.features["Z"] < 0 else {}

def curved(X, Z):
    return Z - X * X
"""

OWN_SCRIPT = """
import stratsim
from own import Timid, curved
from sklearn.linear_model import LinearRegression
import pandas as pd

fitted = LinearRegression().fit(pd.DataFrame({"Z": [0.0, 1.0]}), [1.0, 3.0])
spec = {
    "label": "Y", "agents": 5000, "actions": {"Z": {"min": 0, "max": 1}}, "cost": {"quadratic": {"Z": 1}},
    "variables": {"X": "normal(0, 1)", "Z": "normal(0, 1)", "Y": "X + Z"},
    "rules": {"function": {"score": curved, "threshold": 0}, "model": {"model": fitted, "threshold": 1}},
}
stratsim.run(spec, agent_class=Timid, out="own")
stratsim.run(spec, agent_class=Timid, out="own-local", workers=0)
"""


def test_a_table_reaches_the_nodes_and_a_changed_one_is_not_resumed(cluster):
    random = np.random.default_rng(0)
    people = pd.DataFrame({"skill": random.normal(size=200)})
    people["good"] = (people.skill + random.logistic(size=200) > 0).astype(int)
    people.to_csv(cluster.private / "people.csv", index=False)
    (path := cluster.private / "table.toml").write_text(TABLE_SWEEP)
    done = cluster.run(
        *STRATSIM, "run", "table.toml", "--address", cluster.address, "--out", "table", "--json"
    )
    assert len(json.loads(done.stdout)["summary"]) == 17, done.stderr
    assert_same(cluster.private / "table", stratsim.run(path, out=cluster.home / "table", workers=0).location)
    people[:-1].to_csv(cluster.private / "people.csv", index=False)
    with pytest.raises(stratsim.InputError, match=r"people\.csv.* changed"):
        stratsim.run(path, out=cluster.private / "table", workers=0, resume=True)


def test_a_users_rule_model_and_agent_class_reach_the_nodes(cluster):
    for name, text in {"own.py": OWN_CLASSES, "limits.py": "STEP = 0.25", "script.py": OWN_SCRIPT}.items():
        (cluster.private / name).write_text(text)
    done = cluster.run(sys.executable, "script.py", RAY_ADDRESS=cluster.address)
    assert done.returncode == 0, done.stderr
    assert set(stratsim.read(cluster.private / "own").outcomes("model").Z_amount) == {0, 0.25}
    assert set(stratsim.read(cluster.private / "own").summary.solver) == {"custom"}
    assert_same(cluster.private / "own", cluster.private / "own-local")


def test_the_ray_jobs_entrypoint_runs_through_the_jobs_api_onto_s3(cluster, bucket, tmp_path):
    flags = shlex.split(JOB["spec"]["entrypoint"])[1:]
    flags[flags.index("--agents") + 1], flags[flags.index("--out") + 1] = "140000", bucket("job")
    done = cluster.run(RAY, "job", "submit", "--address", cluster.jobs_address, "--", *STRATSIM, *flags)
    assert done.returncode == 0, done.stdout
    assert_same(bucket("job"), stratsim.run("hiring", agents=140_000, out=tmp_path, workers=0).location)


def test_a_wrong_token_is_turned_away_with_a_message(cluster):
    done = cluster.run(*STRATSIM, "run", "hiring", "--address", cluster.address, RAY_AUTH_TOKEN="wrong")
    assert done.returncode == 1
    assert "stratsim: could not join the Ray cluster" in done.stderr


def test_a_killed_node_is_dropped_and_a_new_one_is_used(cluster, tmp_path, undisturbed):
    script, out = shutil.copy(faults.__file__, cluster.private), cluster.private / "nodes"
    (tmp_path / "fault").write_text("hang")
    environment = {**cluster.environment, "RAY_ADDRESS": cluster.address}
    driver = subprocess.Popen(
        [sys.executable, script, tmp_path, out, ""], env=environment, stdout=subprocess.PIPE
    )

    def has_worked(node):
        return {str(process.pid) for process in family(node.pid)} & set(calls(tmp_path))

    try:
        wait_until(lambda: len(calls(tmp_path)) >= 7 and all(map(has_worked, cluster.nodes[1:])))
        kill(cluster.nodes[1])
        newcomer = cluster.add_worker()
        wait_until(lambda: has_worked(newcomer))
        (tmp_path / "fault").unlink()
        assert driver.communicate(timeout=120)[0] == b""  # standard output is kept for --json
        assert driver.returncode == 0
    finally:
        kill(driver)
    assert_same(out, undisturbed)
