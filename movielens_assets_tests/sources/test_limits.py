import gzip
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import limits
from movielens_assets_tests.sources.samples import (
    HEADER,
    movies_of,
    opened,
    parquet,
    rating_columns,
    ratings_of,
    text,
    users_of,
    write,
    write_zip,
)

ROW = b"1,2,3,964982703\n"
CAPPED = """if True:
    import resource, sys
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    from movielens_assets import sources
    from movielens_assets.common import errors
    for location in sys.argv[1:]:
        try:
            source = sources.open_source(location)
            sources.read_movies(source, sources.LogSchema())
            for file in source.ratings:
                sources.read_piece(file, sources.LogSchema(), lambda blocks: sum(map(len, blocks)))
            print("read")
        except errors.SourceError as error:
            print(error)
"""


def one_line(path):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(b"1," * 1000)
        file.truncate(1 << 30)
    return path


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_bombs_and_a_gigabyte_line_are_refused_under_a_memory_cap(tmp_path):
    bomb = write_zip(tmp_path / "bomb.zip", {"ratings.csv": ROW * 4_000_000})
    # This one's directory claims a small member.
    liar = bytearray(bomb.read_bytes())
    struct.pack_into("<I", liar, liar.rindex(b"PK\x01\x02") + 24, 1600)
    four_gigabytes = gzip.compress(ROW * 1_000_000) * 256
    long_text = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["1" * 100_000])
    long_texts = parquet(dict.fromkeys(rating_columns(), long_text), store_schema=False)
    write(tmp_path, {"liar.zip": liar, "bomb.gz": four_gigabytes, "bomb.parquet": long_texts})
    one_line(write(tmp_path / "long", {"ratings.csv": text()}) / "movies.csv")
    causes = {
        bomb: "decompression bomb",
        tmp_path / "liar.zip": "damaged",
        tmp_path / "bomb.gz": "decompression bomb",
        write_zip(tmp_path / "nested.zip", {"ratings.gz": four_gigabytes}): "decompression bomb",
        tmp_path / "bomb.parquet": "decompression bomb",
        write_zip(
            tmp_path / "bzip2.zip", {"ratings.csv": ROW}, zipfile.ZIP_BZIP2
        ): "isn't packed with Deflate",
        one_line(tmp_path / "line.csv"): "line 1: the line is longer than the limit of 128 KiB",
        tmp_path / "long": "more than the limit of 128 MiB",
    }
    result = subprocess.run(
        [sys.executable, "-c", CAPPED, *causes], capture_output=True, text=True, check=True
    )
    for message, cause in zip(result.stdout.splitlines(), causes.values(), strict=True):
        assert cause in message


@pytest.mark.parametrize("end", ["\n", "\r\n", ""])
def test_the_longest_line(tmp_path, end):
    line = "1,2,3,964982703,".ljust(limits.LINE_BYTES, "a")
    assert len(ratings_of(tmp_path, f"{HEADER},note\n{line}{end}")) == 1
    with pytest.raises(SourceError, match="line 2: the line is longer"):
        ratings_of(tmp_path, f"{HEADER},note\n{line}aa{end}")


def test_the_most_ratings(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RATINGS_BYTES", 1000)
    with pytest.raises(SourceError, match="more than the limit"):
        opened(write(tmp_path, {"ratings.csv": ROW * 100}))
    with pytest.raises(SourceError, match="more than the limit"):
        ratings_of(tmp_path, gzip.compress(ROW * 100))


def test_the_most_genres(tmp_path):
    rows = [f"{movie},A,genre{movie}\n" for movie in range(limits.GENRES + 1)]
    assert len(movies_of(tmp_path, "".join(rows[1:]))) == limits.GENRES
    with pytest.raises(SourceError, match="limit of 256 different genres"):
        movies_of(tmp_path, "".join(rows))


def test_the_most_categories(tmp_path):
    rows = [f"{user},F,25,job{user},{user}\n" for user in range(limits.CATEGORIES + 1)]
    assert len(users_of(tmp_path, "".join(rows[1:]))) == limits.CATEGORIES
    with pytest.raises(SourceError, match="limit of 10,000 different values of occupation"):
        users_of(tmp_path, "".join(rows))
