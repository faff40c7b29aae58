"""`ray start` on loopback, without the process that would ask the cloud metadata addresses."""

from types import SimpleNamespace

from ray._private.node import Node
from ray.scripts import scripts

if __name__ == "__main__":
    Node.start_api_server = Node.start_monitor = Node.start_log_monitor = lambda *args, **kwargs: None
    # The setting that keeps Ray on loopback also makes this command refuse a second node.
    scripts.ray_constants = SimpleNamespace(**vars(scripts.ray_constants) | {"ENABLE_RAY_CLUSTER": True})
    scripts.main()
