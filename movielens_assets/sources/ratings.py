"""Cuts a ratings file into blocks that any thread can parse into ratings."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import Array, strings, to_numpy
from movielens_assets.common.errors import SourceError
from movielens_assets.common.ids import IdTexts, id_keys
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources import limits, numbers, times
from movielens_assets.sources.chunks import CHUNK_BYTES, Chunk, chunks
from movielens_assets.sources.columns import header_key
from movielens_assets.sources.details import DETAIL, hash_rows
from movielens_assets.sources.files import SourceFile, UnsplittableError
from movielens_assets.sources.genres import or_empty
from movielens_assets.sources.labels import joined_labels, label_key
from movielens_assets.sources.layout import find_layout
from movielens_assets.sources.parquet import ParquetBlock, is_parquet, parquet_blocks
from movielens_assets.sources.roles import PROFILE, RatingsKind
from movielens_assets.tabular.delimited import Columns, Convert, T
from movielens_assets.tabular.lines import COMMENT, cells, filled_lines
from movielens_assets.tabular.rows import TextLayout

ID_ROLES = ("user_id", "movie_id")
Refused = tuple[Sequence[float], str]  # ratings, and the cause
_TYPES = {"user_id": pa.int64(), "movie_id": pa.int64(), "rating": pa.float32(), "timestamp": pa.int64()}


@dataclass(frozen=True)
class Ratings:
    """Valid ratings, with each id as its key. The arrays may be read-only."""

    user_id: Array  # in a log without users, the second of the row's time
    movie_id: Array
    rating: Array
    timestamp: Array
    nanoseconds: Array | None = None  # None if all are 0
    propensity: Array | None = None
    event: Array | None = None  # the key of its label
    profile: Array | None = None  # the key of the row's `profile_columns`, joined into one text
    details: Array | None = None  # a non-negative hash of the row's columns that have no role
    file: Array | None = None  # the position of the row's file, once the rows of several are mixed
    # Those of `user_id`, `movie_id` and `profile` that are text.
    texts: Mapping[str, IdTexts] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.user_id)

    def columns(self) -> dict[str, Array]:
        given = ((each.name, getattr(self, each.name)) for each in fields(self))
        return {name: values for name, values in given if isinstance(values, np.ndarray)}

    def take(self, rows: Array | slice) -> Self:
        """By their positions."""
        columns = self.columns().items()
        taken = {name: each[rows] if isinstance(rows, slice) else each.take(rows) for name, each in columns}
        return type(self)(**taken, texts=self.texts)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """A column that only some have, as fractions of seconds, is 0 in the others."""
        tables = [part.columns() for part in parts]
        types = {name: column.dtype for table in tables for name, column in table.items()}
        columns = {
            name: np.concatenate(
                [table[name] if name in table else np.zeros(len(table["rating"]), kind) for table in tables]
            )
            for name, kind in types.items()
        }
        texts = {role: IdTexts.united([part.texts[role] for part in parts]) for role in parts[0].texts}
        return cls(**columns, texts=texts)


@dataclass(frozen=True)
class _TextBlock:
    chunk: Chunk
    layout: TextLayout
    schema: LogSchema
    on_trial: Sequence[str]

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
        parts = chunk.read(self.layout, convert, self._likely_types(), self.on_trial)
        if not chunk.data.endswith((b"\n", b"\r")):
            _refuse_cut_date(chunk, self.layout)
        return parts

    def _likely_types(self) -> dict[str, pa.DataType]:
        """The columns whose first values are plain numbers, which Arrow converts as it splits."""
        details = {key: pa.binary() for key in self.positions if key.startswith(DETAIL)}
        return details | {
            role: _TYPES[role]
            for role, texts in self.opening.items()
            if role in _TYPES
            and not (role in ID_ROLES and self.schema.is_text(role))
            and all(re.fullmatch("[-0-9.]+" if role == "rating" else "[0-9]+", t) for t in texts.to_pylist())
        }


class RatingsFile:
    """One file, or a span of one, under a schema. How it is read depends on no other file."""

    def __init__(self, file: SourceFile, schema: LogSchema, on_trial: Sequence[str] = ()) -> None:
        """The caller expects that the roles `on_trial` may fail as numbers, and needs no line for that."""
        self._on_trial = on_trial
        self.file = replace(file, encoding=schema.encoding)
        self.schema = schema
        self._whole = replace(self.file, span=None)

    def digest(self) -> list[str]:
        """Names all that its ratings depend on: for a later span, the top of the file too."""
        return [self.file.digest(), repr(self._inherited_layout)]

    def parsers(
        self, size: int | None = None, refused: Refused | None = None
    ) -> Iterator[tuple[Callable[[], list[Ratings]], float]]:
        """A parser for each block, and the share of the file read."""
        for block, share in self._blocks(self.file, size or CHUNK_BYTES):
            is_rated = "rating" in block.positions or self.schema.events or self.schema.given("rating")
            if "event" in block.positions and not is_rated:
                raise self._no_events(block.header[block.positions["event"]])
            yield partial(block.convert, partial(self._convert, refused=refused)), share

    @property
    def roles(self) -> dict[str, str]:
        """The name of the column that plays each role."""
        positions = self._first.positions
        roles = {role: self._first.header[i] for role, i in positions.items() if not role.startswith(DETAIL)}
        if not times.is_time_of_day(self._first.opening["timestamp"]):
            roles.pop("date", None)
        return dict(sorted(roles.items(), key=lambda item: self._first.positions[item[0]]))

    @property
    def ignored(self) -> list[str]:
        used = {self._first.positions[role] for role in self.roles}
        return [name or f"column {i + 1}" for i, name in enumerate(self._first.header) if i not in used]

    def _blocks(self, file: SourceFile, size: int) -> Iterator[tuple[_TextBlock | ParquetBlock, float]]:
        """Nothing if the file has no row."""
        kind = RatingsKind.of(self.schema)
        if is_parquet(file):
            yield from parquet_blocks(file, kind, limits.RATINGS_BYTES)
            return
        layout, has_rows = self._inherited_layout if file.span else None, False
        for chunk, share in chunks(file, size, limits.RATINGS_BYTES):
            if layout is None:
                if not (found := find_layout(chunk, kind)):
                    continue
                layout, chunk = found
            if has_rows := has_rows or _has_rows(chunk, layout):
                yield _TextBlock(chunk, layout, self.schema, self._on_trial), share

    @cached_property
    def _first(self) -> _TextBlock | ParquetBlock:
        return next(self._blocks(self._whole, limits.LINE_BYTES))[0]

    @cached_property
    def _inherited_layout(self) -> TextLayout | None:
        if not (self.file.span and self.file.span.start):
            return None
        first, _ = next(self._blocks(self._whole, limits.LINE_BYTES), (None, 0))
        if (
            not isinstance(first, _TextBlock)
            or first.chunk.offset + first.chunk.start >= self.file.span.start
        ):
            raise UnsplittableError(self.file.name)
        return first.layout

    @cached_property
    def _clock(self) -> times.Clock:
        return times.Clock(self._first.opening["timestamp"], self._all_times)

    def _all_times(self) -> Iterator[pa.Array]:
        if self.file.span:
            raise UnsplittableError(self.file.name)
        return self._whole_column(_times)

    def _whole_column(self, pick: Convert[pa.Array]) -> Iterator[pa.Array]:
        return (
            column for block, _ in self._blocks(self._whole, CHUNK_BYTES) for column in block.convert(pick)
        )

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

    def _convert(self, columns: Columns, refused: Refused | None) -> Ratings:
        keys, texts = {}, {}
        for role in ID_ROLES:
            if role in columns and self.schema.is_text(role):
                texts[role] = numbers.text_ids(columns[role], role, self.schema.ids == "text")
            elif role in columns:
                keys[role] = numbers.ids(columns[role], role)
        if names := self.schema.profile_columns:
            profiles = joined_labels([columns[PROFILE + name] for name in names]).dictionary_encode()
            texts["profile"] = profiles.dictionary, to_numpy(profiles.indices)
        known = {role: IdTexts(id_keys(distinct), distinct) for role, (distinct, _) in texts.items()}
        keys |= {role: known[role].keys.take(index) for role, (_, index) in texts.items()}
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
        further = nanoseconds, propensity, keys.get("event"), keys.get("profile"), self._details(columns)
        in_order = {role: IdTexts.united([each]) for role, each in known.items()}
        return Ratings(users, keys["movie_id"], rating, seconds, *further, texts=in_order)

    def _details(self, columns: Columns) -> Array | None:
        """Hash the columns that have no role. Naming one in `user_columns` must not merge any rows."""
        if not self.schema.drops_duplicates:
            return None
        details = {key: column for key, column in columns.items() if key.startswith(DETAIL)}
        for name in self.schema.profile_columns:
            details[DETAIL + header_key(name)] = columns[PROFILE + name]
        if "date" in columns and not times.is_time_of_day(columns["timestamp"]):
            details[DETAIL + "date"] = columns["date"]
        return hash_rows(details) if details else None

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
