"""JSON Lines, compressed files, Parquet's rarer types, and times as common programs write them."""

import bz2
import json
import sqlite3
import uuid
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import LogSchema, json_lines, limits, pieces, ratings, values
from movielens_assets_tests.sources.samples import (
    HEADER,
    RATINGS,
    log_in,
    movies_in,
    opened,
    parquet,
    rating_columns,
    ratings_in,
    ratings_of,
    read_log,
    text,
    write,
)


def objects(rows=RATINGS, **further):
    return [dict(zip(HEADER.split(","), row, strict=True)) | further for row in rows]


def jsonl(records, end="\n"):
    return "".join(json.dumps(record, ensure_ascii=False) + end for record in records)


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


SAME = {
    "events.jsonl": jsonl(objects()),
    "blank-lines.ndjson": "\n" + jsonl(objects(note="é"), "\r\n\r\n"),
    "events.json": jsonl(objects(tags=["a"], page={"x": 1}, extra={})).encode("utf-8-sig"),
    "pasted.jsonl": f"```json\n# one day\n{jsonl(objects())}```\n",
    "utf-16.jsonl": jsonl(objects()).encode("utf-16"),
    "mixed-types.jsonl": jsonl([objects()[0] | {"userId": "1", "rating": "4"}, *objects()[1:]]),
    "other-order.jsonl": jsonl([objects()[0], *(dict(reversed(each.items())) for each in objects()[1:])]),
    "events.csv.bz2": bz2.compress(text().encode()),
    "events.csv.zst": zstd(text().encode()[:40]) + zstd(text().encode()[40:]),
    "events.jsonl.zst": zstd(jsonl(objects()).encode()),
    "delta-encoded.parquet": parquet(
        {name: list(map(str, column)) for name, column in rating_columns().items()},
        use_dictionary=False,
        column_encoding={"userId": "DELTA_BYTE_ARRAY", "movieId": "DELTA_LENGTH_BYTE_ARRAY"},
    ),
    "nested-in-groups.parquet": parquet(rating_columns(tags=[["a"], ["b"], [], None]), row_group_size=1),
}


@pytest.mark.parametrize("name", SAME)
def test_another_format_gives_the_same_ratings(tmp_path, name):
    assert ratings_in(write(tmp_path, {name: SAME[name]})) == RATINGS


@pytest.mark.parametrize("pack", [bz2.compress, zstd])
def test_a_compressed_file_that_is_cut_short_or_a_bomb_is_refused(tmp_path, pack):
    with pytest.raises(SourceError, match="damaged or cut short"):
        ratings_of(tmp_path, pack(text().encode())[:-5])
    with pytest.raises(SourceError, match="decompression bomb"):
        ratings_of(tmp_path, pack(b"1,2,3,964982703\n" * 4096) * 80)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"userId": 1, "movieId": 2, "rat', "expected one whole JSON object"),
        ("[1, 2]", "expected one whole JSON object"),
        ('{"userId": 1, "movieId": 2, "rating": "five", "timestamp": 964982703}', "rating 'five'"),
        ('{"userId": 1, "movieId": 2, "rating": 1, "timestamp": 9783}', "timestamp '9783'"),
    ],
)
def test_a_bad_object_is_refused_with_its_line(tmp_path, line, cause):
    with pytest.raises(SourceError, match=f"^ratings.csv, line 6: {cause}"):
        ratings_of(tmp_path, f"{jsonl(objects())}\n{line}\n{jsonl(objects())}")


def test_json_lines_in_pieces_agree_on_their_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 400)
    monkeypatch.setattr(json_lines, "_OPENING_BYTES", 400)
    records = objects(seen="2020-01-01") * 10 + objects(seen="2020-01-01", order=7) + objects(seen="never")
    rows = log_in(write(tmp_path, {"events.jsonl": jsonl(records + objects(seen="2020-01-01"))}))
    assert [row["user_id"] for row in rows] == [row[0] for row in RATINGS] * 13
    assert [row["details"] == rows[0]["details"] for row in rows] == [True] * 40 + [False] * 8 + [True] * 4
    assert len(read_log(opened(tmp_path), LogSchema()).pieces) > 5


def test_a_role_that_only_late_objects_have_is_not_overlooked(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "_OPENING_BYTES", 200)
    unrated = [{"user": 1, "item": 2, "time": 964982703}] * 20
    with pytest.raises(SourceError, match="line 21: the key 'rating' is in none of the file's first objects"):
        ratings_of(tmp_path, jsonl([*unrated, unrated[0] | {"rating": 5}]))


def test_a_movies_table_in_json_lines(tmp_path):
    movies = [{"id": 1, "title": "Été", "genres": ["Drama", "War"]}, {"id": 2, "title": "B"}]
    found = movies_in(write(tmp_path, {"ratings.csv": text(), "movies.jsonl": jsonl(movies)}))
    assert [tuple(row.values()) for row in found.to_pylist()] == [(1, "Été", ["Drama", "War"]), (2, "B", [])]


