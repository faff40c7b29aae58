"""Keeps host names, addresses and process ids out of signals and of names taken from paths."""

import re

import numpy as np

from movielens_assets.common.arrays import Array

_ADDRESS = r"(?<![\d.])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)|\bip-(?:\d{1,3}-){3}\d{1,3}"
_IDENTITY = re.compile(
    r"(?:^|[/_. -])(?:p?pids?|process[_ -]?id|host|host[_ -]?name|ip|ip[_ -]?addr(?:ess)?)$", re.IGNORECASE
)
_MEASURE = re.compile(r"reward|return|score|loss|error|accuracy|success|length", re.IGNORECASE)
# TensorBoard's writers end a file's name with the host and process, and a default folder's with the host.
_EVENT_FILE = re.compile(r"(tfevents(?:\.\d{9,})?)\.(?!\d{9,}(?:/|$))[^/]+")
_EVENT_FOLDER = re.compile(r"([A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d)_[^/]+")


def names_machine(column: str) -> bool:
    """Whether the name is that of a host, an address or a process. `reward/pid` is a controller's reward."""
    return bool(re.search(_ADDRESS, column) or (_IDENTITY.search(column) and not _MEASURE.search(column)))


def identifies_machine(column: str, values: Array) -> bool:
    """An id is a whole number from 0 up, so other values are measurements whatever their name."""
    return names_machine(column) and bool(
        re.search(_ADDRESS, column) or not ((values < 0) | (values > np.floor(values))).any()
    )


def public_name(path: str) -> str:
    """A path, or part of one, as outputs may show it."""
    path = path.encode(errors="replace").decode()
    return re.sub(_ADDRESS, "*", _EVENT_FOLDER.sub(r"\1", _EVENT_FILE.sub(r"\1.*", path)))
