"""Logs that aren't MovieLens: their columns, ids, times, events and encodings."""

import gzip
import io
import uuid
from datetime import UTC, date, datetime, time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from movielens_assets.common.errors import SourceError
from movielens_assets.common.ids import IdTexts, id_keys
from movielens_assets.sources import LogSchema, ratings
from movielens_assets_tests.sources.samples import (
    HEADER,
    RATINGS,
    log_in,
    movies_in,
    movies_of,
    opened,
    parquet,
    ratings_in,
    ratings_of,
    read_log,
    text,
    users_in,
    users_of,
    write,
    write_zip,
)

SECOND = 1_396_860_669  # 2014-04-07 08:51:09
EVENTS = {"view": 0, "purchase": 1}


def log_of(folder, content, **schema):
    return log_in(write(folder, {"ratings.csv": content}), **schema)


def times_of(folder, cells, header="timestamp"):
    rows = log_of(folder, f"user,item,{header}\n" + "".join(f"1,2,{cell}\n" for cell in cells))
    return [row["timestamp"] * 10**9 + row.get("nanoseconds", 0) for row in rows]


def at(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp()) * 10**9


@pytest.mark.parametrize(
    ("cell", "nanoseconds"),
    [
        (f"{SECOND}.277", 277_000_000),
        (f'"{SECOND},277"', 277_000_000),
        (f"{SECOND}.123456789", 123_456_789),
        (f"{SECOND + 0.277:.18e}", 277_000_000),
        (f"{SECOND}277", 277_000_000),
        (f"{SECOND}277.0", 277_000_000),
        (f"{SECOND}277.5", 277_500_000),
        (f'"{SECOND * 1000 + 277:,}"', 277_000_000),
        (f"{SECOND}277001", 277_001_000),
        (f"{SECOND}277001002", 277_001_002),
        ("2014-04-07 08:51:09.277", 277_000_000),
        ("2014-04-07T10:51:09.277001+02:00", 277_001_000),
        ("2014/04/07 08:51:09.277001002", 277_001_002),
        ("7 Apr 2014 8:51:09.277 AM", 277_000_000),
    ],
)
def test_a_time_keeps_its_own_precision(tmp_path, cell, nanoseconds):
    assert times_of(tmp_path, [cell] * 2) == [SECOND * 10**9 + nanoseconds] * 2


@pytest.mark.parametrize("odd", [SECOND, SECOND * 10**6, f"{SECOND}.5"])
@pytest.mark.parametrize("place", [0, 290])
def test_mixed_units_are_refused_with_the_line(tmp_path, monkeypatch, odd, place):
    monkeypatch.setattr(ratings, "CHUNK_BYTES", 500)
    cells = [SECOND * 1000 + number for number in range(300)]
    cells[place] = odd
    with pytest.raises(SourceError, match=f"line {place + 2}: .* other times are milliseconds"):
        times_of(tmp_path, cells)


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("02/04/2005 23:53", "13/04/2005 10:00"),
        ("02.04.2005 23:53:00", "13.04.2005 10:00:00"),
        ("4/2/2005 11:53 PM", "4/13/2005 10:00 AM"),
        ("4/2/05 23:53", "4/13/05 10:00"),
    ],
)
def test_one_date_anywhere_in_the_column_settles_day_and_month(tmp_path, monkeypatch, first, last):
    monkeypatch.setattr(ratings, "CHUNK_BYTES", 500)
    assert times_of(tmp_path, [first] * 99 + [last]) == [at(2005, 4, 2, 23, 53)] * 99 + [at(2005, 4, 13, 10)]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["02/04/2005", "03/04/2005"], "line 2: .* ambiguous"),
        (["13/04/05", "14/04/05"], "line 2: .* ambiguous"),
        (["13/04/2005", "14/04/2005", "04/15/2005"], "line 4: .* is not a time"),
    ],
)
def test_a_column_that_fits_two_orders_or_none_is_refused(tmp_path, cells, cause):
    with pytest.raises(SourceError, match=cause):
        times_of(tmp_path, cells)


