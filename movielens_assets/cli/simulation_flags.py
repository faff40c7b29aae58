"""Holds what the commands `evaluate` and `simulate` share."""

import sys
from collections.abc import Iterable
from typing import Any

# These two options of `SimulationOptions` have flags that are spelled differently. Pass this to `flags_of`.
SIMULATION_FLAGS: dict[str, dict[str, Any]] = {
    "visits": {"names": ["--episodes"]},
    "show_refusals": {"names": ["--show-refusals/--hide-refusals"]},
}


def allow_local_policies(names: Iterable[str]) -> None:
    """Let a `module:function` be found in the current folder, as `python -m` would."""
    if any(":" in name for name in names):
        sys.path.insert(0, "")
