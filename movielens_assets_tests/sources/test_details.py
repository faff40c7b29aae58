"""The columns without a role tell rows apart, and an index doesn't."""

import datetime
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

from movielens_assets.tabular import delimited
from movielens_assets_tests.sources.samples import HEADER, log_in, opened, parquet, text, write

ROW = "1,2,3,964982703"


def details_of(folder, content, **schema):
    return [row.get("details") for row in log_in(write(folder, {"ratings.csv": content}), **schema)]


def pattern(values):
    """Replace each value by the position of its first occurrence."""
    return [values.index(value) for value in values]


def test_rows_share_a_hash_only_if_they_agree_in_every_further_column(tmp_path, monkeypatch):
    cells = ["7,a", "7,b", "8,a", " 7 , a", "a,7", ",", "0,", ",0", "07,a", "7,é", "7,è"]
    content = (f"{HEADER},order,note\n" + "".join(f"{ROW},{each}\n" for each in cells)).encode("latin-1")
    found = details_of(tmp_path, content)
    assert pattern(found) == [0, 1, 2, 0, 4, 5, 6, 7, 8, 9, 10]
    assert min(found) >= 0
    monkeypatch.setattr(delimited, "_is_regular", lambda *_: False)
    assert details_of(tmp_path, content) == found


@pytest.mark.parametrize("index", ["", "Unnamed: 0", "Unnamed: 0.1", "index", "__index_level_0__", "row_nr"])
def test_an_index_is_left_out(tmp_path, index):
    assert details_of(tmp_path, f"{index},{HEADER}\n0,{ROW}\n1,{ROW}\n") == [None, None]


def test_nothing_is_hashed_where_it_would_not_be_used(tmp_path):
    assert set(details_of(tmp_path, text())) == {None}
    assert details_of(tmp_path, f"{HEADER},order\n{ROW},7\n", duplicates="keep") == [None]


def test_a_users_column_or_an_unused_date_still_tells_rows_apart(tmp_path):
    content = f"{HEADER},plan,date\n{ROW},a,x\n{ROW},b,x\n{ROW},a,y\n"
    found = details_of(tmp_path, content)
    assert pattern(found) == [0, 1, 2]
    assert details_of(tmp_path, content, profile_columns=["plan"]) == found


@pytest.mark.parametrize(
    "column",
    [
        pa.array([0, -1]),
        pa.array([0.5, 0.0]),
        pa.array([True, False]),
        pa.array([b"\xff", b"\xfe"]),
        pa.array([Decimal("1.5"), Decimal("2.5")]),
        pa.array([datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)]),
        pa.array([0, 1], pa.timestamp("ms", "UTC")),
        pa.array([0, 1], pa.duration("ms")),
        pa.array([uuid.UUID(int=200).bytes, uuid.UUID(int=201).bytes], pa.uuid()),
        pa.array([["a", "b"], ["b", "a"]]),
        pa.array([{"a": 1, "b": "x"}, {"a": 1, "b": "y"}]),
        pa.array([[("a", 1)], [("a", 2)]], pa.map_(pa.string(), pa.int64())),
    ],
    ids=lambda column: str(column.type),
)
def test_a_parquet_column_of_any_type_is_hashed(tmp_path, column):
    extra = column.take(pa.array([0, 1, 0, None, 1, None]))
    table = {"user": [1] * 6, "item": [2] * 6, "rating": [3] * 6, "time": [964982703] * 6, "extra": extra}
    assert pattern(details_of(tmp_path, parquet(table))) == [0, 1, 0, 3, 1, 3]


def test_only_the_parts_of_one_table_share_a_number(tmp_path):
    names = [
        "ratings/2024.csv",
        "ratings/2025.csv",
        "ratings/a/part-00000.csv",
        "ratings/a/part-00001.csv",
        "ratings/b/day=1/x.csv",
        "ratings/b/day=2/x.csv",
    ]
    assert opened(write(tmp_path, dict.fromkeys(names, text()))).table_numbers == (0, 1, 2, 2, 3, 3)
