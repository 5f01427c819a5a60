"""Starting and stopping the servers that the tests use. Only processes started here are ever signalled."""

import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import yaml
from pyarrow import fs

DEPLOY = Path(__file__).parents[2] / "deploy"
RAY = str(Path(sys.executable).with_name("ray"))
S3_KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "not-a-secret"}


def is_sealed_off():
    return [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.05)
    return value


def family(pid):
    """A process and all its descendants."""
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return []


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(process):
    for member in family(process.pid) if process.poll() is None else []:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


class ComposeCluster:
    """The head and workers of deploy/compose.yaml, on loopback.

    The workers see an empty folder in place of `private`, as a node on another machine would.
    """

    def __init__(self):
        self._services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
        self._scratch = tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True)
        self.home = Path(self._scratch.name)
        self.private = self.home / "private"
        self.private.mkdir()
        (self.home / "ray_bootstrap_config.yaml").write_text("{}\n")
        self._port, self._jobs_port = free_port(), free_port()
        self.address = f"127.0.0.1:{self._port}"
        self.jobs_address = f"http://127.0.0.1:{self._jobs_port}"
        self.environment = {
            **os.environ,
            "HOME": str(self.home),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "RAY_TMPDIR": str(self.home),
            "RAY_AUTH_MODE": self._services["head"]["environment"]["RAY_AUTH_MODE"],
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            **S3_KEYS,
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_health_check_period_ms": "500",
        }
        self.nodes = []

    def __enter__(self):
        try:
            self._start([RAY, "start", *self._arguments("head")])
            for _ in range(self._services["worker"]["deploy"]["replicas"]):
                self.add_worker()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in reversed(self.nodes):
            kill(node)
        self._scratch.cleanup()

    def add_worker(self):
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(self.private)]
        node = [sys.executable, str(Path(__file__).with_name("worker_node.py"))]
        return self._start([*hide, *node, *self._arguments("worker")])

    def run(self, *command, cwd=None, **environment):
        return subprocess.run(
            command,
            env={**self.environment, **environment},
            cwd=cwd or self.private,
            capture_output=True,
            text=True,
            timeout=240,
        )

    def _arguments(self, service):
        """The service's arguments to `ray start`, with an address and ports for this machine."""
        command = self._services[service]["command"].replace("${WORKER_CORES:-1}", "1")
        command = command.replace("head:6379", self.address).replace("=6379", f"={self._port}")
        command = command.replace("=8265", f"={self._jobs_port}").replace("0.0.0.0", "127.0.0.1")
        return [
            *shlex.split(command.removeprefix("ray start")),
            f"--dashboard-agent-listen-port={free_port()}",
            "--min-worker-port=0",
            "--max-worker-port=0",
        ]

    def _start(self, command):
        """One at a time: nodes that start together on one machine choose the same socket."""
        log = self.home / f"node-{len(self.nodes)}.log"
        with log.open("w") as sink:
            environment = {**self.environment, "PYTHONUNBUFFERED": "1"}
            node = subprocess.Popen(
                command, env=environment, cwd=self.home, stdout=sink, stderr=sink, start_new_session=True
            )
        self.nodes.append(node)
        wait_until(lambda: node.poll() is not None or "--block" in log.read_text())
        assert node.poll() is None, log.read_text()
        return node


@contextmanager
def s3_server(folder):
    """SeaweedFS with one bucket. Region, endpoint and keys are all given, so no client looks for them."""
    keys = dict(zip(("accessKey", "secretKey"), S3_KEYS.values(), strict=True))
    identity = {"name": "tester", "credentials": [keys], "actions": ["Admin", "Read", "List", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    services = ("master", "volume", "filer", "s3")
    ports = {f"{service}.port{kind}": free_port() for service in services for kind in ("", ".grpc")}
    options = {
        **ports,
        "dir": folder,
        "ip": "127.0.0.1",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "master.peers": "none",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 50,
        "filer.localSocket": folder / "filer.sock",
        "s3.localSocket": folder / "s3.sock",
    }
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    query = f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{ports['s3.port']}"
    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        for name, value in {**S3_KEYS, "AWS_EC2_METADATA_DISABLED": "true"}.items():
            patch.setenv(name, value)
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            store, _ = fs.FileSystem.from_uri(f"s3://runs?{query}&allow_bucket_creation=true")
            wait_until(lambda: _accepts_files(store))
            yield lambda name: f"s3://runs/{name}?{query}"
        finally:
            kill(server)


def _accepts_files(store):
    with suppress(OSError):
        store.create_dir("runs")
        with store.open_output_stream("runs/ready") as sink:
            sink.write(b"ready")
        return True
    return False
