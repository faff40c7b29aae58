"""`ray start`, without the process that would ask the cloud metadata addresses."""

from ray._private.node import Node
from ray.scripts.scripts import main

if __name__ == "__main__":
    Node.start_api_server = Node.start_monitor = Node.start_log_monitor = lambda *args, **kwargs: None
    main()
