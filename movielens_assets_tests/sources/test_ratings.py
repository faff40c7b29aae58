import gzip
import io
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from movielens_assets.common import progress
from movielens_assets.common.errors import SourceError
from movielens_assets.sources import LogSchema, ratings, read_piece, values
from movielens_assets.tabular import delimited
from movielens_assets_tests.sources.samples import (
    HEADER,
    RATINGS,
    opened,
    parquet,
    rating_columns,
    ratings_in,
    ratings_of,
    text,
    write,
)

DAT = text("{}::{}::{}::{}", header=None)


def dated(spelling, zone=UTC, separator=",", quote=""):
    def row(user, movie, stars, seconds):
        when = quote + datetime.fromtimestamp(seconds, zone).strftime(spelling) + quote
        return separator.join(map(str, (user, movie, stars, when)))

    return text(row, HEADER if separator == "," else None)


def grouped(mark):
    def row(user, movie, stars, seconds):
        user, movie, seconds = (f"{number:,}".replace(",", mark) for number in (user, movie, seconds))
        return f"{user};{movie};{stars};{seconds}"

    return text(row, HEADER.replace(",", ";"))


def from_numpy():
    out = io.StringIO()
    np.savetxt(out, np.array(RATINGS), header="user movie rating timestamp")
    return out.getvalue()


SAME = {
    "csv": text(),
    "dat": DAT,
    "dat with a header": text("{}::{}::{}::{}", "UserID::MovieID::Rating::Timestamp"),
    "tabs": text("{}\t{}\t{}\t{}", None),
    "bars": text("{}|{}|{}|{}", None),
    "aligned with spaces": text("{:6} {:6} {:5} {}", None),
    "no header": text(header=None),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "doubled cr": text(end="\r\r\n"),
    "blank lines": "\n\n" + text(end="\n\n") + "  \n\t\n",
    "no final newline": text().rstrip(),
    "dos end mark": text(end="\r\n") + "\x1a",
    "spaces around fields": text(" {} , {} , {} , {} ", " userId , movieId , rating , timestamp "),
    "spaces around dat fields": text("{} :: {} :: {} :: {} ", None),
    "title line": "Ratings, exported in 2024\n\n" + text(),
    "title line that starts with a year": "2024 export\n" + text(),
    "title line and no header": "My ratings\n" + DAT,
    "comments": "# 2024, week 1, all\n" + text(header=None) + "# end\n",
    "excel hint and empty rows": "sep=,\n,,,\n" + text() + ",,,\n,,,\n",
    "trailing separator": text("{},{},{},{},", HEADER + ","),
    "trailing separator and no header": text("{},{},{},{},", None),
    "snake case": text(header="user_id,item_id,rating,timestamp"),
    "words": text(header="User ID,Movie ID,Rating (stars),Time"),
    "recbole": text("{}\t{}\t{}\t{}", "user_id:token\titem_id:token\trating:float\ttimestamp:float"),
    "quoted": text('"{}","{}","{}","{}"', '"UserID","MovieID","Rating","Timestamp"'),
    "other order": text("{3},{1},{0},{2}", "timestamp,movieId,userId,rating"),
    "extra columns": text('0,{},{},{},{},"a, ""b""",Jaws', f",{HEADER},note,movie"),
    "line break in an extra column": text('{},{},{},{},"good\n\nvery"', f"{HEADER},review"),
    "stray quote in an extra column": text('{},{},{},{},5" disk', f"{HEADER},note"),
    "latin-1 in an extra column": text("{},{},{},{},é", f"{HEADER},note").encode("latin-1"),
    "pandas' numbered columns": pd.DataFrame(RATINGS).to_csv(index=False),
    "pandas' numbered columns and index": pd.DataFrame(RATINGS).to_csv(),
    "numpy": from_numpy(),
    "joined files": text(rows=RATINGS[:2]) + "\ufeff" + text(rows=RATINGS[2:]),
    "decimal commas": text(lambda *row: ";".join(map(str, row)).replace(".", ","), None),
    "floats": text("{}.0,{}.0,{},{}.0"),
    "fractions of a second": text("{},{},{},{}.9999999"),
    "thousands with points": grouped(".").replace("7.000", "7000"),
    "thousands with spaces": grouped("\u202f"),
    "utf-8 mark": text().encode("utf-8-sig"),
    "utf-8 mark and no header": DAT.encode("utf-8-sig"),
    "utf-16": text("{}\t{}\t{}\t{}", None, "\r\n").encode("utf-16"),
    "utf-16 without a mark": text().encode("utf-16-be"),
    "gzip": gzip.compress(text().encode()),
    "gzip in parts": gzip.compress(DAT[:30].encode()) + gzip.compress(DAT[30:].encode()),
    "kaggle times": dated("%Y-%m-%d %H:%M:%S"),
    "kaggle times and no final newline": dated("%Y-%m-%d %H:%M:%S").rstrip(),
    "times in dat": dated("%Y-%m-%d %H:%M:%S", separator="::"),
    "iso": dated("%Y-%m-%dT%H:%M:%S.250Z"),
    "offset": dated("%Y-%m-%dT%H:%M:%S%z", timezone(timedelta(hours=5, minutes=30))),
    "slashes and offset": dated("%Y/%m/%d %H:%M:%S %z", timezone(-timedelta(hours=3, minutes=30))),
    "utc in words": dated("%Y-%m-%d %H:%M:%S UTC"),
    "month names": dated("%d-%b-%Y %H:%M:%S"),
    "american": dated("%B %d, %Y %I:%M:%S %p", quote='"'),
    "parquet": parquet(rating_columns()),
    "gzipped parquet": gzip.compress(parquet(rating_columns())),
    "parquet of other types": parquet(
        rating_columns(
            userId=pa.array([1, 1, 2, 7000], pa.uint16()),
            movieId=pa.array(["9", "1193", "1000", "9"]).dictionary_encode(),
            rating=[Decimal(str(row[2])) for row in RATINGS],
            timestamp=pa.array([row[3] * 1000 + 999 for row in RATINGS], pa.timestamp("ms", "Asia/Tokyo")),
        ),
        row_group_size=3,
    ),
    "parquet of floats": parquet({name: np.array(each, float) for name, each in rating_columns().items()}),
}