def test_a_date_and_a_time_column_are_one_time(tmp_path):
    expected = at(2005, 4, 13, 10, 5) + 500_000_000
    assert times_of(tmp_path, ["2005-04-13,10:05:00.5"], "date,time") == [expected]
    assert times_of(tmp_path, ["10:05:00.5,13/04/2005 00:00"], "Time,Date") == [expected]
    assert times_of(tmp_path, [f"2005-04-13,{SECOND}"], "date,time") == [SECOND * 10**9]
    table = parquet(
        {"user": [1], "item": [2], "date": [date(2005, 4, 13)], "time": [time(10, 5, 0, 500_000)]}
    )
    assert log_of(tmp_path, table)[0]["timestamp"] == expected // 10**9


@pytest.mark.parametrize("name", ["A1B2C3", "B00007", str(uuid.UUID(int=7)), "1" * 21, "-5", "été"])
def test_text_ids_are_kept_exactly(tmp_path, name):
    rows = [(1, movie, 4.0, SECOND) for movie in ("0132", "132", name)]
    assert ratings_of(tmp_path, text(rows=rows)) == rows
    assert ratings_of(tmp_path, text(rows=rows).encode("latin-1")) == rows


def test_text_in_a_later_file_makes_the_whole_column_text(tmp_path):
    rows = [(1, movie, 4.0, SECOND) for movie in ("0132", "132", "B1", "B2")]
    assert (
        ratings_in(
            write(tmp_path, {"ratings-1.csv": text(rows=rows[:2]), "ratings-2.csv": text(rows=rows[2:])})
        )
        == rows
    )


def test_a_key_depends_on_its_id_alone():
    ids = ["", "0", "00", "7", "a" * 8, "a" * 9, "a" * 8 + "\0", str(2**63 - 1), str(2**63), "é" * 30]
    keys = id_keys(pa.array(ids)).tolist()
    assert keys == [id_keys(pa.array(ids).slice(row, 1))[0] for row in range(len(ids))]
    assert len(set(keys)) == len(ids) and [keys[1], keys[3], keys[7]] == [0, 7, 2**63 - 1]
    # Stored episodes are in the order of these keys, so they must never change.
    assert id_keys("B00007") == 6348913899873907188
    with pytest.raises(SourceError, match="same hash"):
        IdTexts.of(pa.array(["B00007", str(id_keys("B00007"))]))


@pytest.mark.parametrize("stray", ["abc", "8.5"])
@pytest.mark.parametrize("times", [1, 400])
def test_a_stray_among_whole_numbers_is_refused(tmp_path, stray, times):
    rows = [(user, 1, 4.0, SECOND) for user in [*range(700), *[stray] * times, *range(300)]]
    with pytest.raises(SourceError, match=f"line 702: user_id '{stray}' .* ids=text"):
        ratings_of(tmp_path, text(rows=rows))
    assert ratings_of(tmp_path, text(rows=rows), ids="text")[700] == (stray, "1", 4.0, SECOND)


@pytest.mark.parametrize(
    ("cell", "cause"), [("NULL", "a missing id"), ("1.23457E+11", "lost digits"), ("", "empty")]
)
def test_what_is_left_of_a_text_id_is_refused(tmp_path, cell, cause):
    with pytest.raises(SourceError, match=f"line 4: user_id .*{cause}"):
        ratings_of(tmp_path, text(rows=[(user, 1, 4.0, SECOND) for user in ("a", "b", cell)]))


@pytest.mark.parametrize(
    "header",
    [
        "UserId,ProductId,Rating,ts",
        "reviewerID,asin,overall,unixReviewTime",
        "visitorid,itemid,rating,ts",
        "SessionId,ItemId,Rating,Time",
    ],
)
def test_usual_headers_are_found(tmp_path, header):
    assert ratings_of(tmp_path, text(header=header)) == RATINGS


@pytest.mark.parametrize("save", [write, write_zip])
def test_recboles_files_are_found(tmp_path, save):
    files = {
        "shop.inter": text("{}\t{}\t{}\t{}", "user_id:token\titem_id:token\trating:float\ttimestamp:float"),
        "shop.user": "user_id:token\tage:token\n1\t24\n",
        "shop.item": "item_id:token\tmovie_title:token_seq\tclass:token_seq\n9\tA Cat\tAction Comedy\n",
    }
    path = save(tmp_path / "shop", files)
    assert ratings_in(path) == RATINGS
    assert users_in(path).to_pylist() == [{"user_id": 1, "age": "24"}]
    assert movies_in(path).to_pylist() == [{"movie_id": 9, "title": "A Cat", "genres": ["Action", "Comedy"]}]


