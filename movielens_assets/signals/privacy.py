"""Keeps host names, addresses and process ids out of signals and of names taken from paths."""

import re

_ADDRESS = r"(?<![\d.])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)|\bip-(?:\d{1,3}-){3}\d{1,3}"
_IDENTITY = re.compile(
    rf"{_ADDRESS}|(?:^|[/_. -])(?:p?pids?|process[_ -]?id|host|host[_ -]?name|ip|ip[_ -]?addr(?:ess)?)$",
    re.IGNORECASE,
)
# TensorBoard's writers end a file's name with the host and process, and a default folder's with the host.
_EVENT_FILE = re.compile(r"(tfevents(?:\.\d{9,})?)\.(?!\d{9,}(?:/|$))[^/]+")
_EVENT_FOLDER = re.compile(r"([A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d)_[^/]+")


def identifies_machine(column: str) -> bool:
    return _IDENTITY.search(column) is not None


def public_name(path: str) -> str:
    """A path, or part of one, as outputs may show it."""
    path = path.encode(errors="replace").decode()
    return re.sub(_ADDRESS, "*", _EVENT_FOLDER.sub(r"\1", _EVENT_FILE.sub(r"\1.*", path)))