def test_duckdbs_uuids_booleans_and_delta_encoding(tmp_path):
    duckdb = pytest.importorskip("duckdb")
    users = [str(uuid.UUID(int=7**n)) for n in (45, 40)]
    rows = f"('{users[0]}'::uuid, 'a', true), ('{users[1]}'::uuid, 'b', false), (null, 'c', true)"
    query = f"select *, 964982703 as ts from (values {rows}) as log(user_id, item_id, click)"
    duckdb.sql(f"copy ({query}) to '{tmp_path}/log.parquet' (parquet_version v2, dictionary_size_limit 1)")
    duckdb.sql(f"copy ({query}) to '{tmp_path}/log.csv'")
    expected = [(users[0], "a", 1, 964982703), (users[1], "b", 0, 964982703)]
    for name in ("log.parquet", "log.csv"):
        assert ratings_in(tmp_path / name, incomplete_rows="drop") == expected


def test_text_that_turns_to_delta_encoding_midway_loses_no_row(tmp_path, monkeypatch):
    duckdb = pytest.importorskip("duckdb")
    monkeypatch.setattr(ratings, "CHUNK_BYTES", 32_000)
    users = "'u' || case when n < 4096 then 0 else n end"
    query = f"select {users} as user_id, n as item_id, 964982703 as ts from range(6000) as rows(n)"
    duckdb.sql(f"copy ({query}) to '{tmp_path}/log.parquet' (parquet_version v2, row_group_size 2048)")
    groups = pq.read_metadata(tmp_path / "log.parquet").to_dict()["row_groups"]
    assert ["DELTA" in str(group["columns"][0]["encodings"]) for group in groups] == [False, False, True]
    assert [row[1] for row in ratings_in(tmp_path / "log.parquet")] == list(range(6000))


def test_a_long_text_in_an_ignored_column_is_no_bomb(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 1000)
    assert ratings_of(tmp_path, parquet(rating_columns(review=["long " * 1000] * 4))) == RATINGS


@pytest.mark.parametrize("kind", ["SQLite", "DuckDB"])
def test_a_database_is_refused_with_the_way_to_read_it(tmp_path, kind):
    connect = sqlite3.connect if kind == "SQLite" else pytest.importorskip("duckdb").connect
    connection = connect(str(tmp_path / "shop.db"))
    connection.execute("create table events (user_id int)")
    connection.close()
    for source in (tmp_path, tmp_path / "shop.db"):
        with pytest.raises(SourceError, match=f"a {kind} database; query it, and pass the table to `build`"):
            ratings_in(source)


TIMES = {
    "20220411": (2022, 4, 11),
    "20220411.0": (2022, 4, 11),
    "202204112353": (2022, 4, 11, 23, 53),
    "20220411235347": (2022, 4, 11, 23, 53, 47),
    "20220411 23:53": (2022, 4, 11, 23, 53),
    "20050402T235347Z": (2005, 4, 2, 23, 53, 47),
    "20050402T235347+0200": (2005, 4, 2, 21, 53, 47),
    "Tue Apr 03 18:00:09 +0000 2012": (2012, 4, 3, 18, 0, 9),
    "Tue Apr 03 18:00:09 -0500 2012": (2012, 4, 3, 23, 0, 9),
    "Tue Apr 03 18:00:09 UTC 2012": (2012, 4, 3, 18, 0, 9),
    "Tue Apr 03 2012 18:00:09 GMT+0200 (Central European Summer Time)": (2012, 4, 3, 16, 0, 9),
    "2022-06-24 21:20:11 +0000 UTC": (2022, 6, 24, 21, 20, 11),
    "2022-06-24 11:20:11.5 -0700 PDT m=+0.001": (2022, 6, 24, 18, 20, 11),
    "2022-06-24T21:20:11+02:00[Europe/Paris]": (2022, 6, 24, 19, 20, 11),
    "2022-06-24 21:20:11 UTC": (2022, 6, 24, 21, 20, 11),
}


@pytest.mark.parametrize("cell", TIMES)
def test_a_time_of_a_common_program(tmp_path, monkeypatch, cell):
    expected = int(datetime(*TIMES[cell], tzinfo=UTC).timestamp())
    content = f"user,item,time\n1,2,{cell}\n1,3,{cell}\n"
    assert ratings_of(tmp_path, content + "1,4,3 Apr 2012\n")[0][3] == expected
    monkeypatch.delattr(values, "parse_distinct")  # a column in one format needs no loop in Python
    assert [row[3] for row in ratings_of(tmp_path, content)] == [expected] * 2


def test_dates_that_are_numbers(tmp_path):
    assert (
        ratings_of(tmp_path, parquet({"user": [1], "item": [2], "date": [20220411]}))[0][3] == 1_649_635_200
    )
    with pytest.raises(SourceError, match="line 4: timestamp '20220231' is not a time"):
        ratings_of(tmp_path, "user,item,date\n1,2,20220411\n1,2,20220412\n1,2,20220231\n")
    with pytest.raises(SourceError, match="line 6: timestamp '20220411' is a time before 1990"):
        ratings_of(tmp_path, text() + "1,2,3,20220411\n")


def test_the_names_of_click_logs(tmp_path):
    content = "user_id,video_id,date,time_ms,is_click,action_probability\n1,2,20220425,1650812741436,1,0.25\n"
    (row,) = log_in(write(tmp_path, {"log.csv": content}))
    assert (row["timestamp"], row["rating"], row["propensity"]) == (1_650_812_741, 1, 0.25)


@pytest.mark.realdata
def test_kuairand_needs_no_recipe(real_data):
    log = read_log(opened(real_data / "interaction-logs" / "kuairand"), LogSchema())
    (file,) = log.files
    assert (file.rows, file.roles["timestamp"], file.roles["rating"]) == (228_329, "time_ms", "is_click")
