"""Rows that lack a user, a movie, a time or a rating are refused, or dropped and counted."""

import json

import pytest

from movielens_assets.common.errors import SourceError
from movielens_assets.config.recipe import Recipe
from movielens_assets.ratings.description import describe_reading
from movielens_assets.ratings.ingest import ingest_ratings
from movielens_assets.sources import LogSchema, pieces
from movielens_assets.store import Store
from movielens_assets_tests.sources.samples import (
    HEADER,
    RATINGS,
    opened,
    parquet,
    ratings_of,
    read_log,
    text,
    write,
)

NAMES = HEADER.split(",")
DROP = {"incomplete_rows": "drop"}


def dropped_in(folder, **schema):
    return sum(file.incomplete for file in read_log(opened(folder), LogSchema(**DROP, **schema)).files)


def as_text(placeholder):
    return lambda rows: text(rows=[[placeholder if v is None else v for v in row] for row in rows])


FORMS = {
    "empty": as_text(""),
    "NA": as_text("NA"),
    "parquet": lambda rows: parquet(dict(zip(NAMES, zip(*rows, strict=True), strict=True))),
    "parquet of NaN": lambda rows: parquet(
        {name: [float("nan" if row[i] is None else row[i]) for row in rows] for i, name in enumerate(NAMES)}
    ),
    "absent keys": lambda rows: "".join(
        json.dumps({name: v for name, v in zip(NAMES, row, strict=True) if v is not None}) + "\n"
        for row in rows
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("column", range(4))
def test_a_row_that_lacks_a_value(tmp_path, form, column):
    lacking = [None if i == column else value for i, value in enumerate(RATINGS[0])]
    content = FORMS[form]([lacking, *RATINGS, lacking])
    with pytest.raises(SourceError, match=r"^ratings\.csv, (line|row) [12]: .* incomplete_rows=drop"):
        ratings_of(tmp_path, content)
    assert ratings_of(tmp_path, content, **DROP) == RATINGS
    assert dropped_in(tmp_path) == 2


def test_a_wrong_value_is_still_refused_with_its_own_line(tmp_path):
    with pytest.raises(SourceError, match="line 8: rating 'five'"):
        ratings_of(tmp_path, text() + ",1,1,964982703\n" * 2 + "1,1,five,964982703\n", **DROP)


def test_blank_rows_are_not_counted_and_whole_pieces_of_guests_are(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 200)
    assert ratings_of(tmp_path, text() + ",1,1,964982703\n,,,\n" * 50, **DROP) == RATINGS
    assert dropped_in(tmp_path) == 50


def test_a_log_without_a_complete_row_is_refused(tmp_path):
    with pytest.raises(SourceError, match="has no complete row"):
        ratings_of(tmp_path, f"{HEADER}\n,1,1,964982703\n", **DROP)


def test_an_event_is_missing_unless_the_recipe_rates_it(tmp_path):
    content = "user,item,event,time\n" + "".join(f"1,2,{label},964982703\n" for label in ("buy", "none", ""))
    assert [row[2] for row in ratings_of(tmp_path, content, events={"buy": 1, "none": 0}, **DROP)] == [1, 0]


def test_half_a_time_is_missing(tmp_path):
    content = "user,item,date,time\n1,2,2005-04-13,\n1,2,2005-04-13,10:05\n1,2,,10:05\n"
    assert ratings_of(tmp_path, content, **DROP) == [(1, 2, 1, 1_113_386_700)]
    assert dropped_in(tmp_path) == 2


def test_the_summary_counts_them_and_names_all_ignored_columns(tmp_path):
    files = {
        "ratings.csv": text("{},{},{},{},x", f"{HEADER},note") + ",1,1,964982703,x\n",
        "users.csv": "id,country,plan\n1,FR,free\n",
        "movies.csv": "id,genres,year\n9,Drama,1990\n",
    }
    source = opened(write(tmp_path / "log", files))
    schema = Recipe(incomplete_rows="drop", user_columns=["plan"]).log_schema()
    for _ in range(2):  # the second reading reuses the first
        lines = describe_reading(source, ingest_ratings(Store(tmp_path / "store"), source, schema), schema)
        assert lines["incomplete"].startswith("dropped 1 row")
        assert lines["ignored"] == "note; country in users.csv; year in movies.csv"
