"""Logs that are easy to misread give the right rows, or are refused with a way forward."""

import pickle

import pytest

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import LogSchema, ignored_movie_columns, ignored_user_columns, pieces, ratings
from movielens_assets.tabular import delimited
from movielens_assets_tests.sources.samples import (
    HEADER,
    RATINGS,
    movies_of,
    opened,
    parquet,
    rating_columns,
    ratings_of,
    read_log,
    text,
    write,
)

SECOND = 1_396_860_669


def refusal(folder, content, **schema):
    with pytest.raises(SourceError) as caught:
        ratings_of(folder, content, **schema)
    assert "--set" not in str(caught.value)
    return caught.value


def hinted_keys(error):
    return [key for hint in error.hints for key in hint.keys]


def test_a_score_beside_events_is_not_taken_for_the_rating(tmp_path):
    content = f"user_id,product_id,event,timestamp,score\n1,2,view,{SECOND},0.5\n1,3,buy,{SECOND},0.25\n"
    keys = hinted_keys(refusal(tmp_path, content))
    assert keys == ["events={buy=?,view=?}", "columns.rating=score", "columns.rating=none"]
    assert [row[2] for row in ratings_of(tmp_path, content, events={"view": 0, "buy": 1})] == [0, 1]
    assert [row[2] for row in ratings_of(tmp_path, content, columns={"rating": "score"})] == [0.5, 0.25]


def test_a_score_is_the_rating_only_where_nothing_speaks_against_it(tmp_path):
    assert ratings_of(tmp_path, text(header="user,item,score,time")) == RATINGS
    assert ratings_of(tmp_path, text("{},{},{},{},0.9", "user,item,click,time,score")) == RATINGS
    ranked = refusal(tmp_path, text("{},{},{},{},1", "user,item,score,time,position"))
    assert "might be 'score'" in ranked.problem


@pytest.mark.parametrize("loaded", ["timestamp", "ts", "datetime", "created_at"])
@pytest.mark.parametrize("happened", ["event_time", "event_timestamp", "EventTs", "occurred_at"])
def test_the_events_own_time_wins(tmp_path, loaded, happened):
    content = text("{0},{1},{2},1600000000,{3}", f"user,item,rating,{loaded},{happened}")
    assert ratings_of(tmp_path, content) == RATINGS


def stars_of(folder, cells):
    content = f"{HEADER}\n" + "".join(f'1,2,"{cell}",{SECOND}\n' for cell in cells)
    return [row[2] for row in ratings_of(folder, content)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["950", "1,200", "1,200,000"], [950, 1200, 1_200_000]),
        (["950.5", "1,200", "12,000.25"], [950.5, 1200, 12_000.25]),
        (["950,5", "1.200", "12.000,25"], [950.5, 1200, 12_000.25]),
        (["950", "1 200", "12'000"], [950, 1200, 12_000]),
        (["3,5", "4,125", "1,500"], [3.5, 4.125, 1.5]),
        (["950,5", "(1.200)", "20,5-"], [950.5, -1200, -20.5]),
        (["3.500", "4.125"], [3.5, 4.125]),
        (["3", "4.125"], [3, 4.125]),
        (["3"] * 60 + ["1.500"] + ["3"] * 60 + ["0.5"], [3] * 60 + [1.5] + [3] * 60 + [0.5]),
    ],
)
def test_other_ratings_of_the_file_tell_thousands_from_decimals(tmp_path, monkeypatch, cells, expected):
    monkeypatch.setattr(ratings, "CHUNK_BYTES", 500)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1000)
    assert stars_of(tmp_path, cells) == expected


@pytest.mark.parametrize("mark", ",.")
@pytest.mark.parametrize("before", [1, 50])
def test_a_mark_that_may_be_either_is_refused(tmp_path, mark, before):
    with pytest.raises(SourceError, match=f"line {before + 2}: rating '1.200' is ambiguous"):
        stars_of(tmp_path, [*["950"] * before, f"1{mark}200", f"12{mark}000", "300"])


@pytest.mark.parametrize("separator", ["\t", ",", ", ", ";", "|"])
@pytest.mark.parametrize("title_is_last", [False, True])
def test_two_stray_quotes_never_merge_rows(tmp_path, separator, title_is_last):
    rows = [("user", "item", "title", "time")]
    rows += [
        (f"u{n}", "i", title, str(SECOND + n)) for n, title in enumerate(['"open title', "b", 'mix 12"'])
    ]
    order = (0, 1, 3, 2) if title_is_last else (0, 1, 2, 3)
    content = "".join(separator.join(row[i] for i in order) + "\n" for row in rows)
    assert "line 2: a quote isn't closed" in refusal(tmp_path, content, columns={"rating": "none"}).problem


def test_prose_with_line_breaks_and_commas_is_one_cell(tmp_path):
    content = text('{},{},{},{},"Good.\nLong, slow, dark, odd, sad, fine"', f"{HEADER},review")
    assert ratings_of(tmp_path, content) == RATINGS
    assert ratings_of(tmp_path, text('"Two\nlines",{},{},{},{}', f"note,{HEADER}")) == RATINGS


