"""Decides which rows with the same user, movie and time are duplicates, and which are separate steps.

A *table* is one ratings file, or all the parts of one partitioned folder.

- Within a table, rows are duplicates only if they agree in every column. Two orders of one product in one
  second differ in their `order_id`, so both are steps.
- Between tables, only the columns with a role are compared, because two exports of the same events seldom
  agree in the others. Each row stands for at most one row of each other table. So if one table has two
  orders and another has one of them, there are two steps.

Rows that differ in nothing but their rating contradict each other, and are refused. Which rows count as
duplicates depends on the source's order, but the steps that remain don't.
"""

from typing import NoReturn

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import SourceError
from movielens_assets.common.hints import set_keys
from movielens_assets.common.ids import id_column
from movielens_assets.common.sorting import group_numbers, occurrence_numbers
from movielens_assets.sources import Ratings


def find_duplicates(rows: Ratings, candidates: Array, moments: Array, tables: Array) -> Array:
    """Return the positions of the rows that only repeat an earlier row.

    Args:
        rows: All rows of some users.
        candidates: The positions of the rows that share their user, movie and time with another. Rows that
            share them are in the source's order.
        moments: For each candidate, a number that is equal for rows with the same user, movie and time.
        tables: For each candidate, the number of its table.
    """
    # These are all the columns with a role, except for the rating.
    roles = [moments, *(column[candidates] for column in (rows.event, rows.propensity) if column is not None)]
    # The request and the context count as other columns, so that naming them merges and splits no rows. A
    # number is compared by its bits, because NaN differs from itself.
    context = [column.view(f"i{column.itemsize}") for column in rows.context.values()]
    others = [column[candidates] for column in (rows.details, rows.request, *context) if column is not None]
    if not others:  # both rules then say the same
        return candidates[_repeats_an_equal_row(rows, candidates, roles)]

    is_duplicate = _repeats_an_equal_row(rows, candidates, [*roles, tables, *others])
    if tables.min() != tables.max():
        left = np.flatnonzero(~is_duplicate)
        groups = group_numbers(*(column[left] for column in roles))
        is_duplicate[left] = _repeats_another_table(rows, candidates[left], groups, tables[left])
    return candidates[is_duplicate]


def _repeats_an_equal_row(rows: Ratings, candidates: Array, columns: list[Array]) -> Array:
    """Mark each candidate that equals an earlier one in these columns. Their ratings must agree too."""
    order = np.lexsort(columns[::-1])
    equals_previous = np.all([column[order[1:]] == column[order[:-1]] for column in columns], axis=0)
    earlier = order[:-1][equals_previous]
    later = order[1:][equals_previous]
    contradicts = rows.rating[candidates[earlier]] != rows.rating[candidates[later]]
    if contradicts.any():
        first = contradicts.argmax()
        _refuse_contradiction(rows, candidates[earlier[first]], candidates[later[first]])
    is_repeat = np.zeros(len(candidates), bool)
    is_repeat[later] = True
    return is_repeat


def _repeats_another_table(rows: Ratings, candidates: Array, groups: Array, tables: Array) -> Array:
    """Mark each candidate that an earlier table has too.

    Rows are in one of `groups` if they agree in every role but the rating. Within a group, a table's n-th row
    with some rating is matched with the n-th such row of each other table.
    """
    ratings = rows.rating[candidates]
    place_in_table = occurrence_numbers(groups, ratings, tables)
    is_repeat = occurrence_numbers(groups, ratings, place_in_table) > 0

    # Only one table's own rows can show that several ratings are meant, so some table must have them all.
    is_new_rating = place_in_table == 0
    ratings_in_all = np.bincount(groups[is_new_rating & ~is_repeat])
    groups_by_table = group_numbers(groups, tables)
    ratings_in_own_table = np.bincount(groups_by_table[is_new_rating])[groups_by_table]
    is_covered = np.zeros(len(ratings_in_all), bool)
    is_covered[groups[ratings_in_own_table == ratings_in_all[groups]]] = True
    if not is_covered.all():
        in_group = groups == is_covered.argmin()
        first = in_group.argmax()
        own_ratings = ratings[groups_by_table == groups_by_table[first]]
        other = (in_group & ~np.isin(ratings, own_ratings)).argmax()
        _refuse_contradiction(rows, candidates[first], candidates[other])
    return is_repeat


def _refuse_contradiction(rows: Ratings, one: int, other: int) -> NoReturn:
    user = id_column(rows.user_id[[one]], rows.texts.get("user_id"))[0]
    movie = id_column(rows.movie_id[[one]], rows.texts.get("movie_id"))[0]
    raise SourceError(
        f"User {user} gave movie {movie} two different ratings, {rows.rating[one]:g} and "
        f"{rows.rating[other]:g}, in the same second ({rows.timestamp[one]}).",
        set_keys("Remove the wrong one from the ratings files, or make every row a step", "duplicates=keep"),
    )
