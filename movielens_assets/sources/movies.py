import csv

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes

from movielens_assets.arrays import strings, table_of, to_arrow
from movielens_assets.sources.source import Source

_FLAGS = "Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"


def read_movies(source: Source) -> pa.Table | None:
    if source.movies is None:
        return None
    with source.movies.open() as stream:
        lines = (
            str(from_bytes(stream.read(), cp_isolation=["utf_8", "cp1252", "utf_16"]).best())
            .strip()
            .split("\n")
        )
    if source.movies.name == "u.item":
        rows = [
            [r[0], r[1], "|".join(g for g, on in zip(_FLAGS.split(), r[6:], strict=True) if on == "1")]
            for r in (line.split("|") for line in lines)
        ]
    else:
        rows = [line.split("::") for line in lines] if "::" in lines[0] else list(csv.reader(lines[1:]))
    genres = [[g for g in row[2].split("|") if g and g != "(no genres listed)"] for row in rows]
    offsets = to_arrow(np.cumsum([0, *map(len, genres)], dtype=np.int32))
    return table_of(
        movie_id=np.array([int(row[0]) for row in rows]),
        title=strings([row[1].strip() for row in rows]),
        genres=pa.ListArray.from_arrays(offsets, strings([g for labels in genres for g in labels])),
    ).sort_by("movie_id")
