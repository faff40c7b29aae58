import gzip
import os
import zipfile

import pytest

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import (
    LogSchema,
    known_first_month,
    read_movies,
    read_users,
    source_location,
    source_name,
)
from movielens_assets_tests.sources.samples import (
    RATINGS,
    opened,
    parquet,
    rating_columns,
    ratings_in,
    text,
    write,
    write_zip,
)

TABLES = {"movies.dat": "9::Été::Drama\n", "users.dat": "1::F::25::10::02460\n"}
PARTS = [text(rows=RATINGS[:1]), text("{}\t{}\t{}\t{}", None, rows=RATINGS[1:3]), text(rows=RATINGS[3:])]


def within(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


LAYOUTS = {
    "flat": {"ratings.csv": text(), "tags.csv": "?", "ratings.csv.bak": "?", "~$ratings.csv": "?", **TABLES},
    "top folder": within("mes données", {"ratings.csv": text(), **TABLES})
    | {"__MACOSX/mes données/._ratings.csv": "?", "__MACOSX/ratings.csv": "?"},
    "kaggle": {"rating.csv": text(), "movie.csv": TABLES["movies.dat"], "Users.CSV": TABLES["users.dat"]},
    "100K": {"u.data": text(), "u1.base": "?", "u.item": TABLES["movies.dat"], "u.user": TABLES["users.dat"]},
    "gzip": {
        f"{name}.gz": gzip.compress(data.encode()) for name, data in {"ratings.csv": text(), **TABLES}.items()
    },
    "growing": {"ratings-10.csv": PARTS[2], "ratings-9.tsv": PARTS[1], "ratings.csv": PARTS[0], **TABLES},
    "ratings folder": within("ratings", {"2024/9.csv": PARTS[0], "2024/10.txt": PARTS[1], "2025/1": PARTS[2]})
    | {"ratings/new.csv.tmp": "?", "ratings/.hidden/a.csv": "?", "ratings/README.md": "?", **TABLES},
    "spark": within("ratings.parquet", {"part-0.parquet": parquet(rating_columns()), "_SUCCESS": ""})
    | TABLES,
    "all in a folder called ratings": within("ratings", {"2024.csv": text(), **TABLES}),
    "beside its workbook": {"ratings.csv": text(), "ratings.xlsx": "?", **TABLES},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("save", [write, write_zip])
def test_a_folder_and_its_zip_give_the_same_source(tmp_path, layout, save):
    path = save(tmp_path / "a café", LAYOUTS[layout])
    assert ratings_in(path) == RATINGS
    assert read_movies(opened(path), LogSchema())["title"].to_pylist() == ["Été"]
    assert read_users(opened(path), LogSchema())["zipcode"].to_pylist() == ["02460"]
    assert opened(path).label == "own log" and not opened(path).synthetic


def test_a_ratings_file_or_folder_stands_alone(tmp_path):
    write(tmp_path, {"log.txt": text(), "ratings/2024.csv": text(), **TABLES})
    for path in (tmp_path / "log.txt", tmp_path / "ratings", write_zip(tmp_path / "a.zip", {"log": text()})):
        assert ratings_in(path) == RATINGS
        assert opened(path).movies is None


REFUSED = {
    "holds no ratings file. Expected ratings.csv.* found links.csv, movies.csv": {
        "movies.csv": "",
        "links.csv": "",
    },
    "several sources: a, b": {"a/ratings.csv": text(), "b/u.data": text()},
    "several files for one table: movies.csv, movies.dat": {
        "ratings.csv": text(),
        "movies.csv": "",
        **TABLES,
    },
    "ratings_small": {"ratings.csv": text(), "ratings_small.csv": text()},
    "ratings-2.csv.xz.* xz data": {"ratings-1.csv": text(), "ratings-2.csv.xz": b"\xfd7zXZ\x00"},
}


@pytest.mark.parametrize("cause", REFUSED)
@pytest.mark.parametrize("save", [write, write_zip])
def test_an_unclear_folder_or_zip_is_refused(tmp_path, cause, save):
    with pytest.raises(SourceError, match=cause):
        ratings_in(save(tmp_path / "source", REFUSED[cause]))


def test_a_broken_zip_is_refused(tmp_path):
    whole = write_zip(tmp_path / "a.zip", {"ratings.csv": text()}, zipfile.ZIP_STORED).read_bytes()
    for content, cause in {
        whole[:-30]: "broken zip archive",
        whole.replace(b"4.0", b"5.0"): "damaged or cut short: Bad CRC",
        b"<html>": "expected a zip archive, but found an HTML page",
        b"": "expected a zip archive, but found an empty file",
    }.items():
        with pytest.raises(SourceError, match=cause):
            ratings_in(write(tmp_path, {"b.zip": content}) / "b.zip")
    with pytest.raises(SourceError, match="workbook; save it as CSV"):
        opened(write_zip(tmp_path / "ratings.xlsx", {"xl/workbook.xml": ""}))


def test_a_zip_member_is_never_written(tmp_path, monkeypatch):
    inner = tmp_path / "inner"
    inner.mkdir()
    monkeypatch.chdir(inner)
    path = write_zip(inner / "a.zip", {"ratings.csv": text(), "../out.csv": "?", f"{tmp_path}/far.csv": "?"})
    assert ratings_in(path) == RATINGS
    assert sorted(tmp_path.rglob("*")) == [inner, path]


def test_what_is_no_file_is_refused(tmp_path):
    with pytest.raises(SourceError, match=r"doesn't exist.*ml-1m"):
        opened(tmp_path / "ml-2m")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(SourceError, match="is a pipe"):
        opened(tmp_path / "pipe")
    (tmp_path / "ratings.csv").symlink_to("gone")
    with pytest.raises(SourceError, match=r"ratings\.csv can't be read"):
        opened(tmp_path)
    with pytest.raises(SourceError, match="names no source"):
        source_location("")


def test_locations(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"demo/ratings.csv": "", "ml-1m/ratings.csv": ""}))
    assert source_location("demo") == "demo"
    assert source_location("./demo/") == str(tmp_path / "demo")
    assert source_location("ml-1m") == str(tmp_path / "ml-1m")
    assert source_location("ML-25M") == "ml-25m"
    assert [known_first_month(each) for each in ("ml-1m", "demo", "/a/ml-1m")] == ["2000-04", "2023-01", None]
    names = {
        "ml-1m": "ml-1m",
        "/a/ml-1m.zip": "ml-1m",
        "/a/my log.csv.gz": "my-log",
        "/a/v1.2": "v1.2",
        "/": "source",
    }
    assert {location: source_name(location) for location in names} == names


def test_the_signature_follows_every_change(tmp_path):
    source = opened(write(tmp_path, {"ratings.csv": text()}))
    seen = [source.signature()]
    assert opened(tmp_path).signature() == seen[0]
    before = (tmp_path / "ratings.csv").stat()
    write(tmp_path, {"new": text().replace("4.0", "2.0")})
    os.utime(tmp_path / "new", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "new").replace(tmp_path / "ratings.csv")
    seen.append(source.signature())
    seen.append(opened(write(tmp_path, {"ratings-2.csv": text()})).signature())
    (tmp_path / "ratings.csv").unlink()
    seen.append(source.signature())
    assert len(set(seen)) == 4


@pytest.mark.parametrize("save", [write, write_zip])
def test_the_digest_is_of_the_content(tmp_path, save):
    contents = [
        {"top/ratings.csv": text()},
        {"a.txt": "a", "ratings.csv": text()},
        {"ratings.csv": text() + " "},
    ]
    (file,), (same,), (other,) = (
        opened(save(tmp_path / str(n), each)).ratings for n, each in enumerate(contents)
    )
    assert (file.name, file.size) == ("ratings.csv", len(text()))
    assert file.digest() == same.digest() != other.digest()
