"""`ray start` on loopback, without the process that would ask the cloud metadata addresses."""

import sys
from types import SimpleNamespace

RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_TOKEN": "0" * 32,
    "PYTHONUNBUFFERED": "1",
}


def node_command(*options):
    """Of a node with one CPU. It needs `RAY` in its environment."""
    ports = ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
    size = ["--num-cpus=1", "--object-store-memory=200000000"]
    return [sys.executable, "-P", __file__, "start", "--block", *size, *ports, *options]


if __name__ == "__main__":
    from ray._private.node import Node
    from ray.scripts import scripts

    Node.start_api_server = Node.start_monitor = Node.start_log_monitor = lambda *args, **kwargs: None
    # The setting that keeps Ray on loopback also makes this command refuse a second node.
    scripts.ray_constants = SimpleNamespace(**vars(scripts.ray_constants) | {"ENABLE_RAY_CLUSTER": True})
    scripts.main()
