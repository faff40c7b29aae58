"""This module keeps host names, addresses and process ids out of the signals and out of names from paths."""

import re

import numpy as np

from movielens_assets.common.arrays import Array

_ADDRESS = re.compile(r"(?<![\d.])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)|\bip-(?:\d{1,3}-){3}\d{1,3}")
_IDENTITY = re.compile(
    r"(?:^|[/_. -])(?:p?pids?|process[_ -]?id|host|host[_ -]?name|ip|ip[_ -]?addr(?:ess)?)$", re.IGNORECASE
)
_MEASURE = re.compile(r"reward|return|score|loss|error|accuracy|success|length", re.IGNORECASE)
# TensorBoard's writers end a file's name with the host and process, and a default folder's with the host.
_EVENT_FILE = re.compile(r"(tfevents(?:\.\d{9,})?)\.(?!\d{9,}(?:/|$))[^/]+")
_EVENT_FOLDER = re.compile(r"([A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d)_[^/]+")


def is_machine_name(column: str) -> bool:
    """Tell whether a column's name suggests a host, an address or a process.

    `reward/pid` doesn't, because it is the reward of a PID controller.
    """
    if _ADDRESS.search(column):
        return True
    return bool(_IDENTITY.search(column)) and not _MEASURE.search(column)


def identifies_machine(column: str, values: Array) -> bool:
    """Tell whether a column would reveal a machine, by its name or by its values."""
    if not is_machine_name(column):
        return False
    if _ADDRESS.search(column):
        return True
    # An id is a whole number from 0 up, so other values are measurements whatever their name.
    numbers = values[np.isfinite(values)]
    return bool(((numbers >= 0) & (numbers == np.floor(numbers))).all())


def valid_unicode(text: str) -> str:
    """Replace what UTF-8 can't encode, such as the undecodable bytes of a file's name."""
    return text.encode(errors="replace").decode()


def public_name(path: str) -> str:
    """Remove hosts, process ids and addresses from a path, or a part of one, so that outputs may show it."""
    name = valid_unicode(path)
    name = _EVENT_FILE.sub(r"\1.*", name)
    name = _EVENT_FOLDER.sub(r"\1", name)
    return _ADDRESS.sub("*", name)
