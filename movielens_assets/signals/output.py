"""This module writes curves and scores as CSV files, each of which appears whole or not at all."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.files import replacing
from movielens_assets.common.text import inert
from movielens_assets.signals.discovery import PathLike
from movielens_assets.signals.ranking import Standing
from movielens_assets.signals.statistics import Curve

_CURVE_COLUMNS = ["x", "mean", "std", "min", "max", "n", "median", "ci_low", "ci_high"]
SCORE_COLUMNS = [
    "n",
    "iqm",
    "iqm_low",
    "iqm_high",
    "mean",
    "std",
    "ci_low",
    "ci_high",
    "median",
    "min",
    "max",
    "tail_mean",
    "first_end",
    "last_end",
]
_PROBABILITY_COLUMNS = ["probability", "probability_low", "probability_high"]

# These begin the two kinds of file, and tell them from a file that the user wrote.
CURVES_OPENING = ",".join(["group", "signal", *_CURVE_COLUMNS])
SCORES_OPENING = ",".join(["group", "signal", *SCORE_COLUMNS])


@contextmanager
def atomic_writer(path: PathLike) -> Iterator[TextIO]:
    """Open a text file for writing. It replaces the file at `path` only if the block succeeds."""
    Path(path).resolve().parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as binary:
        text = io.TextIOWrapper(binary, encoding="utf-8", newline="")
        try:
            yield text
        finally:
            text.detach()  # which flushes it, and leaves the file for `replacing` to close


def _number_cells(values: Array) -> list[str]:
    """Format numbers exactly. NaN becomes an empty cell."""
    texts = map(repr, values.tolist())
    return ["" if text == "nan" else text.removesuffix(".0") for text in texts]


def _name_cell(name: str) -> str:
    """Quote a name. Every name is quoted, so that a spreadsheet that splits at `;` finds no cell in it."""
    escaped = inert(name).replace('"', '""')
    return f'"{escaped}"'


def write_csv(curves: Iterable[Curve], path: PathLike) -> None:
    """Write curves as a CSV file, with one row for each group, signal and x.

    Args:
        curves: The curves that `aggregate` returned.
        path: The file to write or replace.

    Example:
        >>> write_csv(aggregate(groups), "curves.csv")
    """
    with atomic_writer(path) as stream:
        stream.write(CURVES_OPENING + "\n")
        for curve in curves:
            names = f"{_name_cell(curve.group)},{_name_cell(curve.signal)}"
            columns = [_number_cells(getattr(curve, name)) for name in _CURVE_COLUMNS]
            stream.writelines(f"{names},{','.join(row)}\n" for row in zip(*columns, strict=True))


def write_scores(standings: Iterable[Standing], path: PathLike) -> None:
    """Write a ranking as a CSV file, with one row for each signal and group.

    Args:
        standings: The standings that `rank` returned.
        path: The file to write or replace.

    Example:
        >>> write_scores(rank(final_scores(groups)), "scores.csv")
    """
    with atomic_writer(path) as stream:
        stream.write(",".join([SCORES_OPENING, "better", "versus", *_PROBABILITY_COLUMNS, "diverged"]) + "\n")
        for standing in standings:
            score = standing.score
            row = [
                _name_cell(score.group),
                _name_cell(score.signal),
                *_number_cells(np.array([getattr(score, name) for name in SCORE_COLUMNS])),
                standing.better,
                _name_cell(standing.versus),
                *_number_cells(np.array([getattr(standing, name) for name in _PROBABILITY_COLUMNS])),
                str(score.diverged),
            ]
            stream.write(",".join(row) + "\n")
