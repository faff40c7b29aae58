"""Logs as folders: days, Spark's parts, partitions, rotated files and lake tables."""

import gzip
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import LogSchema
from movielens_assets.sources.ratings import RatingsFile
from movielens_assets_tests.sources.samples import (
    HEADER,
    RATINGS,
    movies_in,
    opened,
    parquet,
    rating_columns,
    ratings_in,
    text,
    users_in,
    write,
    write_zip,
)

TABLE = pa.table(rating_columns())
FIRST, SECOND = text(rows=RATINGS[:2]), text(rows=RATINGS[2:])
PARTS = [parquet(TABLE[:2]), parquet(TABLE[2:])]
LOGS = {
    "spark": {"part-00000.snappy.parquet": PARTS[0], "part-00001.snappy.parquet": PARTS[1], "_SUCCESS": ""},
    "partitions": {"day=2024-03-01/0.parquet": PARTS[0], "day=2024-03-02/0.parquet": PARTS[1]},
    "days": {"2010-12-01.csv": FIRST, "2010-12-02.csv": SECOND, "2010-12-03.csv": ""},
    "names": {"april.csv": FIRST, "may.csv": SECOND},
    "date folders": {"2024/9/000000_0": PARTS[0], "2024/10/000000_0": PARTS[1]},
    "named in date folders": {"2024-03-01/events.csv": FIRST, "2024-03-02/events.csv": SECOND},
    "named in partitions": {"day=1/ratings.csv": FIRST, "day=2/ratings.csv": SECOND},
}
PRODUCTS = {
    "products/part-0.parquet": parquet({"id": [9], "name": ["A"]}),
    "products/part-1.parquet": parquet({"id": [1000], "name": ["B"]}),
    "products/_SUCCESS": "",
}
OTHERS = {
    "stores.csv": "store,city,opened\n1,Lyon,2001-01-01\n",
    "notes/prices.csv": "item,date\n9,2001-01-01\n",
}


def within(folder, files):
    return {f"{folder}{name}": content for name, content in files.items()}


@pytest.mark.parametrize("layout", LOGS)
@pytest.mark.parametrize("folder", ["", "events/"])
@pytest.mark.parametrize("save", [write, write_zip])
def test_the_files_with_the_logs_columns_are_the_log(tmp_path, layout, folder, save):
    path = save(tmp_path / "shop", within(folder, LOGS[layout]) | PRODUCTS | OTHERS)
    assert ratings_in(path) == RATINGS
    assert movies_in(path)["title"].to_pylist() == ["A", "B"]
    assert opened(path).passed_over == ("notes/prices.csv", "stores.csv")


def test_a_log_folder_of_any_name_is_found_beside_its_users(tmp_path):
    write(tmp_path, within("orders/", LOGS["spark"]) | {"customers/plan=free/0.csv": "id,age\n1,20\n"})
    assert ratings_in(tmp_path) == RATINGS
    assert users_in(tmp_path, user_columns=["plan"]).to_pylist() == [
        {"user_id": 1, "age": "20", "plan": "free"}
    ]


def test_the_recipe_may_name_the_columns_of_such_files(tmp_path):
    header = "buyer,article,rating,seen_at"
    days = {
        "april.csv": text(header=header, rows=RATINGS[:2]),
        "may.csv": text(header=header, rows=RATINGS[2:]),
    }
    write(tmp_path, days | OTHERS)
    with pytest.raises(SourceError, match=r"april\.csv, line 1: .*columns\.user=NAME"):
        ratings_in(tmp_path)
    assert ratings_in(tmp_path, columns={"user": "buyer", "movie": "article", "time": "seen_at"}) == RATINGS


def test_a_damaged_day_is_refused_and_not_passed_over(tmp_path):
    with pytest.raises(SourceError, match=r"2010-11-30\.csv.*an HTML page"):
        ratings_in(write(tmp_path, LOGS["days"] | {"2010-11-30.csv": "<html>"}))


def test_a_key_value_folder_is_a_column(tmp_path):
    labels = ["add/to cart", "view", "view", None]
    events = TABLE.drop_columns("rating").append_column("event_type", pa.array(labels))
    pq.write_to_dataset(events, tmp_path / "events.parquet", partition_cols=["event_type"])
    for path in (tmp_path, tmp_path / "events.parquet"):
        with pytest.raises(SourceError, match="has the events"):
            ratings_in(path)
        found = ratings_in(path, events={"view": 0.25, "add/to cart": 1}, incomplete_rows="drop")
        assert [row[2] for row in found] == [1, 0.25, 0.25]
        assert set(opened(path).table_numbers) == {0}


def test_a_folder_may_give_any_role_but_yields_to_the_files_own_time(tmp_path):
    write(tmp_path / "a", {"date=2005-04-02/user_id=7/0.csv": "item,rating\n9,4\n"})
    assert ratings_in(tmp_path / "a") == [(7, 9, 4, 1_112_400_000)]
    write(tmp_path / "b", {"ts=2024-03-01/0.csv": text(header="user,item,rating,time")})
    assert ratings_in(tmp_path / "b") == RATINGS


