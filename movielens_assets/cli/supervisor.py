"""Runs a server for as long as the process that started this one lives, however that process ends.

`python -m movielens_assets.cli.supervisor COMMAND...` starts the command, and waits for its own standard
input to close. The kernel closes that pipe even if the parent is killed with `kill -9`.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

SECONDS_TO_STOP = 20


def main(command: list[str]) -> None:
    """Run the command until it ends or the parent does, and then end every process that it started."""
    # A terminal sends these to the parent too, which then closes the pipe.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    parent_ended = threading.Event()

    def wait_for_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        parent_ended.set()

    threading.Thread(target=wait_for_parent, daemon=True).start()
    # The server's processes are noted as they appear, since they can't be found once it has died.
    family: set[psutil.Process] = set()
    while True:
        with suppress(psutil.NoSuchProcess):
            family = {each for each in family if each.is_running()}
            family |= set(psutil.Process(server.pid).children(recursive=True))
        if server.poll() is not None or parent_ended.wait(1):
            break

    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(SECONDS_TO_STOP)
    for process in [server, *family]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


if __name__ == "__main__":
    main(sys.argv[1:])
