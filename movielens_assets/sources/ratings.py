"""Cuts a ratings file into blocks that any thread can parse into ratings."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.arrays import Array, strings, to_numpy
from movielens_assets.errors import SourceError
from movielens_assets.ids import id_keys
from movielens_assets.log_schema import LogSchema
from movielens_assets.sources import limits, numbers, times
from movielens_assets.sources.chunks import CHUNK_BYTES, Chunk, chunks
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.genres import or_empty
from movielens_assets.sources.labels import joined_labels, label_key
from movielens_assets.sources.layout import find_layout
from movielens_assets.sources.parquet import ParquetBlock, is_parquet, parquet_blocks
from movielens_assets.sources.roles import PROFILE, RatingsKind
from movielens_assets.tabular.delimited import Columns, Convert, T
from movielens_assets.tabular.lines import COMMENT, cells, filled_lines
from movielens_assets.tabular.rows import TextLayout

ID_ROLES = ("user_id", "movie_id")
_TYPES = {"user_id": pa.int64(), "movie_id": pa.int64(), "rating": pa.float32(), "timestamp": pa.int64()}


@dataclass(frozen=True)
class Ratings:
    """Valid ratings in file order, with each id as its key. The arrays may be read-only."""

    user_id: Array  # in a log without users, the second of the row's time
    movie_id: Array
    rating: Array
    timestamp: Array
    nanoseconds: Array | None = None  # None if all are 0
    propensity: Array | None = None
    event: Array | None = None  # the key of its label
    profile: Array | None = None  # the key of the row's `profile_columns`, joined into one text

    def columns(self) -> dict[str, Array]:
        return {
            each.name: values for each in fields(self) if (values := getattr(self, each.name)) is not None
        }


# Ratings, and the distinct ids of each role that is text, and the distinct profiles.
Parsed = tuple[Ratings, dict[str, pa.Array]]


@dataclass(frozen=True)
class _TextBlock:
    chunk: Chunk
    layout: TextLayout
    schema: LogSchema

    @property
    def header(self) -> Sequence[str]:
        return self.layout.header

    @property
    def positions(self) -> dict[str, int]:
        return self.layout.columns

    @property
    def opening(self) -> Columns:
        sample = [row for row in self.layout.sample if len(row) > max(self.positions.values())]
        return {role: strings([row[i] for row in sample]) for role, i in self.positions.items()}

    def convert(self, convert: Convert[T]) -> list[T]:
        has_text = (
            "event" in self.positions
            or self.schema.profile_columns
            or any(map(self.schema.is_text, ID_ROLES))
        )
        chunk = self.chunk.as_utf8() if has_text else self.chunk
        parts = chunk.read(self.layout, convert, self._likely_types())
        if not chunk.data.endswith((b"\n", b"\r")):
            _refuse_cut_date(chunk, self.layout)
        return parts

    def _likely_types(self) -> dict[str, pa.DataType]:
        """The columns whose first values are plain numbers, which Arrow converts as it splits."""
        return {
            role: _TYPES[role]
            for role, texts in self.opening.items()
            if role in _TYPES
            and not (role in ID_ROLES and self.schema.is_text(role))
            and all(re.fullmatch("[-0-9.]+" if role == "rating" else "[0-9]+", t) for t in texts.to_pylist())
        }


class RatingsFile:
    """One file under a schema. How it is read depends on no other file."""

    def __init__(self, file: SourceFile, schema: LogSchema) -> None:
        self.file = replace(file, encoding=schema.encoding)
        self.schema = schema

    def parsers(
        self, size: int | None = None, refused: tuple[Sequence[float], str] | None = None
    ) -> Iterator[tuple[Callable[[], list[Parsed]], float]]:
        """A parser for each block, and the share of the file read. `refused` is ratings, and the cause."""
        for block, share in self._blocks(size or CHUNK_BYTES):
            is_rated = "rating" in block.positions or self.schema.events or self.schema.given("rating")
            if "event" in block.positions and not is_rated:
                raise self._no_events(block.header[block.positions["event"]])
            yield partial(block.convert, partial(self._convert, refused=refused)), share

    @property
    def roles(self) -> dict[str, str]:
        """The name of the column that plays each role."""
        roles = {role: self._first.header[i] for role, i in self._first.positions.items()}
        if not times.is_time_of_day(self._first.opening["timestamp"]):
            roles.pop("date", None)
        return dict(sorted(roles.items(), key=lambda item: self._first.positions[item[0]]))

    @property
    def ignored(self) -> list[str]:
        used = {self._first.positions[role] for role in self.roles}
        return [name or f"column {i + 1}" for i, name in enumerate(self._first.header) if i not in used]

    def _blocks(self, size: int) -> Iterator[tuple[_TextBlock | ParquetBlock, float]]:
        """Nothing if the file has no row."""
        kind = RatingsKind.of(self.schema)
        if is_parquet(self.file):
            yield from parquet_blocks(self.file, kind, limits.RATINGS_BYTES)
            return
        layout, has_rows = None, False
        for chunk, share in chunks(self.file, size, limits.RATINGS_BYTES):
            if layout is None:
                if not (found := find_layout(chunk, kind)):
                    continue
                layout, chunk = found
            if has_rows := has_rows or _has_rows(chunk, layout):
                yield _TextBlock(chunk, layout, self.schema), share

    @cached_property
    def _first(self) -> _TextBlock | ParquetBlock:
        return next(self._blocks(limits.LINE_BYTES))[0]

    @cached_property
    def _clock(self) -> times.Clock:
        return times.Clock(self._first.opening["timestamp"], lambda: self._whole_column(_times))

    def _whole_column(self, pick: Convert[pa.Array]) -> Iterator[pa.Array]:
        return (column for block, _ in self._blocks(CHUNK_BYTES) for column in block.convert(pick))

    def _no_events(self, name: str) -> SourceError:
        found = self._whole_column(lambda columns: numbers.as_text(columns["event"]).drop_null().unique())
        labels = sorted({label for part in found for label in part.slice(0, 20).to_pylist()})[:20]
        table = ",".join(
            f"{label}=?" if re.fullmatch(r"[\w-]+", label) else f"{label!r}=?" for label in labels
        )
        return SourceError(
            f"{self.file}: the column {name!r} has the events {', '.join(labels)}. Give each a rating with "
            f'--set "events={{{table}}}", or make every row worth 1 with --set columns.rating=none.'
        )

    def _convert(self, columns: Columns, refused: tuple[Sequence[float], str] | None) -> Parsed:
        keys, texts = {}, {}
        for role in ID_ROLES:
            if role in columns and self.schema.is_text(role):
                texts[role], index = numbers.text_ids(columns[role], role, self.schema.ids == "text")
                keys[role] = id_keys(texts[role]).take(index)
            elif role in columns:
                keys[role] = numbers.ids(columns[role], role)
        if names := self.schema.profile_columns:
            profiles = joined_labels([columns[PROFILE + name] for name in names]).dictionary_encode()
            texts["profile"] = profiles.dictionary
            keys["profile"] = id_keys(profiles.dictionary).take(to_numpy(profiles.indices))
        if "event" in columns:
            labels = or_empty(numbers.as_text(columns["event"])).dictionary_encode()
            keys["event"] = id_keys(pc.utf8_lower(labels.dictionary)).take(to_numpy(labels.indices))
        rating = self._ratings(columns)
        if refused:
            numbers.refuse(
                np.isin(rating, np.array(refused[0], np.float32)), columns["rating"], "rating", refused[1]
            )
        seconds, nanoseconds = self._clock.read(_times(columns))
        propensity = numbers.propensities(columns["propensity"]) if "propensity" in columns else None
        users = keys.get("user_id", seconds)
        further = nanoseconds, propensity, keys.get("event"), keys.get("profile")
        return Ratings(users, keys["movie_id"], rating, seconds, *further), texts

    def _ratings(self, columns: Columns) -> Array:
        if "rating" in columns:
            return numbers.stars(columns["rating"])
        if not (events := self.schema.events):
            return np.ones(len(columns["movie_id"]), np.float32)
        ratings = {label_key(label): rating for label, rating in events.items()}

        def rating_of(label: str) -> float:
            if label_key(label) not in ratings:
                raise ValueError(f"is not among the recipe's events, which are {', '.join(sorted(events))}")
            return ratings[label_key(label)]

        return numbers.each_distinct(
            or_empty(numbers.as_text(columns["event"])), "event", rating_of, np.float32
        )


def _times(columns: Columns) -> pa.Array:
    if "date" in columns and times.is_time_of_day(columns["timestamp"]):
        return times.with_date(columns["date"], columns["timestamp"])
    return columns["timestamp"]


def _has_rows(chunk: Chunk, layout: TextLayout) -> bool:
    texts = (line.text for line in filled_lines(chunk.data, chunk.start) if not line.text.startswith(COMMENT))
    return any(tuple(cells(text, layout.separator)) != layout.header for text in texts)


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
