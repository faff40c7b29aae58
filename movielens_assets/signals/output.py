"""Writes results to files, each of which appears whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.text import inert
from movielens_assets.signals.discovery import PathLike
from movielens_assets.signals.ranking import Standing
from movielens_assets.signals.statistics import Curve

_NUMBERS = ["x", "mean", "std", "min", "max", "n", "median", "ci_low", "ci_high"]
SCORE_COLUMNS = ["n", "iqm", "iqm_low", "iqm_high", "mean", "std", "ci_low", "ci_high", "median"]
SCORE_COLUMNS += ["min", "max", "tail_mean", "first_end", "last_end"]
_CHANCES = ["probability", "probability_low", "probability_high"]


@contextmanager
def replacing(path: PathLike) -> Iterator[TextIO]:
    target = Path(path)
    if target.exists() and not target.is_file():  # such as /dev/stdout
        with target.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with draft.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _number_cells(values: Array) -> list[str]:
    return ["" if text == "nan" else text.removesuffix(".0") for text in map(repr, values.tolist())]


def _name_cells(*names: str) -> str:
    """Always quoted, so that a spreadsheet that splits at `;` finds no cell inside a name."""
    return ",".join('"' + inert(name).replace('"', '""') + '"' for name in names)


def write_csv(curves: Iterable[Curve], path: PathLike) -> None:
    """One row for each group, signal and x."""
    with replacing(path) as stream:
        stream.write(",".join(["group", "signal", *_NUMBERS]) + "\n")
        for curve in curves:
            names = _name_cells(curve.group, curve.signal)
            columns = [_number_cells(getattr(curve, name)) for name in _NUMBERS]
            stream.writelines(f"{names},{','.join(row)}\n" for row in zip(*columns, strict=True))


def write_scores(standings: Iterable[Standing], path: PathLike) -> None:
    """One row for each signal and group, as `rank` gives them."""
    with replacing(path) as stream:
        stream.write(",".join(["group", "signal", *SCORE_COLUMNS, "better", "versus", *_CHANCES]) + "\n")
        for standing in standings:
            score = standing.score
            numbers = _number_cells(np.array([getattr(score, name) for name in SCORE_COLUMNS]))
            chances = _number_cells(np.array([getattr(standing, name) for name in _CHANCES]))
            row = [
                _name_cells(score.group, score.signal),
                *numbers,
                standing.better,
                _name_cells(standing.versus),
                *chances,
            ]
            stream.write(",".join(row) + "\n")
