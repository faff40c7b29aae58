"""Starting, watching and ending the processes of a test."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil


def wait_for(condition, seconds=180, every=0.05):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(every)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Family:
    """A process and all that descends from it, even once orphaned: each inherits a session of its own."""

    def __init__(self, arguments, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        # A test runner in the background ignores Ctrl-C, and its children would inherit that.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        self.process = subprocess.Popen(
            [*map(str, arguments)], env=os.environ | (env or {}), start_new_session=True, **options
        )
        self._seen = {psutil.Process(self.process.pid)}

    def members(self):
        with suppress(psutil.NoSuchProcess):
            self._seen.update(psutil.Process(self.process.pid).children(recursive=True))
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.getsid(process.pid) == self.process.pid:
                    self._seen.add(process)
        alive = []
        for process in self._seen:
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive

    def titled(self, text):
        found = []
        for process in self.members():
            with suppress(psutil.Error):
                if text in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def command_line_of(self, text):
        """Waits for such a process."""
        return " ".join(wait_for(lambda: self.titled(text), every=0.005)[0].cmdline())

    def listening_addresses(self, title):
        found = set()
        for process in self.titled(title):
            with suppress(psutil.Error):  # a run's process may end at any moment
                found |= {link.laddr.ip for link in process.net_connections() if link.status == "LISTEN"}
        return found

    def kill(self):
        for process in self.members():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


@contextmanager
def started(*arguments, **options):
    family = Family(arguments, **options)
    try:
        yield family
    finally:
        family.kill()
