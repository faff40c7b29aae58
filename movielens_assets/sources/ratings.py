"""Streams a source's ratings as blocks that any thread can parse."""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from movielens_assets.arrays import Array
from movielens_assets.errors import SourceError
from movielens_assets.sources import limits, numbers, times
from movielens_assets.sources.chunks import CHUNK_BYTES, Chunk, chunks
from movielens_assets.sources.columns import MOVIE_ID, USER_ID, Kind
from movielens_assets.sources.files import SourceFile, SourceFiles
from movielens_assets.sources.layout import find_layout
from movielens_assets.sources.parquet import batches, is_parquet
from movielens_assets.tabular.delimited import Columns
from movielens_assets.tabular.lines import COMMENT, cells, filled_lines
from movielens_assets.tabular.rows import TextLayout

_TIME = ("timestamp", "unixtimestamp", "unixtime", "ratingtimestamp", "tstamp", "ts", "datetime", "ratedat")
_NAMES = {
    "user_id": USER_ID,
    "movie_id": MOVIE_ID,
    "rating": ("rating", "ratings", "stars", "score", "rate"),
    "timestamp": (*_TIME, "createdat", "time", "ratingdate", "date"),
}
_KIND = Kind(_NAMES, required=tuple(_NAMES), unnamed={4: tuple(_NAMES)}, numeric=True)
_TYPES = {"user_id": pa.int64(), "movie_id": pa.int64(), "rating": pa.float32(), "timestamp": pa.int64()}


@dataclass(frozen=True)
class Ratings:
    """Valid ratings in file order. The arrays may be read-only."""

    user_id: Array
    movie_id: Array
    rating: Array
    timestamp: Array


@dataclass(frozen=True)
class RatingBlock:
    # The share of all ratings input that has been read, this block included.
    fraction: float
    _parse: Callable[[], Ratings] = field(repr=False)

    def parse(self) -> Ratings:
        """Safe on any thread. A block of blank lines gives empty arrays."""
        return self._parse()


def rating_blocks(source: SourceFiles) -> Iterator[RatingBlock]:
    total, done = max(1, sum(file.size for file in source.ratings)), 0
    empty = []
    for file in source.ratings:
        share = None
        for parse, share in _parsers(file, CHUNK_BYTES):
            yield RatingBlock((done + share * file.size) / total, parse)
        done += file.size
        if share is None:
            empty.append(file)
    if len(empty) == len(source.ratings):
        what = empty[0] if len(empty) == 1 else f"{empty[0]}, like every other ratings file,"
        raise SourceError(f"{what} is empty: expected rows of {', '.join(_NAMES)}, but found no rating.")
    for file in empty:
        logging.getLogger("movielens_assets").info("%s holds no rating.", file)


def first_ratings(file: SourceFile) -> Ratings | None:
    return next((parse() for parse, _ in _parsers(file, limits.LINE_BYTES)), None)


def _parsers(file: SourceFile, size: int) -> Iterator[tuple[Callable[[], Ratings], float]]:
    """Nothing if the file has no row."""
    if is_parquet(file):
        for batch, share in batches(file, _KIND, limits.RATINGS_BYTES):
            yield partial(batch.convert, _convert), share
        return
    layout, has_rows = None, False
    for chunk, share in chunks(file, size, limits.RATINGS_BYTES):
        if layout is None:
            if not (found := find_layout(chunk, _KIND)):
                continue
            layout, chunk = found
        if has_rows := has_rows or _has_rows(chunk, layout):
            yield partial(_parse_text, chunk, layout), share


def _has_rows(chunk: Chunk, layout: TextLayout) -> bool:
    texts = (line.text for line in filled_lines(chunk.data, chunk.start) if not line.text.startswith(COMMENT))
    return any(tuple(cells(text, layout.separator)) != layout.header for text in texts)


def _parse_text(chunk: Chunk, layout: TextLayout) -> Ratings:
    parts = chunk.read(layout, _convert, _likely_types(layout))
    if not chunk.data.endswith((b"\n", b"\r")):
        _refuse_cut_date(chunk, layout)
    if len(parts) == 1:
        return parts[0]
    empty = {name: np.empty(0, np.float32 if name == "rating" else np.int64) for name in _NAMES}
    return Ratings(
        *(np.concatenate([empty[name], *(getattr(part, name) for part in parts)]) for name in _NAMES)
    )


def _likely_types(layout: TextLayout) -> dict[str, pa.DataType]:
    """The columns whose first values are plain numbers, which Arrow converts as it splits."""
    sample = [row for row in layout.sample if len(row) >= len(layout.header)]
    return {
        name: kind
        for name, kind in _TYPES.items()
        if all(
            re.fullmatch(r"[-0-9.]+" if name == "rating" else "[0-9]+", row[layout.columns[name]])
            for row in sample
        )
    }


def _refuse_cut_date(chunk: Chunk, layout: TextLayout) -> None:
    """A number that is cut short falls before 1990, but what is left of a date may still be one."""
    position = layout.columns["timestamp"]
    if position == len(layout.header) - 1 and layout.sample:
        first, last = layout.sample[0][-1], chunk.data.rpartition(layout.separator.encode())[2].strip()
        is_iso = re.match(r"\d{4}-\d\d-\d\d.\d\d:\d\d:\d\d", first)
        has_zone = re.search(r"[-+]\d\d:?\d\d$", first)
        whole = rb".{19,}([-+]\d\d:?\d\d|Z)\W*" if has_zone else rb".{19,}"
        if is_iso and re.match(rb"\d{4}-", last) and not re.fullmatch(whole, last):
            raise chunk.error(len(chunk.data), f"timestamp {last.decode(errors='replace')!r} is cut short.")


def _convert(columns: Columns) -> Ratings:
    return Ratings(
        numbers.ids(columns["user_id"], "user_id"),
        numbers.ids(columns["movie_id"], "movie_id"),
        numbers.stars(columns["rating"]),
        times.seconds(columns["timestamp"]),
    )
