"""A worker node from the arguments of `ray start`, as ray.cluster_utils would add it.

`ray start --address` itself is not available to a Ray that is confined to loopback.
"""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams
from ray.scripts.scripts import start

if __name__ == "__main__":
    options = start.make_context("start", sys.argv[1:]).params
    names = [
        "num_cpus",
        "object_store_memory",
        "min_worker_port",
        "max_worker_port",
        "dashboard_agent_listen_port",
    ]
    parameters = RayParams(gcs_address=options["address"], **{name: options[name] for name in names})
    node = Node(parameters, head=False)
    print("--block", flush=True)
    signal.pause()