@pytest.mark.parametrize("form", SAME)
def test_a_resaved_file_gives_the_same_ratings(tmp_path, form):
    assert ratings_of(tmp_path, SAME[form]) == RATINGS


@pytest.mark.parametrize("form", ["csv", "dat", "tabs", "crlf", "quoted", "floats", "kaggle times", "iso"])
def test_common_forms_are_never_read_row_by_row(tmp_path, monkeypatch, form):
    monkeypatch.delattr(delimited, "rows")
    monkeypatch.delattr(values, "parse_distinct")
    assert ratings_of(tmp_path, SAME[form]) == RATINGS


def test_times_are_utc_in_any_zone(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        found = ratings_of(tmp_path, f"{HEADER}\n1,2,3,2005-04-02 23:53:47\n1,3,3,2005/04/02 23:53:47\n")
    time.tzset()
    assert [row[3] for row in found] == [1_112_486_027] * 2


def test_large_ids_stay_exact(tmp_path):
    content = "9007199254740993.0,9000000000,4,964982703\n9223372036854775807,1e+05,4,964982703"
    assert [row[:2] for row in ratings_of(tmp_path, content)] == [(2**53 + 1, 9 * 10**9), (2**63 - 1, 10**5)]


BAD_LINES = {
    "1,9,5": "expected 4 fields, but found 3 .* 'timestamp' is missing",
    "1,9,3,5,964982703": "expected 4 fields, but found 5",
    "1,9,five,964982703": "rating 'five' is not a finite number",
    "1,9,,964982703": "rating is empty",
    "1,9,NaN,964982703": "rating 'NaN' is not a finite",
    "1,9,inf,964982703": "rating 'inf' is not a finite",
    "1,9,1e39,964982703": "rating '1e39' is not a finite",
    ",9,5,964982703": "user_id is empty",
    "#N/A,9,5,964982703": "user_id '#N/A' stands for a missing id",
    "-1,9,5,964982703": "user_id '-1' is not between 0 and",
    "1,9.5,5,964982703": "movie_id '9.5' is not a whole number",
    "1,0x10,5,964982703": "movie_id '0x10' is not a whole number",
    "1,1.000,5,964982703": "movie_id '1.000' is ambiguous",
    "1,99999999999999999999,5,964982703": "movie_id .* is too large",
    "1,9,5,": "timestamp is empty",
    "1,9,5,9783": "timestamp '9783' is a time before 1990",
    "1,9,5,964982703000": "looks like milliseconds",
    "1,9,5,964982703000000000": "looks like nanoseconds",
    "1,9,5,9999999999": "in the future",
    "1,9,5,9.64983E+08": "has lost digits",
    "1,9,5,38444.99": "spreadsheet's day number",
    "1,9,5,04/05/2005": "day and month are ambiguous",
    "1,9,5,4/5/05 23:53": "day and month are ambiguous",
    "1,9,5,2005-02-30": "is not a time",
    "1,9,5,2005-04-02 23:53:47 CST": "is not a time",
    '1,9,5,"964982703': "a quote isn't closed",
    "Total,,13,4689954757": "user_id 'Total'",
}


@pytest.mark.parametrize("line", BAD_LINES)
@pytest.mark.parametrize("place", [1, 5])
def test_a_bad_line_is_refused_with_its_number_and_cause(tmp_path, line, place):
    lines = text().splitlines()
    lines.insert(place, line)
    if line == "1,1.000,5,964982703":
        lines.append("1,2000,5,964982703")
    with pytest.raises(SourceError, match=rf"ratings.csv, line {place + 1}: .*{BAD_LINES[line]}"):
        ratings_of(tmp_path, "\n".join(lines))


BAD_FILES = {
    "cut short": (DAT + "1::9::5::9783", "line 5: timestamp '9783' is a time before 1990"),
    "date cut short": (dated("%Y-%m-%d %H:%M:%S")[:-4], "line 5: timestamp .* is cut short"),
    "something between colons": (DAT + "1:7:9::5::964982703\n", "line 5: expected 4 fields"),
    "damaged first row": ("x::9::5::964982703\n" + DAT, "line 1: user_id 'x'"),
    "empty field between tabs": ("\t9\t5\t964982703\n" + SAME["tabs"], "line 1: user_id is empty"),
    "short first row": ("1::9\n" + DAT, "line 1: expected 4 fields"),
    "no time column": (text("{},{},{}", "userId,movieId,rating"), "line 1: no column is called timestamp"),
    "unknown header": (text(header="a,b,c,d"), "line 1: expected a header .* found 'a,b,c,d'"),
    "column twice": (text("{0},{1},{2},{3},{2}", HEADER + ",Rating"), "2 columns are called rating"),
    "further column without a header": (text("0,{},{},{},{}", None), "needs a header"),
    "quotes that swallow rows": (
        f'{HEADER},note\n1,2,3,964982703,"a\n1,3,3,964982703,b\n1,4,3,964982703,c"\n',
        "line 2: a quote isn't closed",
    ),
    "empty": ("", "is empty: expected rows of user_id"),
    "header only": (HEADER + "\n,,,\n", "found no rating"),
    "html": ("\n<!DOCTYPE html>\n<html>Not found</html>", "expected a table .* found an HTML page"),
    "lfs": ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "found a Git LFS pointer"),
    "json": ('[{"userId": 1}]\n', "found a JSON document; save it as JSON Lines"),
    "cut gzip": (gzip.compress(text().encode())[:-9], "damaged or cut short"),
    "cut utf-16": (text().encode("utf-16")[:-1], "damaged or cut short"),
    "cut parquet": (parquet(rating_columns())[:-20], "damaged Parquet file"),
    "parquet with a null": (parquet(rating_columns(rating=[1, None, 2, 3])), "row 2: rating is empty"),
    "parquet without a column": (parquet({"userId": [1]}), "no column is called movie_id"),
    "parquet with lists": (parquet(rating_columns(rating=[[1]] * 4)), "a column that can't be used"),
    "parquet with rounded times": (
        parquet(rating_columns(timestamp=np.full(4, 964_982_703, np.float32))),
        "row 1: timestamp .* has lost digits",
    ),
}


