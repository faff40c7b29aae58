"""This module reads the runs' settings (hyper-parameters), and groups the runs by them."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from movielens_assets.common.text import natural_order
from movielens_assets.signals.model import Group, Run, SignalsError
from movielens_assets.signals.privacy import public_name

Settings = dict[str, str]

# Tune and d3rlpy write the first of these, Lightning the second and Spinning Up the third.
_FILE_NAMES = ("params.json", "hparams.yaml", "config.json")
_CONSTANTS = {"true": "true", "false": "false", "none": "none", "null": "none"}
_UNSET = "?"
# Runs that differ only in such settings are still repeats of one experiment.
_INCIDENTAL = re.compile(r"seed|gpu|device", re.IGNORECASE)


def find_settings(logs: Sequence[Path], top: Path) -> list[Path]:
    """List the files of settings beside or above the logs, up to the folder `top`.

    MLflow's settings are the folder `params`, which has a file for each.
    """
    folders = sorted({top / folder for log in logs for folder in log.relative_to(top).parents})
    found = []
    for folder in folders:
        found += [folder / name for name in _FILE_NAMES if (folder / name).is_file()]
        if (folder / "params").is_dir() and (folder / "metrics").is_dir():
            found.append(folder / "params")
    return found


def _canonical_text(value: Any) -> str:
    """Spell a value in one way, so that YAML's `1e-3` and JSON's `0.001` are the same setting."""
    if isinstance(value, list):
        return f"[{', '.join(map(_canonical_text, value))}]"
    text = str(value).strip()
    with suppress(ValueError):
        return str(int(text))
    with suppress(ValueError):
        return repr(float(text)).removesuffix(".0")
    return _CONSTANTS.get(text.lower(), text)


def _flatten(tree: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the name and value of each setting in nested dicts. Nested keys are joined with a dot."""
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}".replace("/", "."), _canonical_text(value)


def read_settings(path: Path) -> Settings | None:
    """Read a JSON file, a YAML file or MLflow's `params` folder. Return None if it is unreadable."""
    import yaml

    try:
        if path.is_dir():
            files = [file for file in path.rglob("*") if file.is_file()]
            tree = {file.relative_to(path).as_posix(): file.read_text(encoding="utf-8") for file in files}
        elif path.suffix == ".json":
            tree = json.loads(path.read_bytes())
        else:
            # This loader builds only text, lists and dicts, and passes over Lightning's Python tags.
            tree = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
        return dict(_flatten(tree)) if isinstance(tree, dict) else None
    except (OSError, ValueError, RecursionError, yaml.YAMLError):
        return None


def _look_up(key: str, settings: Settings) -> str:
    """Return a setting's value. `lr` also finds `optimizer.lr`, unless several such settings disagree."""
    key = key.replace("/", ".")
    if key in settings:
        return settings[key]
    nested = {name: value for name, value in settings.items() if name.endswith(f".{key}")}
    if len(set(nested.values())) > 1:
        raise SignalsError(f"The setting {key!r} may be any of {', '.join(nested)}. Name one in full.")
    return next(iter(nested.values()), _UNSET)


def _varying_settings(runs: Sequence[Run]) -> dict[str, int]:
    """Return the settings that differ between the runs, each with its number of values."""
    values_of = defaultdict(set)
    for run in runs:
        for key, value in run.settings.items():
            values_of[key].add(value)
    return {key: len(values) for key, values in values_of.items() if len(values) > 1}


def _swept_settings(runs: Sequence[Run]) -> set[str]:
    """Return the settings that the sweep varies on purpose."""
    swept = set()
    for key, value_count in _varying_settings(runs).items():
        # A setting with another value in each run is a name or a path.
        is_unique = value_count == sum(key in run.settings for run in runs)
        if not is_unique and not _INCIDENTAL.search(key):
            swept.add(key)
    return swept


def _value_order(value: str) -> tuple[bool, float, object]:
    """Return a sort key that puts numbers first, then text, and an unset value last."""
    with suppress(ValueError):
        return False, float(value), natural_order(value)
    return True, value == _UNSET, natural_order(value)


def _check_setting_exists(key: str, runs: Sequence[Run]) -> None:
    """Raise an error if no run has a setting."""
    if any(_look_up(key, run.settings) != _UNSET for run in runs):
        return
    if not any(run.settings for run in runs):
        raise SignalsError("No run has a readable params.json, hparams.yaml or config.json beside it.")
    varying = ", ".join(_varying_settings(runs)) or "none"
    raise SignalsError(f"No run has a setting named {key!r}. Those that differ are: {varying}.")


def _pooling_warning(values: tuple[str, ...], runs: Sequence[Run], swept: set[str]) -> str | None:
    """Say why the runs that share these values may not be repeats of one experiment, if there is a reason."""
    if _UNSET in values:
        return f"found no such setting for {', '.join(run.name for run in runs)}."
    differing = [key for key in _varying_settings(runs) if key in swept]
    if differing:
        return f"its runs also differ in {', '.join(differing)}, so they aren't only seeds."
    run_counts = Counter(run.name.rpartition("/")[0] or "." for run in runs)
    folders = [folder for folder, count in run_counts.items() if count > 1]
    if len(folders) > 1:
        return f"pools the seeds of {', '.join(folders)}, which may be different experiments."
    return None


def group_by_settings(groups: Sequence[Group], keys: Sequence[str]) -> list[Group]:
    """Pool the runs of all the groups, and make one group for each combination of the values of `keys`.

    The new groups are in the order of those values. The first one carries the old groups' warnings.
    """
    if len(groups) > 1:
        runs = [replace(run, name=f"{group.name}/{run.name}") for group in groups for run in group.runs]
    else:
        runs = [run for group in groups for run in group.runs]
    if not runs:
        return list(groups)
    for key in keys:
        _check_setting_exists(key, runs)

    pools = defaultdict(list)
    for run in runs:
        pools[tuple(_look_up(key, run.settings) for key in keys)].append(run)
    swept = _swept_settings(runs)
    new_groups = []
    for values in sorted(pools, key=lambda values: [_value_order(value) for value in values]):
        name = public_name(", ".join(f"{key}={value}" for key, value in zip(keys, values, strict=True)))
        warning = _pooling_warning(values, pools[values], swept)
        new_groups.append(Group(name, pools[values], [f"{name}: {warning}"] if warning else []))
    new_groups[0].warnings[:0] = [warning for group in groups for warning in group.warnings]
    return new_groups
