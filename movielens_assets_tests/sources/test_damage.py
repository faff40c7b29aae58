"""Valid files, damaged at random, give data or a SourceError."""

import gzip
import io
import random
from contextlib import suppress

import numpy as np
import pytest

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import LogSchema, read_movies, read_users
from movielens_assets.tabular import delimited
from movielens_assets_tests.sources import test_movies, test_ratings, test_users
from movielens_assets_tests.sources.samples import opened, ratings_in, text, write, write_zip

ROUNDS = 320
SPLINTERS = [
    b"",
    *(bytes([byte]) for byte in b'\0\n\r\t ",;:|.-#\\e09\xff\xc3'),
    b"::",
    b"9" * 30,
    b"\xef\xbb\xbf",
]
ZIP = write_zip(io.BytesIO(), {"a/ratings.csv": text(), "a/users.dat": test_users.SAME["1M"]}).getvalue()
VALID = {
    "ratings.csv": list(test_ratings.SAME.values()),
    "movies.csv": [*test_movies.SAME.values(), *(f"{line}\n" for line in test_movies.TITLES)],
    "users.csv": [*test_users.SAME.values(), gzip.compress(test_users.SAME["1M"].encode(), mtime=0)],
    "source.zip": [ZIP],
}


def damaged(chance, content):
    data = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        match chance.randrange(8):
            case 0:
                del data[at:]
            case 1:
                data[at:at] = data[chance.randrange(at + 1) : at]
            case 2 | 3 | 4:
                data[at : at + 1] = chance.randbytes(1)
            case _:
                data[at : at + chance.randrange(3)] = chance.choice(SPLINTERS)
    return bytes(data)


def outcome(path):
    with suppress(SourceError):
        source = opened(path)
        tables = [
            table.to_pylist()
            for table in (read_users(source, LogSchema()), read_movies(source, LogSchema()))
            if table
        ]
        return source.label, ratings_in(path), tables
    return None


@pytest.mark.parametrize("name", VALID)
@pytest.mark.slow
def test_damage_gives_valid_data_or_a_source_error(tmp_path, name):
    chance, outcomes = random.Random(name), []
    write(tmp_path, {"ratings.csv": text()})
    for _ in range(ROUNDS):
        write(tmp_path, {name: damaged(chance, chance.choice(VALID[name]))})
        outcomes.append(outcome(tmp_path / name if name == "source.zip" else tmp_path))
    rows = [row for each in outcomes if each for row in each[1]]
    values = np.array([row[2:] for row in rows])
    assert None in outcomes
    assert np.isfinite(values).all() and values[:, 1].min() >= 631_152_000
    assert all(each >= 0 if isinstance(each, int) else each for row in rows for each in row[:2])


@pytest.mark.parametrize("name", ["ratings.csv", "movies.csv", "users.csv"])
def test_arrow_and_the_row_reader_agree_on_damaged_text(tmp_path, monkeypatch, name):
    chance, texts = random.Random(f"agree {name}"), [each for each in VALID[name] if isinstance(each, str)]
    write(tmp_path, {"ratings.csv": text()})
    for _ in range(ROUNDS // 4):
        content = damaged(chance, chance.choice(texts))
        usual = outcome(write(tmp_path, {name: content}))
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "_is_regular", lambda *_: False)
            assert outcome(tmp_path) == usual, content
