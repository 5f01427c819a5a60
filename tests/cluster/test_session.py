"""The embedded Ray keeps to itself, and a wrong address fails at once."""

import json
import os
import socket
import subprocess
import sys

import pytest

from stratsim.cluster.pool import open_pool
from stratsim.errors import InputError, RunError
from tests.cluster.servers import free_port

pytestmark = pytest.mark.ray

OBSERVER = """
import json, time, psutil
import ray  # as a user's program may have, before stratsim could set anything
from stratsim.cluster.pool import open_pool

with open_pool(1) as pool:
    list(pool.map(time.sleep, [2]))
    started = psutil.Process().children(recursive=True)
    sockets = [each for process in [psutil.Process(), *started] for each in process.net_connections()]
addresses = {end.ip for each in sockets for end in (each.laddr, each.raddr) if end}
left = [p.name() for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
print(json.dumps({"addresses": sorted(addresses), "left": left}))
"""


def test_embedded_ray_stays_on_loopback_asks_nobody_and_leaves_nothing(sealed_off, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        environment = {name: value for name, value in environment.items() if "proxy" not in name.lower()}
        environment |= {"HOME": str(tmp_path), "HTTP_PROXY": url, "HTTPS_PROXY": url}
        environment |= {"NO_PROXY": "127.0.0.1,localhost"}
        done = subprocess.run(
            [sys.executable, "-c", OBSERVER], env=environment, capture_output=True, text=True, timeout=240
        )
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert done.stderr == ""
    seen = json.loads(done.stdout)
    assert {address.removeprefix("::ffff:") for address in seen["addresses"]} == {"127.0.0.1"}
    assert seen["left"] == []
    assert list(tmp_path.iterdir()) == []


def test_far_more_workers_than_cores_are_refused():
    with pytest.raises(InputError, match="too many for this machine"), open_pool(10**6):
        pass


def test_an_address_where_nothing_listens_is_named():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(RunError, match=f"no Ray cluster answers at {address}"), open_pool(None, address):
        pass


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.1:port", "http://127.0.0.1:8265"])
def test_a_malformed_address_is_bad_input(address):
    with pytest.raises(InputError, match="HOST:PORT"), open_pool(None, address):
        pass