def test_the_recipe_names_columns_and_the_rest_are_reported(tmp_path):
    content = text("{},{},{},{},5,0.5,x", "Who,user,Liked it,when,rating,p,")
    columns = {"user": "who", "movie": "user", "rating": "Liked it", "time": "when", "propensity": "p"}
    assert ratings_of(tmp_path, content, columns=columns) == RATINGS
    (file,) = read_log(opened(tmp_path), LogSchema(columns)).files
    assert list(file.roles.items())[:2] == [("user_id", "Who"), ("movie_id", "user")]
    assert (file.rows, file.ignored) == (4, ["rating", "column 7"])
    with pytest.raises(SourceError, match=r"no column is called chance.*columns\.propensity"):
        ratings_of(tmp_path, content, columns=columns | {"propensity": "chance"})


@pytest.mark.parametrize("header", ["user,item,time", None])
def test_without_a_rating_each_event_is_worth_one(tmp_path, header):
    assert ratings_of(tmp_path, text("{0},{1},{3}", header)) == [(u, m, 1, t) for u, m, _, t in RATINGS]


def test_a_column_that_might_be_the_rating_is_named(tmp_path):
    content = text(header="user,item,plays,time")
    with pytest.raises(SourceError, match=r"might be 'plays'.*columns\.rating"):
        ratings_of(tmp_path, content)
    assert ratings_of(tmp_path, content, columns={"rating": "plays"}) == RATINGS
    assert {row[2] for row in ratings_of(tmp_path, content, columns={"rating": "none"})} == {1}


def test_events_need_their_ratings(tmp_path):
    content = "user,item,event,time\n" + f"1,2,view,{SECOND}\n" * 50 + f"1,2,Purchase,{SECOND}\n"
    with pytest.raises(SourceError, match=r"events Purchase, view\..*events=\{Purchase=\?,view=\?\}"):
        ratings_of(tmp_path, content)
    assert [row[2] for row in ratings_of(tmp_path, content, events=EVENTS)] == [0] * 50 + [1]
    with pytest.raises(SourceError, match="line 52: event 'Purchase' is not among the recipe's events"):
        ratings_of(tmp_path, content, events={"view": 1})


def test_the_missing_roles_are_named(tmp_path):
    with pytest.raises(SourceError, match=r"no column is called user_id or timestamp.*columns\.user=none"):
        ratings_of(tmp_path, "Item;Ratings\n11;1\n")


@pytest.mark.parametrize("cell", ["0", "1.5", "-0.1", "", "nan", "likely"])
def test_a_propensity_is_a_chance(tmp_path, cell):
    content = text("{},{},{},{},0.029411764705882353", f"{HEADER},propensity_score")
    assert {row["propensity"] for row in log_of(tmp_path, content)} == {1 / 34}
    with pytest.raises(SourceError, match="line 6: propensity"):
        log_of(tmp_path, f"{content}1,2,3,{SECOND},{cell}\n")


@pytest.mark.parametrize(
    ("role", "other"),
    [("propensity", text("{},{},{},{},1", f"{HEADER},pscore")), ("rating", text("{0},{1},{3}", None))],
)
def test_the_files_of_a_log_have_the_same_roles(tmp_path, role, other):
    with pytest.raises(SourceError, match=f"has a {role} column, and .* has none"):
        ratings_in(write(tmp_path, {"ratings-1.csv": text(), "ratings-2.csv": other}))


def test_placeholders_are_no_category(tmp_path):
    found = users_of(tmp_path, "id,gender,occupation\n1,NA,NULL\n2,N/A,none\n3,F,\n4,#REF!,\n")
    assert [(user["gender"], user["occupation"]) for user in found] == [
        (None, None),
        (None, "none"),
        ("F", None),
        (None, None),
    ]


def test_a_users_file_of_ids_and_an_unknown_column(tmp_path):
    assert users_of(tmp_path, "1::111\n2::7\n") == [{"user_id": 1}, {"user_id": 2}]


@pytest.mark.parametrize("title", ["Брат (1997)", "Мир"])
def test_cyrillic_is_read_with_its_encoding_or_refused(tmp_path, title):
    content = f"1::{title}::Drama\n".encode("cp1251")
    with pytest.raises(SourceError, match=r"line 1: .*encoding=cp1251"):
        movies_of(tmp_path, content)
    assert movies_of(tmp_path, content, encoding="cp1251") == [(1, title, ["Drama"])]