@pytest.mark.parametrize("item", ["B001", "0111222001"])
@pytest.mark.parametrize("ids", ["fitted", "text"])
def test_text_ids_without_a_header_need_positions(tmp_path, item, ids):
    row = f"{item},AU1,5.0,1005177600"
    error = refusal(tmp_path, f"{row}\n", ids=ids)
    assert error.problem.startswith("ratings.csv, line 1: ") and row in error.problem
    assert "columns.user=N" in hinted_keys(error)
    found = ratings_of(tmp_path, f"{row}\n", ids=ids, columns={"user": "2", "movie": "1"})
    assert found == [("AU1", item, 5, 1005177600)]


def test_a_text_id_far_down_a_file_without_a_header_is_refused_too(tmp_path):
    content = text(header=None, rows=[*RATINGS * 50, *((f"B{n}", 1, 1, SECOND) for n in range(50))])
    assert "line 201" in refusal(tmp_path, content).problem


def test_positions_read_any_columns_in_any_order(tmp_path):
    content = text("{3},web,{2},{1},x,{0}", None)
    assert "columns.time=N" in hinted_keys(refusal(tmp_path, content))
    positions = {"user": "6", "movie": "4", "rating": "3", "time": "1"}
    assert ratings_of(tmp_path, content, columns=positions) == RATINGS
    assert read_log(opened(tmp_path), LogSchema(positions)).files[0].ignored == ["column 2", "column 5"]
    assert "no column is called 7" in refusal(tmp_path, content, columns=positions | {"user": "7"}).problem


def test_a_name_wins_over_a_position(tmp_path):
    assert ratings_of(tmp_path, text(header="user,item,1,time"), columns={"rating": "1"}) == RATINGS
    assert ratings_of(tmp_path, text(header="user,item,plays,time"), columns={"rating": "3"}) == RATINGS


@pytest.mark.parametrize(
    "ids", [["0123", "123"], ["0111222001", "0111222002"], [*map(str, range(1, 500)), "0123"]], ids=len
)
@pytest.mark.parametrize("row", ["{},{},{},{}", "{}::{}::{}::{}", '"{}","{}","{}","{}"'])
def test_zeros_before_an_id_are_kept(tmp_path, ids, row):
    header = row.format(*HEADER.split(","))
    for rows in ([(7, each, 4.0, SECOND) for each in ids], [(each, 7, 4.0, SECOND) for each in ids]):
        assert ratings_of(tmp_path, text(row, header, rows=rows)) == rows


def test_a_padded_id_is_seen_at_any_byte(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CACHED_BYTES", 7)
    for shift in range(1, 9):
        rows = [(int("1" * shift), "07", 0.5, SECOND)]
        assert ratings_of(tmp_path, text(rows=rows)) == rows


def test_padded_ids_in_parquet_are_kept_too(tmp_path):
    found = ratings_of(tmp_path, parquet(rating_columns(movieId=["09", "9", "10", "11"])))
    assert [row[1] for row in found] == ["09", "9", "10", "11"]


@pytest.mark.parametrize("nobody", ["NA", "NULL", "null", "\\N", "(not set)", "guest"])
@pytest.mark.parametrize("others", [(1, 2), ("a", "b")])
@pytest.mark.parametrize("ids", ["fitted", "text"])
def test_a_placeholder_is_never_a_user(tmp_path, nobody, others, ids):
    content = text(rows=[(user, 1, 4.0, SECOND) for user in (*others, nobody, nobody)])
    error = refusal(tmp_path, content, ids=ids)
    assert "line 4: user_id" in error.problem and hinted_keys(error) == ["incomplete_rows=drop"]
    kept = ratings_of(tmp_path, content, ids=ids, incomplete_rows="drop")
    assert [str(row[0]) for row in kept] == list(map(str, others))


def test_an_error_keeps_its_hints_on_the_way_back_from_a_task(tmp_path):
    error = refusal(tmp_path, text() + f",1,1,{SECOND}\n")
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.problem, copy.hints) == (error.problem, error.hints) and copy.hints


@pytest.mark.parametrize(
    ("header", "cell", "expected"),
    [
        ("genres:token_seq", "Action Indie", ["Action", "Indie"]),
        ("categories:token_seq", "Fast Food, Pizza", ["Fast Food", "Pizza"]),
        ("genres:token", "Action Indie", ["Action Indie"]),
    ],
)
def test_recboles_sequences_are_split_at_spaces(tmp_path, header, cell, expected):
    assert movies_of(tmp_path, f"item_id:token\t{header}\n1\t{cell}\n2\t\n") == [
        (1, "", expected),
        (2, "", []),
    ]


def test_the_ignored_columns_of_users_and_movies(tmp_path):
    files = {
        "ratings.csv": text(),
        "users.csv": "id,age,country,plan\n1,20,FR,free\n",
        "movies.csv": "id,title,year,brand,Action,Cult\n9,A,1990,B,1,0\n",
    }
    source = opened(write(tmp_path, files))
    schema = LogSchema(user_columns=["plan"], movie_columns=["brand"])
    assert ignored_user_columns(source.users, schema) == ["country"]
    assert ignored_movie_columns(source.movies, schema) == ["year"]
    assert ignored_movie_columns(source.movies, LogSchema()) == ["year", "brand"]
