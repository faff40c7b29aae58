"""Writes tables of scores or recommendations to files that people open."""

import csv
import os
from pathlib import Path
from typing import TYPE_CHECKING

from movielens_assets.common.files import replacing
from movielens_assets.common.text import inert

if TYPE_CHECKING:
    import pandas as pd


def write_table(frame: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    """Write a table as Parquet if the file's name ends in `.parquet`, and as CSV otherwise.

    If writing fails, an earlier file of that name stays intact.
    """
    with replacing(path) as file:
        if Path(path).suffix == ".parquet":
            file.write(frame.to_parquet(index=False))
        else:
            file.write(as_csv(frame))


def as_csv(frame: "pd.DataFrame") -> bytes:
    """Encode a table as CSV in which no text can act as a spreadsheet's formula."""
    text_columns = frame.select_dtypes(exclude=["number", "bool"]).columns
    safe = frame.assign(**{name: frame[name].map(inert) for name in text_columns})
    # Text is quoted, so that a spreadsheet that splits at `;` finds no cell inside a name.
    return safe.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC).encode()