def test_further_columns_of_users_and_movies(tmp_path):
    users = users_of(
        tmp_path, "id,Country,age\n1,FR,3\n2,fr,3\n3,,3\n4,FR,3\n", user_columns=["country", "age"]
    )
    assert [user["country"] for user in users] == ["FR", "FR", None, "FR"]
    movies = movies_of(
        tmp_path, 'id,genres,brand\n1,Toy|Gift,"A, B"\n2,,C\n3,Toy,NA\n', movie_columns=["brand"]
    )
    assert [movie[2] for movie in movies] == [["Toy", "Gift", "brand=A, B"], ["brand=C"], ["Toy"]]
    both = movies_of(tmp_path, "id,genres,category\n1,Toy,New\n", movie_columns=["category"])
    assert both == [(1, "", ["Toy", "category=New"])]
    with pytest.raises(SourceError, match="no column is called colour"):
        movies_in(tmp_path, movie_columns=["colour"])


@pytest.mark.parametrize("save", [write, write_zip])
def test_other_tables_are_read_or_named(tmp_path, save):
    others = {"2018-ratings.csv": text(rows=RATINGS[:1]), "new_ratings.csv": text(rows=RATINGS[1:])}
    source = opened(save(tmp_path / "beside", {"ratings.csv": text(), "notes.pdf": ""} | others))
    assert ([file.name for file in source.ratings], source.passed_over) == (["ratings.csv"], tuple(others))
    assert ratings_in(save(tmp_path / "alone", others)) == RATINGS


SHOP = pd.DataFrame(
    {
        "visitorid": [str(uuid.UUID(int=7**40)), "Zoë", "0132", "132", "Zoë"],
        "itemid": ["B00007", "0132", "132", "1" * 21, "B00007"],
        "event": ["view", "view", "purchase", "view", "purchase"],
        "timestamp": SECOND * 1000 + np.array([0, 277, 1_001, 86_400_999, 7 * 86_400_000]),
    }
)
MOMENTS = pd.to_datetime(SHOP.timestamp, unit="ms")


def saved(frame=SHOP, **options):
    return frame.to_csv(**{"index": False} | options)


def with_times(times, **options):
    return saved(SHOP.assign(timestamp=times), **options)


def frame_as_parquet(frame):
    frame.to_parquet(sink := io.BytesIO())
    return sink.getvalue()


RESAVED = {
    "plain": saved(),
    "index": saved(index=True),
    "semicolons": saved(sep=";", lineterminator="\r\n").encode("utf-8-sig"),
    "quoted": saved(quoting=1),
    "utf-16": saved(sep="\t").encode("utf-16"),
    "latin-1": saved().encode("cp1252"),
    "decomposed": saved().replace("ë", "e\u0308"),
    "title and empty rows": "Shop export\n,,,\n" + saved() + ",,,\n",
    "spaces": saved().replace(",", " , "),
    "other order": saved(SHOP.iloc[:, ::-1]),
    "upper case": saved(SHOP.assign(event=SHOP.event.str.upper()).rename(columns=str.upper)),
    "gzip": gzip.compress(saved().encode()),
    "float milliseconds": with_times(SHOP.timestamp.astype(float)),
    "float seconds": with_times(SHOP.timestamp / 1000),
    "decimal commas": with_times(SHOP.timestamp / 1000, sep=";", decimal=","),
    "nanoseconds": with_times(SHOP.timestamp * 10**6),
    "dates": with_times(MOMENTS),
    "zone": with_times(MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")),
    "day first": with_times(MOMENTS.dt.strftime("%d/%m/%Y %H:%M:%S.%f")),
    "date and time": saved(SHOP.drop(columns="timestamp").assign(date=MOMENTS.dt.date, time=MOMENTS.dt.time)),
    "parquet": frame_as_parquet(SHOP.astype({"event": "category"}).assign(timestamp=MOMENTS)),
    "parquet of floats": frame_as_parquet(SHOP.assign(timestamp=SHOP.timestamp / 1000)),
}


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_event_log_gives_the_same_rows(tmp_path, form):
    rows = log_of(tmp_path, RESAVED[form], events=EVENTS)
    found = [
        (r["user_id"], r["movie_id"], r["rating"], r["timestamp"] * 10**9 + r["nanoseconds"]) for r in rows
    ]
    assert found == [(user, item, EVENTS[event], ms * 10**6) for user, item, event, ms in SHOP.to_numpy()]
