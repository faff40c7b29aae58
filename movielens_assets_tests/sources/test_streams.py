"""Tables in memory are read as files with the same rows are."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from movielens_assets.common.errors import SourceError, StoreError
from movielens_assets.sources import pieces, streams
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain
from movielens_assets_tests.reference import assert_matches_reference

MOVIES = pd.DataFrame({"movie_id": range(30), "title": "A film", "genres": ["War|Drama", "Comedy"] * 15})
USERS = pd.DataFrame({"user_id": range(20), "gender": ["F", "M"] * 10})


def log(rows=300):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "user_id": random.integers(20, size=rows),
            "movie_id": random.integers(30, size=rows),
            "rating": random.integers(2, 11, size=rows) / 2,
            "timestamp": JANUARY_2001 + random.permutation(rows) * (DAY // 5),
        }
    )


def one_shot(frame, rows=7):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches(rows)))


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(streams, "BATCH_ROWS", 50)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 4_000)


def test_one_log_has_one_version_in_seven_forms(tmp_path):
    frame = log()
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    frame.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    days = pd.to_datetime(frame.timestamp, unit="s").dt.strftime("%Y-%m-%d")
    frame.assign(day=days).to_parquet(tmp_path / "lake", partition_cols=["day"])
    write_deltalake(
        tmp_path / "delta", pd.concat([frame, frame.assign(user_id=99).head(9)], ignore_index=True)
    )
    DeltaTable(tmp_path / "delta").delete("user_id = 99")
    forms = [tmp_path / name for name in ("ratings.csv", "log.jsonl", "lake", "delta")]
    forms += [frame, pl.from_pandas(frame), duckdb.sql("select * from frame")]

    built = [build_plain(tmp_path / f"store-{number}", form) for number, form in enumerate(forms)]
    assert [each.version for each in built] == [built[0].version] * 7
    assert_matches_reference(built[-1], tmp_path)
    assert build_plain(tmp_path / "fewer", frame[1:]).version != built[0].version


def test_each_table_of_a_dict_may_be_a_path_or_a_table(tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    for name, frame in {"ratings": log(), "movies": MOVIES, "users": USERS}.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    USERS.to_parquet(tmp_path / "people", partition_cols=["gender"])
    listed = pl.from_pandas(MOVIES).with_columns(
        pl.col("genres").str.split("|").cast(pl.List(pl.Categorical))
    )
    paths = {"ratings": folder / "ratings.csv", "movies": folder / "movies.csv", "users": tmp_path / "people"}
    sources = [
        {"ratings": log(), "movies": listed, "users": USERS.astype({"gender": "category"})},
        {"ratings": log(), "movies": MOVIES.set_index("movie_id"), "users": folder / "users.csv"},
        {"ratings": folder, "users": one_shot(USERS), "movies": None},
        paths,
    ]
    expected = build_plain(tmp_path / "store", folder).version
    for number, source in enumerate(sources):
        episodes = build_plain(tmp_path / f"store-{number}", source)
        assert episodes.version == expected, number
    # A dict of paths can be opened again from what the store records.
    assert build_plain(episodes.store.url, episodes.store.info().source).version == expected


@pytest.mark.usefixtures("small_pieces")
def test_a_one_shot_stream_whose_ids_turn_out_to_be_text(tmp_path):
    frame = log().astype({"user_id": str})
    frame.loc[250:, "user_id"] = "u" + frame.user_id[250:]
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    expected = build_plain(tmp_path / "file", tmp_path / "ratings.csv").version
    assert build_plain(tmp_path / "stream", one_shot(frame)).version == expected


def test_the_types_of_each_library(tmp_path):
    frame = log().assign(user_id=lambda rows: "user number " + rows.user_id.astype(str))
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    dated = frame.assign(timestamp=pd.to_datetime(frame.timestamp, unit="s", utc=True))
    extras = {"tags": pl.concat_list("user_id"), "more": pl.struct("user_id"), "nothing": pl.lit(None)}
    tables = [
        dated.assign(timestamp=dated.timestamp.dt.tz_convert("Asia/Tokyo")).convert_dtypes(),
        dated.astype({"user_id": "category", "movie_id": float}).sample(frac=1, random_state=0),
        dated.set_index(["user_id", "timestamp"]),
        pl.from_pandas(dated).with_columns(**extras),
        pl.from_pandas(dated).with_columns(pl.col("user_id").cast(pl.Categorical)),
        duckdb.sql(
            "select user_id, movie_id::hugeint as movie_id, rating::decimal(2, 1) as rating, timestamp, "
            "uuid() as event_id, map {'a': user_id} as extra, 'a'::enum('a', 'b') as kind from dated"
        ),
    ]
    expected = build_plain(tmp_path / "file", tmp_path / "ratings.csv").version
    for number, table in enumerate(tables):
        assert build_plain(tmp_path / f"store-{number}", table).version == expected, number


@pytest.mark.usefixtures("small_pieces")
def test_a_table_that_grows_keeps_its_earlier_pieces_however_it_is_chunked(tmp_path):
    def stored_pieces(table):
        build_plain(tmp_path, table)
        return {path.name for path in (tmp_path / "assets" / "rating_runs").iterdir()}

    before = stored_pieces(one_shot(log()[:230], rows=7))
    assert len(before) == 3
    assert stored_pieces(pl.from_pandas(log()[:230])) == before
    assert len(stored_pieces(log()) - before) == 1


def failing_stream():
    def batches():
        yield from pa.Table.from_pandas(log()).to_batches()
        raise ConnectionError("the warehouse hung up")

    return pa.RecordBatchReader.from_batches(pa.Schema.from_pandas(log()), batches())


def with_value(column, row, value):
    frame = log()
    frame[column] = frame[column].where(frame.index != row, value)
    return frame


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize(
    ("source", "message"),
    [
        (with_value("user_id", 270, None), "the ratings table, row 271: user_id is empty.*incomplete_rows"),
        (
            with_value("rating", 170, None).rename(columns={"rating": "stars"}),
            "the ratings table, row 171, column 'stars': rating is empty",
        ),
        (with_value("rating", 280, 99), "the ratings table, row 281: rating '99' lies far"),
        (with_value("rating", 3, "good"), "the ratings table can't be read: .*column rating"),
        (log().drop(columns="movie_id"), "the ratings table: .*movie"),
        (log()[:0], "the ratings table is empty"),
        ({"ratings": log(), "movies": MOVIES[["title"]]}, "the movies table: no column is called movie_id"),
        ({"ratings": log(), "users": [1]}, "the users table is no table: its type is list"),
        ({"ratings": log(), "items": MOVIES}, "has the key ratings.*This one has 'ratings', 'items'"),
        (pa.chunked_array([[1]]), "the ratings table can't be read"),
        ({"ratings": None}, "the ratings table is no table"),
        (failing_stream(), "the ratings table can't be read past row 300: .*hung up"),
        ("<table>", "pass it to `build` in Python"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(tmp_path, source, message):
    with pytest.raises(SourceError, match=message):
        build_plain(tmp_path, source)


def test_another_table_does_not_replace_a_store(tmp_path):
    build_plain(tmp_path / "tables", log())
    with pytest.raises(SourceError, match="has lost"):
        build_plain(tmp_path / "tables", log().assign(user_id=lambda rows: rows.user_id + 100))
    build_plain(tmp_path / "demo", "demo")
    with pytest.raises(StoreError, match=r"holds the source demo, not <table>.*source_moved=True"):
        build_plain(tmp_path / "demo", log())