def test_the_same_bytes_in_two_partitions_have_different_digests(tmp_path):

    one, other = opened(write(tmp_path, {"a=1/0.csv": text(), "a=2/0.csv": text()})).ratings
    assert RatingsFile(one, LogSchema()).digest() != RatingsFile(other, LogSchema()).digest()


def test_an_unfinished_partition_is_passed_over_and_named(tmp_path):
    files = {"day=8/0.csv": FIRST, "day=9/hour=1/0.csv": SECOND, "day=9/_SUCCESS": "", "day=10/0.csv": FIRST}
    source = opened(write(tmp_path, within("events/", files)))
    assert ratings_in(tmp_path) == RATINGS
    assert source.passed_over == ("events/day=10/ (unfinished: it has no _SUCCESS)",)
    write(tmp_path, {"events/day=10/_SUCCESS": ""})
    assert len(ratings_in(tmp_path)) == 6 and opened(tmp_path).signature() != source.signature()


@pytest.mark.parametrize("stem", ["events", "ratings"])
def test_rotated_files_are_read_and_every_other_data_file_is_named(tmp_path, stem):
    files = {
        f"{stem}.csv": text(rows=RATINGS[:1]),
        f"{stem}.csv.1": text(rows=RATINGS[1:2]),
        f"{stem}.csv.2.gz": gzip.compress(text(rows=RATINGS[2:3]).encode()),
        f"{stem}.csv.20240301": text(rows=RATINGS[3:]),
    }
    others = ("archive/2023/events.csv", f"{stem}.csv.old", "shop.db")
    write(tmp_path, files | dict.fromkeys([*others, "posters/1.png", "movielens-store/a/b.parquet"], "x"))
    assert ratings_in(tmp_path) == RATINGS
    assert opened(tmp_path).passed_over == others


def test_a_link_in_a_loop_repeats_nothing(tmp_path):
    write(tmp_path, {"ratings/1.csv": text()})
    (tmp_path / "ratings" / "again").symlink_to(tmp_path / "ratings")
    assert ratings_in(tmp_path) == RATINGS and opened(tmp_path).passed_over == ()


def test_the_signature_follows_each_part_of_the_movies(tmp_path):
    before = opened(write(tmp_path, {"ratings.csv": text()} | PRODUCTS)).signature()
    write(tmp_path, {"products/part-1.parquet": parquet({"id": [1000], "name": ["Other"]})})
    assert opened(tmp_path).signature() != before


@pytest.fixture
def delta(tmp_path):
    """A partitioned Delta table with a checkpoint, from which a user was deleted."""
    deltalake = pytest.importorskip("deltalake")
    path = tmp_path / "shop" / "orders"
    rows = TABLE.append_column("page", pa.array(["a b:c", "a b:c", "50%", None]))
    deltalake.write_deltalake(path, rows, partition_by=["page"])
    deltalake.write_deltalake(path, rows[:1].set_column(0, "userId", pa.array([666])), mode="append")
    deltalake.DeltaTable(path).create_checkpoint()
    deltalake.DeltaTable(path).delete('"userId" = 666')
    return path


def test_a_delta_table_gives_only_its_live_rows(tmp_path, delta):
    write(delta.parent, PRODUCTS)
    zipped = shutil.make_archive(tmp_path / "shop", "zip", delta.parent)
    for path in (delta, delta.parent, zipped):
        source = opened(path)
        assert sorted(ratings_in(path)) == sorted(RATINGS)
        assert (set(source.table_numbers), source.passed_over) == ({0}, ())
        assert {dict(file.folder_values)["page"] for file in source.ratings} == {"a b:c", "50%", None}
    assert len(movies_in(delta.parent)) == 2


def test_a_delta_table_that_its_files_do_not_tell_is_refused(delta):
    with pytest.raises(SourceError, match="is a part of a table in the Delta format"):
        opened(next(delta.glob("page=a*")))
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    commit = json.dumps({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    write(delta, {f"_delta_log/{3:020}.json": commit})
    with pytest.raises(SourceError, match="Delta table that can't be read file by file"):
        opened(delta)
    write(delta, {f"_delta_log/{3:020}.json": "{"})
    with pytest.raises(SourceError, match="Delta table whose log can't be read"):
        opened(delta)


@pytest.mark.parametrize(
    ("name", "marker"), [("Iceberg", "metadata/00001-a.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")]
)
@pytest.mark.parametrize("folder", ["", "ratings/", "events/", "orders/"])
@pytest.mark.parametrize("save", [write, write_zip])
def test_other_lake_tables_are_refused_by_name(tmp_path, name, marker, folder, save):
    path = save(tmp_path / "shop", within(folder, {marker: "{}", "data/part-0.parquet": PARTS[0]}))
    with pytest.raises(SourceError, match=f"in the {name} format"):
        opened(path)


def test_an_unrelated_lake_table_is_only_named(tmp_path):
    write(tmp_path, {"ratings.csv": f"{HEADER}\n", "sales/.hoodie/a": "", "sales/part-0.parquet": ""})
    assert opened(tmp_path).passed_over == ("sales/",)