@pytest.mark.parametrize("form", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, form):
    content, cause = BAD_FILES[form]
    with pytest.raises(SourceError, match=rf"ratings\.csv.*{cause}"):
        ratings_of(tmp_path, content)


MANY = [(user, user % 97, 0.5 + user % 10 / 2, 964_982_703 + user) for user in range(300)]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.slow
def test_block_edges_lose_no_row_and_no_line_number(tmp_path, monkeypatch, end, encoding):
    content = text('{},{},{},{},"é' + end + 'b"', f"{HEADER},note", end, MANY)
    for size in (257, 600, 1_001):
        monkeypatch.setattr(ratings, "CHUNK_BYTES", size)
        assert ratings_of(tmp_path, content.encode(encoding)) == MANY
        with pytest.raises(SourceError, match="line 602: rating 'bad'"):
            ratings_of(tmp_path, f"{content}1,2,bad,964982703,{end}".encode(encoding))


def test_blocks_parse_on_threads_and_count_up_to_one(tmp_path, monkeypatch):
    monkeypatch.setattr(ratings, "CHUNK_BYTES", 500)
    (file,) = opened(write(tmp_path, {"ratings.csv.gz": gzip.compress(text(rows=MANY).encode())})).ratings
    fractions = []
    monkeypatch.setattr(progress, "report", lambda _, done, total: fractions.append(done / total))
    with ThreadPoolExecutor(4) as pool:
        blocks = read_piece(file, LogSchema(), list, pool.map).kept
    assert np.concatenate([block.user_id for block in blocks]).tolist() == list(range(300))
    assert len(blocks) > 10 and fractions == sorted(fractions) and fractions[0] > 0 and fractions[-1] == 1


def test_a_quiet_day_in_a_growing_log_is_no_error(tmp_path):
    assert ratings_in(write(tmp_path, {"ratings-1.csv": text(), "ratings-2.csv": HEADER})) == RATINGS
