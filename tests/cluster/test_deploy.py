"""The deployment files, checked without Docker or Kubernetes. test_nodes.py runs their commands."""

import json
import os
import shlex
import shutil
import subprocess
import tomllib

import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement

from stratsim.version import __version__
from tests.cluster.servers import DEPLOY

JOB, POLICY = yaml.safe_load_all((DEPLOY / "rayjob.yaml").read_text())
CLUSTER = JOB["spec"]["rayClusterSpec"]
PODS = [
    JOB["spec"]["submitterPodTemplate"],
    CLUSTER["headGroupSpec"]["template"],
    *(group["template"] for group in CLUSTER["workerGroupSpecs"]),
]
PINS = dict(
    line.split("==") for line in (DEPLOY / "requirements.txt").read_text().splitlines() if line[0] != "#"
)


def compose_config(token):
    if not shutil.which("docker-compose"):
        pytest.skip("needs docker-compose on PATH")
    command = ["docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    return subprocess.run(
        command, env={**os.environ, "RAY_AUTH_TOKEN": token}, capture_output=True, text=True
    )


def test_compose_accepts_the_file_and_publishes_ports_on_loopback_only():
    services = json.loads(compose_config("secret").stdout)["services"].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    assert {service["environment"]["RAY_AUTH_MODE"] for service in services} == {"token"}
    assert {service["image"] for service in services} == {f"stratsim:{__version__}"}


def test_compose_refuses_to_start_without_a_token():
    assert "set it to a secret" in compose_config("").stderr


def test_every_pod_fits_the_kubernetes_schema_and_falls_under_the_network_policy():
    kubernetes_validate.validate(POLICY, "1.33", strict=True)
    for pod in PODS:
        template = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "pod"}, "template": pod}
        kubernetes_validate.validate(template, "1.33", strict=True)
        assert pod["metadata"]["labels"] == POLICY["spec"]["podSelector"]["matchLabels"]
        assert pod["spec"]["containers"][0]["image"] == f"stratsim:{__version__}"


def test_the_ray_job_wants_a_token_and_has_no_outside_address():
    assert CLUSTER["authOptions"] == {"mode": "token"}
    assert CLUSTER["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert CLUSTER["rayVersion"] == PINS["ray"]


def test_the_image_pins_every_dependency_within_its_declared_range():
    declared = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["dependencies"]
    for requirement in map(Requirement, declared):
        assert PINS[requirement.name] in requirement.specifier


def test_the_image_copies_only_files_that_exist_and_are_in_its_context():
    context = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    copies = [line for line in (DEPLOY / "Dockerfile").read_text().splitlines() if line.startswith("COPY")]
    for source in (source for line in copies for source in shlex.split(line)[1:-1]):
        assert f"!{source}" in context
        assert (DEPLOY.parent / source).exists()
