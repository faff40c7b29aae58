"""A large file that is read in pieces gives what it does when read whole."""

import gzip
from datetime import UTC, datetime

import pytest

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import LogSchema, limits, pieces
from movielens_assets_tests.sources.samples import HEADER, opened, ratings_of, read_log, text, write

ROWS = [(n // 3, n % 7, 1 + n % 5, 1_000_080_000 + n * 86_400) for n in range(120)]


@pytest.fixture(params=[97, 256, 1001])
def small_pieces(request, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", request.param)


def piece_count(folder):
    return len(read_log(opened(folder), LogSchema()).pieces)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(("row", "header"), [("{},{},{},{}", HEADER), ("{}::{}::{}::{}", "")])
def test_no_row_and_no_line_number_is_lost(tmp_path, small_pieces, end, encoding, row, header):
    content = text(row, header, end, ROWS)
    assert ratings_of(tmp_path, content.rstrip().encode(encoding)) == ROWS
    assert piece_count(tmp_path) > 1
    with pytest.raises(SourceError, match=rf"ratings\.csv, line {121 + bool(header)}: rating 'bad'"):
        ratings_of(tmp_path, (content + row.format(1, 2, "bad", 964982703) + end + content).encode(encoding))


def day_first(user, movie, stars, time):
    return f"{user},{movie},{stars},{datetime.fromtimestamp(time, UTC):%d/%m/%Y}"


@pytest.mark.parametrize(
    "content",
    [
        text('{},{},{},{},"a\nb\nc, and a long line too\nd"', f"{HEADER},note", rows=ROWS),
        text(day_first, rows=ROWS),
        text(rows=ROWS).encode("utf-16"),
        "\n" * 1500 + text(rows=ROWS),
        gzip.compress(text(rows=ROWS).encode(), 0),
    ],
    ids=["cells with line breaks", "dates that need the whole column", "UTF-16", "a late header", "gzip"],
)
def test_a_file_whose_pieces_would_mislead_is_read_whole(tmp_path, small_pieces, content):
    assert ratings_of(tmp_path, content) == ROWS
    assert piece_count(tmp_path) == 1


def test_a_stray_quote_neither_stops_the_split_nor_hides_a_cut_cell(tmp_path, small_pieces):
    top = text('{},{},{},{},12" disc', f"{HEADER},note", rows=ROWS[:1])
    assert ratings_of(tmp_path, top + text("{},{},{},{},", "", rows=ROWS[1:])) == ROWS
    assert piece_count(tmp_path) > 1
    assert ratings_of(tmp_path, top + text('{},{},{},{},"a\nb\nc and more\nd"', "", rows=ROWS[1:])) == ROWS


def test_lines_that_end_in_carriage_returns_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 50_000)
    rows = ROWS * (limits.LINE_BYTES // 1000)
    assert ratings_of(tmp_path, text(end="\r", rows=rows)) == rows


def test_a_text_id_in_one_piece_makes_them_text_in_all(tmp_path, small_pieces):
    rows = [(f"{user:04}" if user < 30 else f"u{user}", *rest) for user, *rest in ROWS]
    assert ratings_of(tmp_path, text(rows=rows)) == rows


def test_a_stray_id_in_a_late_piece_is_named_with_its_line(tmp_path, small_pieces):
    write(tmp_path, {"ratings.csv": text(rows=[*ROWS, ("4o", 1, 1, 964982703)])})
    with pytest.raises(SourceError, match="line 122: user_id '4o'"):
        piece_count(tmp_path)
