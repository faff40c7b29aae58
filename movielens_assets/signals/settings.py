"""A run's settings (hyper-parameters), read from the file beside it, and groups made from them."""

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

_FILES = ("params.json", "hparams.yaml", "config.json")  # Tune and d3rlpy, Lightning, Spinning Up
Settings = dict[str, str]
_UNSET = "?"
_INCIDENTAL = re.compile(r"seed|gpu|device", re.IGNORECASE)


def settings_near(logs: Sequence[Path], top: Path) -> list[Path]:
    """The settings beside or above the logs, up to `top`. MLflow's are a folder with a file for each."""
    folders = sorted({top / folder for log in logs for folder in log.relative_to(top).parents})
    files = [path for folder in folders for name in _FILES if (path := folder / name).is_file()]
    return files + [f / "params" for f in folders if (f / "params").is_dir() and (f / "metrics").is_dir()]


def _canonical(value: Any) -> str:
    """One text for each value, so that YAML's `1e-3` and JSON's `0.001` are the same setting."""
    if isinstance(value, list):
        return f"[{', '.join(map(_canonical, value))}]"
    text = str(value).strip()
    with suppress(ValueError):
        return str(int(text))
    with suppress(ValueError):
        return repr(float(text)).removesuffix(".0")
    return {"true": "true", "false": "false", "none": "none", "null": "none"}.get(text.lower(), text)


def _flattened(tree: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}".replace("/", "."), _canonical(value)


def read_settings(path: Path) -> Settings | None:
    """Nested keys are joined with `.`. None if the file is unreadable."""
    import yaml  # type: ignore[import-untyped]

    try:
        if path.is_dir():
            files = [file for file in path.rglob("*") if file.is_file()]
            tree = {file.relative_to(path).as_posix(): file.read_text(encoding="utf-8") for file in files}
        elif path.suffix == ".json":
            tree = json.loads(path.read_bytes())
        else:  # this loader builds only text, lists and dicts, and passes over Lightning's Python tags
            tree = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
        return dict(_flattened(tree)) if isinstance(tree, dict) else None
    except (OSError, ValueError, RecursionError, yaml.YAMLError):
        return None


def _value_of(key: str, settings: Settings) -> str:
    """`lr` also finds `optimizer.lr`, unless that leaves a choice."""
    key = key.replace("/", ".")
    found = (
        {key: settings[key]}
        if key in settings
        else {k: v for k, v in settings.items() if k.endswith(f".{key}")}
    )
    if len(set(found.values())) > 1:
        raise SignalsError(f"The setting {key!r} may be any of {', '.join(found)}. Name one in full.")
    return next(iter(found.values()), _UNSET)


def _varying(runs: Sequence[Run]) -> dict[str, int]:
    """The settings that differ between the runs, each with its number of values."""
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    counts = {key: len({run.settings[key] for run in runs if key in run.settings}) for key in keys}
    return {key: count for key, count in counts.items() if count > 1}


def _folders_of_seeds(runs: Sequence[Run]) -> list[str]:
    return [
        folder
        for folder, count in Counter(run.name.rpartition("/")[0] or "." for run in runs).items()
        if count > 1
    ]


def _order(value: str) -> tuple[bool, float, object]:
    with suppress(ValueError):
        return False, float(value), natural_order(value)
    return True, value == _UNSET, natural_order(value)


def regrouped(groups: Sequence[Group], keys: Sequence[str]) -> list[Group]:
    """The runs of all the groups, pooled by their values of `keys`, in the order of those values."""
    prefix = len(groups) > 1
    runs = [replace(run, name=f"{g.name}/{run.name}") if prefix else run for g in groups for run in g.runs]
    pools = defaultdict(list)
    for run in runs:
        pools[tuple(_value_of(key, run.settings) for key in keys)].append(run)
    varying = _varying(runs)
    for index, key in enumerate(keys):
        if runs and all(values[index] == _UNSET for values in pools):
            raise SignalsError(
                f"No run has a setting named {key!r}. Those that differ are: {', '.join(varying) or 'none'}."
                if any(run.settings for run in runs)
                else "No run has a readable params.json, hparams.yaml or config.json beside it."
            )
    # A setting with a value for each run is a name or a path.
    swept = {
        key
        for key, count in varying.items()
        if count < sum(key in run.settings for run in runs) and not _INCIDENTAL.search(key)
    }
    result = []
    warnings = [warning for group in groups for warning in group.warnings]
    for values in sorted(pools, key=lambda values: list(map(_order, values))):
        name = public_name(", ".join(f"{key}={value}" for key, value in zip(keys, values, strict=True)))
        if _UNSET in values:
            warnings.append(f"{name}: found no such setting for {', '.join(r.name for r in pools[values])}.")
        elif others := [key for key in _varying(pools[values]) if key in swept]:
            warnings.append(
                f"{name}: its runs also differ in {', '.join(others)}, so they aren't only seeds."
            )
        elif len(folders := _folders_of_seeds(pools[values])) > 1:
            warnings.append(
                f"{name}: pools the seeds of {', '.join(folders)}, which may be different experiments."
            )
        result.append(Group(name, pools[values], warnings))
        warnings = []
    return result or list(groups)
