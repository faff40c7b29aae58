"""Validates the columns of a log, and converts them to ratings. Every format goes through this."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import Array, to_arrow, to_numpy
from movielens_assets.common.hints import set_keys
from movielens_assets.common.ids import IdTexts, id_keys
from movielens_assets.common.text import quoted
from movielens_assets.config.feature_columns import column_names, number_names
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources import id_columns, numbers, times, values
from movielens_assets.sources.columns import header_key
from movielens_assets.sources.context import ColumnReader, ContextReader
from movielens_assets.sources.details import DETAIL, hash_rows
from movielens_assets.sources.id_columns import ID_ROLES
from movielens_assets.sources.labels import joined_labels, label_key
from movielens_assets.sources.rating_arrays import Ratings
from movielens_assets.sources.roles import GIVE_POSITIONS, PROFILE
from movielens_assets.sources.values import SpellingError, as_text, is_missing, or_empty
from movielens_assets.tabular.delimited import BadValueError, Columns

# Ratings to refuse wherever they occur, and the end of the sentence "rating 'x' ...".
Refused = tuple[Sequence[float], str]

_DROP_INCOMPLETE = set_keys("Drop and count such rows", "incomplete_rows=drop")


@dataclass(frozen=True)
class Converted:
    """Holds the ratings of one batch, or None if it has none, and counts the rows that were dropped."""

    ratings: Ratings | None
    incomplete: int = 0


class RatingsConverter:
    """Converts the batches of one table of a log. It may be called from several threads.

    Args:
        schema: How to read the values.
        opening: The table's first rows, which tell the unit of its times and the like.
        whole_column: Reads the table again, for the rare value that only its whole column can explain.
        headerless_row: The first row, if the table has no header and so its columns were assumed.
    """

    def __init__(
        self,
        schema: LogSchema,
        opening: Columns,
        whole_column: ColumnReader,
        headerless_row: str | None = None,
    ) -> None:
        self._schema = schema
        self._headerless_row = headerless_row
        self.uses_date = "date" in opening and times.is_time_of_day(opening["timestamp"])
        self._time_reader = times.TimeReader(self._times(opening), lambda: whole_column(self._times))
        first_ratings = opening.get("rating", pa.nulls(0, pa.string()))
        all_ratings = partial(whole_column, itemgetter("rating"))
        self._rating_reader = numbers.NumberReader("rating", first_ratings, all_ratings)
        self._context_reader = ContextReader(schema, opening, whole_column)
        self._profile_numbers = {}
        for name in number_names(schema.profile_columns):
            whole = partial(whole_column, itemgetter(PROFILE + name))
            self._profile_numbers[name] = numbers.NumberReader(name, opening[PROFILE + name], whole)
        self._event_ratings = {label_key(label): rating for label, rating in (schema.events or {}).items()}

    def convert(self, columns: Columns, refused: Refused | None = None) -> Converted:
        """Convert one batch, or raise a BadValueError for a row of it."""
        columns = columns | {"timestamp": self._times(columns)}
        if self._schema.incomplete_rows == "drop":
            return self._convert_complete_rows(columns, refused)
        if len(columns["timestamp"]) == 0:
            return Converted(None)
        try:
            return Converted(self._ratings_of(columns, refused))
        except BadValueError as error:
            # Missing values are looked for only now, because a good file never needs that.
            role = error.column
            if role in self._essential(columns) and self._lacks(columns[role].slice(error.row, 1), role)[0]:
                raise BadValueError(error.row, str(error), hints=(_DROP_INCOMPLETE,)) from None
            raise

    def _convert_complete_rows(self, columns: Columns, refused: Refused | None) -> Converted:
        lacking = np.array([self._lacks(columns[role], role) for role in self._essential(columns)])
        kept = np.flatnonzero(~lacking.any(axis=0))
        # A row that has none of these is blank. Most blank rows never get here, so none is counted.
        incomplete = lacking.shape[1] - len(kept) - int(lacking.all(axis=0).sum())
        if len(kept) == 0:
            return Converted(None, incomplete)
        if len(kept) < lacking.shape[1]:
            columns = {key: column.take(to_arrow(kept)) for key, column in columns.items()}
        try:
            return Converted(self._ratings_of(columns, refused), incomplete)
        except BadValueError as error:
            raise BadValueError(int(kept[error.row]), str(error), error.column, error.hints) from None

    def _essential(self, columns: Columns) -> list[str]:
        """List the roles without which a row can't be a step."""
        rated_by = "event" if self._event_ratings or self._schema.offer_events else "rating"
        return [role for role in (*ID_ROLES, "timestamp", rated_by) if role in columns]

    def _lacks(self, column: pa.Array, role: str) -> Array:
        """Say of each row whether it lacks a value. The recipe may rate an event called `none`."""
        missing = is_missing(column, role)
        if role == "event" and missing.any():
            labels = or_empty(as_text(column.filter(to_arrow(missing)))).dictionary_encode()
            is_rated = np.array(
                [label_key(text) in self._event_ratings for text in labels.dictionary.to_pylist()]
            )
            missing = missing.copy()
            missing[missing] = ~is_rated.take(to_numpy(labels.indices))
        return missing

    def _times(self, columns: Columns) -> pa.Array:
        if self.uses_date:
            return times.with_date(columns["date"], columns["timestamp"])
        return columns["timestamp"]

    def _ratings_of(self, columns: Columns, refused: Refused | None) -> Ratings:
        keys: dict[str, Array] = {}
        texts: dict[str, IdTexts] = {}
        for role in ID_ROLES:
            if role not in columns:
                continue
            self._refuse_text_in_assumed_order(columns[role], role)
            if self._schema.is_text(role):
                is_declared = self._schema.ids == "text"
                distinct, indices = id_columns.text_ids(columns[role], role, is_declared=is_declared)
                keys[role], texts[role] = _keys_and_texts(distinct, indices)
            else:
                keys[role] = _unpadded_numbers(columns[role], role)
        if self._schema.profile_columns:
            labels = [
                self._profile_column(columns, name) for name in column_names(self._schema.profile_columns)
            ]
            profiles = joined_labels(labels).dictionary_encode()
            keys["profile"], texts["profile"] = _keys_and_texts(
                profiles.dictionary, to_numpy(profiles.indices)
            )

        is_offer = self._is_offer(columns)
        rating = self._rating(columns, is_offer)
        if refused:
            refused_ratings, cause = refused
            is_refused = np.isin(rating, np.array(refused_ratings, np.float32))
            values.refuse(is_refused, columns["rating"], "rating", cause)
        seconds, nanoseconds = self._time_reader.read(columns["timestamp"])
        context, context_texts = self._context_reader.read(columns, seconds)
        return Ratings(
            user_id=keys.get("user_id", seconds),
            movie_id=keys["movie_id"],
            rating=rating,
            timestamp=seconds,
            nanoseconds=nanoseconds,
            propensity=numbers.read_propensities(columns["propensity"]) if "propensity" in columns else None,
            event=_event_keys(columns["event"]) if "event" in columns else None,
            profile=keys.get("profile"),
            details=self._details(columns),
            request=_request_hashes(columns["request"]) if "request" in columns else None,
            is_offer=is_offer,
            context=context,
            texts=texts | context_texts,
        )

    def _profile_column(self, columns: Columns, name: str) -> pa.Array:
        """Return one of the user's columns. A number is validated here, where its line is known."""
        column = columns[PROFILE + name]
        return (
            to_arrow(self._profile_numbers[name].read_or_nan(column))
            if name in self._profile_numbers
            else column
        )

    def _is_offer(self, columns: Columns) -> Array | None:
        if not self._schema.offer_events:
            return None
        offers = {label_key(label) for label in self._schema.offer_events}
        labels = or_empty(as_text(columns["event"]))
        return values.parse_distinct(labels, "event", lambda label: label_key(label) in offers, bool)

    def _refuse_text_in_assumed_order(self, column: pa.Array, role: str) -> None:
        """Refuse text ids in a file without a header. Such logs often have the item before the user."""
        if self._headerless_row is None or self._schema.position(role) is not None:
            return
        if pa.types.is_integer(column.type):
            return
        try:
            _unpadded_numbers(column, role)
        except BadValueError as error:
            if is_missing(column.slice(error.row, 1), role)[0]:
                raise
            cause = (
                f"{error} The file has no header, and only whole-number ids are taken to be in MovieLens' "
                f"order. Its first row is {quoted(self._headerless_row)}."
            )
            raise BadValueError(error.row, cause, hints=(GIVE_POSITIONS,)) from None

    def _rating(self, columns: Columns, is_offer: Array | None) -> Array:
        if "rating" in columns and is_offer is not None:  # an offer, or a click, often has no amount
            return np.nan_to_num(self._rating_reader.read_or_nan(columns["rating"]))
        if "rating" in columns:
            return self._rating_reader.read(columns["rating"])
        if self._event_ratings:
            labels = or_empty(as_text(columns["event"]))
            return values.parse_distinct(labels, "event", self._rating_of_event, np.float32)
        if is_offer is not None:
            return (~is_offer).astype(np.float32)
        return np.ones(len(columns["movie_id"]), np.float32)

    def _rating_of_event(self, label: str) -> float:
        if label_key(label) not in self._event_ratings:
            known = ", ".join(sorted(self._schema.events or ()))
            raise SpellingError(f"is not among the recipe's events, which are {known}")
        return self._event_ratings[label_key(label)]

    def _details(self, columns: Columns) -> Array | None:
        """Hash the columns that have no role. Naming one in `user_columns` must not merge any rows."""
        if not self._schema.drops_duplicates:
            return None
        details = {key: column for key, column in columns.items() if key.startswith(DETAIL)}
        for name in column_names(self._schema.profile_columns):
            details[DETAIL + header_key(name)] = columns[PROFILE + name]
        if "date" in columns and not self.uses_date:
            details[DETAIL + "date"] = columns["date"]
        return hash_rows(details) if details else None


def _unpadded_numbers(column: pa.Array, role: str) -> Array:
    ids = id_columns.number_ids(column, role)
    id_columns.refuse_zero_padded(column, role)
    return ids


def _keys_and_texts(distinct: pa.Array, indices: Array) -> tuple[Array, IdTexts]:
    """Give each row the key of its text, and keep the texts by key."""
    keys = id_keys(distinct)
    return keys.take(indices), IdTexts.united([IdTexts(keys, distinct)])


def _request_hashes(column: pa.Array) -> Array:
    hashes: Array = hash_rows({"request": column}) * ~is_missing(column, "request")
    return hashes


def _event_keys(column: pa.Array) -> Array:
    labels = or_empty(as_text(column)).dictionary_encode()
    return id_keys(pc.utf8_lower(labels.dictionary)).take(to_numpy(labels.indices))
