"""Starts a private Ray on loopback that calls no outside address and leaves nothing behind.

All use of Ray's private API is in this file, and pyproject.toml bounds Ray's version for it.
"""

import logging
import os
import secrets
import shutil
import signal
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest.mock import patch

from movielens_assets.cluster.interrupts import interrupt_deferred
from movielens_assets.common.errors import ClusterError

_MOST_WORKERS = 16  # past this, starting a worker costs more than its share of the joins
_LEAN_OBJECT_STORE_BYTES = 256 << 20  # it holds only the broadcast tables
# Without these, glibc hands each task's arrays back to the kernel, and the next task faults them in again.
_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(128 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
_LONGEST_TEMP_PARENT = 28  # Ray's socket paths leave 43 characters for its temp folder


@contextmanager
def quiet_init(**environment: str) -> Iterator[None]:
    """Keep a `ray.init` inside this block from reporting usage, or uploading the working folder.

    Ray's processes inherit `environment`. The caller's own variables are restored afterwards.
    """
    from ray._private import ray_constants

    with (
        patch.dict(os.environ, environment, RAY_USAGE_STATS_ENABLED="0"),
        patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        yield


@contextmanager
def embedded_ray(*, lean: bool) -> Iterator[None]:
    """Start a private Ray for the length of a `with` block.

    Args:
        lean: Whether to leave out runtime environments. Ray then starts sooner, but Ray Data can't shuffle.
    """
    import ray
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    parent = tempfile.gettempdir()
    folder = tempfile.mkdtemp(prefix="ray-", dir=parent if len(parent) <= _LONGEST_TEMP_PARENT else "/tmp")
    with ExitStack() as cleanup:
        # Ray keeps the first token that it sees, which would lock the program out of its own clusters.
        forget_token = AuthenticationTokenLoader.instance().reset_cache
        forget_token()
        cleanup.callback(forget_token)
        cleanup.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))  # loopback only
        started: list[int] = []
        cleanup.callback(_stop, started, folder)
        # Ray wants a port even for agents that aren't started. Holding it keeps strangers from answering.
        unanswered = cleanup.enter_context(socket.socket())
        unanswered.bind(("127.0.0.1", 0))
        # Interrupted halfway through its start, Ray's core crashes the process when it exits.
        # Without a token of ours, Ray would write one to the home folder.
        with (
            interrupt_deferred(),
            quiet_init(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_TOKEN=secrets.token_hex(32)),
            _quiet_start(lean, unanswered.getsockname()[1], started),
            _start_errors(),
        ):
            ray.init(
                address="local",
                num_cpus=max(1, min(int(ray._private.utils.get_num_cpus()), _MOST_WORKERS)),
                object_store_memory=_LEAN_OBJECT_STORE_BYTES if lean else None,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=folder,
                # Nothing here reads either, and the driver would wait for its last task events as it ends.
                _system_config={"enable_metrics_collection": False, "task_events_report_interval_ms": 0},
            )
        yield


@contextmanager
def _start_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Ray raises plain Exception among others
        raise ClusterError(f"Ray could not start: {error}") from error


@contextmanager
def _quiet_start(lean: bool, port: int, started: list[int]) -> Iterator[None]:
    """Patch Ray so that it starts only the processes that tasks need.

    Args:
        lean: Whether to leave out the agent for runtime environments too.
        port: A port where nothing answers, to give for each agent that is left out.
        started: This list gets the id of each process that Ray starts.
    """
    from ray._private import node, ray_constants, services, utils

    # The raylet insists on its agents. `cat` stands in: it waits on the raylet's pipe, and ends with it.
    stand_in = 'sh -c "exec cat"'
    flags = {"dashboard_agent_command": stand_in}
    flags |= dict.fromkeys(
        ["metrics-agent-port", "metrics_export_port", "dashboard_agent_listen_port"], str(port)
    )
    if lean:
        flags |= {"runtime_env_agent_command": stand_in, "runtime_env_agent_port": str(port)}
    start_process = services.start_ray_process

    def start(command: list[str], kind: str, *args: Any, **kwargs: Any) -> Any:
        if kind == ray_constants.PROCESS_TYPE_RAYLET:
            # If a flag is given twice, the last one counts.
            command = [*command, *(f"--{name}={value}" for name, value in flags.items())]
            kwargs["env_updates"] = (kwargs.get("env_updates") or {}) | _KEEP_FREED_MEMORY
        # The process inherits a mask that blocks SIGTERM. Otherwise a signal to the whole group would end it
        # first, and our own stop would wait for it. Only the reaper must get the signal: its handler is what
        # ends Ray after a kill -9, on systems where the kernel doesn't.
        blocked = set() if kind == ray_constants.PROCESS_TYPE_REAPER else {signal.SIGTERM}
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
        try:
            info = start_process(command, kind, *args, **kwargs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        started.append(info.process.pid)
        return info

    with ExitStack() as patches:
        # The API server asks the cloud metadata addresses where it runs, and has no switch.
        for starter in ("start_api_server", "start_monitor", "start_log_monitor"):
            patches.enter_context(patch.object(node.Node, starter, lambda *args, **kwargs: None))
        patches.enter_context(patch.object(services, "start_ray_process", start))
        # SIGTERM stays with the program, or with Dagster, which ends a run in good order.
        patches.enter_context(patch.object(utils, "set_sigterm_handler", lambda handler: None))
        patches.enter_context(patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True))
        yield


@interrupt_deferred()
def _stop(started: list[int], folder: str) -> None:
    """Kill Ray's processes and remove its folder. Nothing there is worth the second of a graceful stop."""
    import psutil
    import ray
    from ray._private import node

    def kill(*args: object, **kwargs: object) -> None:
        while started:
            with suppress(psutil.NoSuchProcess):
                root = psutil.Process(started.pop())
                root.suspend()  # or it would replace the workers as they die
                for process in [*root.children(recursive=True), root]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                root.wait()

    try:
        with patch.object(node.Node, "kill_all_processes", kill):
            ray.shutdown()
    finally:
        kill()
        shutil.rmtree(folder, ignore_errors=True)
