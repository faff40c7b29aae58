"""Sources on a real S3 server."""

import gzip
import uuid

import pyarrow as pa
import pytest

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import LogSchema, pieces, source_location
from movielens_assets.store import Store
from movielens_assets.store.s3 import S3Files
from movielens_assets_tests.building import as_lists, build_plain
from movielens_assets_tests.s3 import SECRET
from movielens_assets_tests.sources.samples import (
    RATINGS,
    movies_in,
    opened,
    parquet,
    rating_columns,
    ratings_in,
    read_log,
    text,
    write_zip,
)

pytestmark = pytest.mark.slow
MOVIES = "movieId,title,genres\n1,Café (1995),Drama\n"


@pytest.fixture
def upload(bucket):
    url = f"{bucket}/{uuid.uuid4().hex}"

    def upload(files):
        for name, content in files.items():
            Store(url).files.write(name, content.encode() if isinstance(content, str) else content)
        return url

    return upload


@pytest.mark.parametrize(
    ("files", "within"),
    [
        ({"ratings.csv": text(), "old/ratings.csv": "x", "_SUCCESS": ""}, "/"),
        ({"a/ratings.csv.gz": gzip.compress(text().encode()), "ab/ratings.csv": "x"}, "/a"),
        ({"my log.csv": text(), "my log.csv.bak": "x"}, "/my log.csv"),
        ({"ratings/day=1/part-0.parquet": parquet(rating_columns()), "ratings/_staging/a.csv": "x"}, ""),
        ({"ratings/day=1/part-0.parquet": parquet(rating_columns()), "ratings/_SUCCESS": ""}, "/ratings"),
    ],
)
def test_it_reads_as_a_folder_or_file_does(upload, files, within):
    assert ratings_in(upload(files) + within) == RATINGS


def test_a_zip(upload, tmp_path):
    packed = write_zip(tmp_path / "z", {"ml/ratings.csv": text(), "ml/movies.csv": MOVIES}).read_bytes()
    url = upload({"ml.zip": packed}) + "/ml.zip"
    assert (ratings_in(url), movies_in(url)["title"].to_pylist()) == (RATINGS, ["Café (1995)"])


def test_a_refusal_in_a_piece_names_the_object_and_the_line(upload, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 100)
    url = upload({"ratings.csv": text(rows=[*RATINGS * 9, (1, 2, "bad", 964982703)])})
    with pytest.raises(SourceError, match=f"^ratings.csv, line {2 + 9 * len(RATINGS)}: rating 'bad'"):
        ratings_in(url)


def test_an_object_that_is_replaced_is_noticed_and_never_read_as_the_old_one(upload):
    source = opened(upload({"ratings.csv": text()}))
    assert opened(upload({"ratings.csv": text(rows=RATINGS[::-1])})).signature() != source.signature()
    with pytest.raises(SourceError, match="PreconditionFailed"):
        read_log(source, LogSchema())


def test_what_is_missing_is_named_and_keys_in_the_address_are_not_repeated(bucket):
    with pytest.raises(SourceError, match="nothing doesn't exist"):
        opened(f"{bucket}/nothing")
    with pytest.raises(SourceError, match="NoSuchBucket"):
        opened("s3://no-such-bucket/log")
    with pytest.raises(SourceError, match="AWS_SECRET_ACCESS_KEY") as refusal:
        source_location(f"s3://key:{SECRET}/x@episodes/log")
    assert SECRET not in str(refusal.value)


def test_a_folder_is_listed_only_with_its_trailing_slash(upload, monkeypatch):
    """A policy that is scoped to a folder denies listing the same prefix without the slash."""
    url = upload({"log/events/day=1/part-0.parquet": parquet(rating_columns()), "log-old/ratings.csv": "x"})
    prefixes, entries = [], S3Files.entries
    monkeypatch.setattr(
        S3Files, "entries", lambda self, start: prefixes.append(start) or entries(self, start)
    )
    assert ratings_in(f"{url}/log") == RATINGS
    assert prefixes == [f"{url.split('/', 3)[3]}/log/"]


def test_a_delta_table_gives_its_live_rows(upload, tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path, pa.table(rating_columns()))
    deltalake.DeltaTable(tmp_path).delete('"userId" = 1')
    files = {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert ratings_in(upload(files)) == RATINGS[2:]


def test_a_build_gives_the_episodes_of_the_same_files_on_disk(upload, demo_folder, tmp_path):
    url = upload({path.name: path.read_bytes() for path in demo_folder.iterdir()})
    remote, local = build_plain(tmp_path / "a", url), build_plain(tmp_path / "b", demo_folder)
    assert (remote.version, as_lists(remote)) == (local.version, as_lists(local))
