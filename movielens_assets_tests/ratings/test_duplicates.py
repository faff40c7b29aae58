"""Which rows with the same user, movie and time are separate steps."""

import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from movielens_assets.common.errors import SourceError
from movielens_assets.config.recipe import Recipe
from movielens_assets.ratings.loss import loss_between
from movielens_assets.ratings.reading import SourceReader
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.sources import pieces
from movielens_assets.store import Pointer, Store
from movielens_assets_tests.building import JANUARY_2001, as_lists, build_plain

T = JANUARY_2001
COLUMNS = ["user_id", "movie_id", "timestamp", "rating", "order_id"]


def write(folder, files, columns=COLUMNS, index=False):
    for name, rows in files.items():
        path = Path(folder, "log", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(rows, columns=columns).to_csv(path, index=index)
    return Path(folder, "log")


def read(log, bucket_rows=1000, **keys):
    store = Store(log.with_name("store"))
    raw = SourceReader(store, str(log), Recipe().updated(keys), bucket_rows=bucket_rows).ratings
    store.publish(Pointer(asset="raw_ratings", version=raw.version))
    return raw


def steps_of(raw):
    steps = Counter()
    for place in raw.buckets:
        bucket = place.read(raw.store)
        users = bucket.per_rating(bucket.user_ids)
        columns = [users, bucket.movies.decode(), bucket.timestamps, bucket.ratings.decode()]
        steps.update(zip(*(column.tolist() for column in columns), strict=True))
    assert steps.total() == raw.count
    return steps


def ratings_of(raw):
    return sorted(step[3] for step in steps_of(raw).elements())


def orders(*ratings_and_ids):
    return [(1, 7, T, rating, order_id) for rating, order_id in ratings_and_ids]


@pytest.mark.parametrize(
    ("files", "ratings"),
    [
        ({"ratings.csv": orders((5, "a"), (5, "b"))}, [5, 5]),
        ({"ratings.csv": orders((5, "a"), (2, "b"), (5, "a"))}, [2, 5]),
        ({"ratings.csv": orders((5, "a")), "ratings-2.csv": orders((5, "b"))}, [5]),
        ({"ratings.csv": orders((5, "a")), "ratings-2.csv": orders((5, "x"), (5, "y"), (2, "z"))}, [2, 5, 5]),
        ({"ratings/part-0.csv": orders((5, "a")), "ratings/part-1.csv": orders((5, "b"), (5, "a"))}, [5, 5]),
    ],
)
def test_another_column_tells_rows_apart_within_a_table(tmp_path, files, ratings):
    raw = read(write(tmp_path, files))
    assert ratings_of(raw) == ratings
    assert raw.duplicates == sum(map(len, files.values())) - len(ratings)


def test_an_index_column_tells_no_rows_apart(tmp_path):
    assert ratings_of(read(write(tmp_path, {"ratings.csv": orders((5, "a"), (5, "a"))}, index=True))) == [5]


@pytest.mark.parametrize(
    "files",
    [
        {"ratings.csv": orders((5, "a"), (2, "a"))},
        {"ratings.csv": orders((5, "a")), "ratings-2.csv": orders((2, "b"))},
        {"ratings.csv": orders((5, "a"), (4, "b")), "ratings-2.csv": orders((4, "b"), (2, "c"))},
    ],
)
def test_contradictions_are_refused_unless_every_row_is_kept(tmp_path, files):
    log = write(tmp_path, files)
    with pytest.raises(SourceError, match=r"two different ratings, 5 and 2,.*duplicates=keep"):
        read(log)
    assert read(log, duplicates="keep").count == sum(map(len, files.values()))


def test_dropping_duplicates_again_is_no_loss(tmp_path):
    log = write(tmp_path, {"ratings.csv": orders((5, "a"), (5, "a"))})
    kept, dropped = read(log, duplicates="keep"), read(log)
    assert (kept.count, dropped.count, loss_between(kept, dropped).lost) == (2, 1, 0)


def test_a_file_that_moves_into_a_table_changes_the_raw_version(tmp_path):
    log = write(tmp_path, {"ratings/part-0.csv": orders((5, "a")), "ratings/rest.csv": orders((5, "b"))})
    assert ratings_of(read(log)) == [5]
    (log / "ratings" / "rest.csv").rename(log / "ratings" / "part-1.csv")
    assert ratings_of(read(log)) == [5, 5]


def plain_steps(tables):
    """The steps by the documented rules, or None for a log that must be refused."""
    steps = Counter()
    ratings_by_table = defaultdict(lambda: defaultdict(set))
    for number, rows in enumerate(tables):
        distinct = set(rows)
        if len({(user, movie, time, order) for user, movie, time, _, order in distinct}) < len(distinct):
            return None
        steps |= Counter(row[:4] for row in distinct)
        for row in distinct:
            ratings_by_table[row[:3]][number].add(row[3])
    for by_table in ratings_by_table.values():
        if set.union(*by_table.values()) not in by_table.values():
            return None
    return steps


# The rating mostly follows from the order, so that some logs are refused and most are not.
row = st.builds(
    lambda user, movie, second, order, slip: (user, movie, T + second, 1 + order // 3 + (slip == 29), order),
    st.integers(1, 3),
    st.integers(1, 2),
    st.integers(0, 1),
    st.integers(0, 3),
    st.integers(0, 29),
)
rows = st.lists(row, min_size=1, max_size=25)


@settings(max_examples=60)
@given(rows, rows, rows, st.randoms())
def test_any_tables_give_the_plain_result_in_any_order_and_pieces(first_part, second_part, other, random):
    table = first_part + second_part
    expected = plain_steps([table, other])
    shuffled = random.sample(table, len(table))
    layouts = [
        {"ratings/part-0.csv": first_part, "ratings/part-1.csv": second_part, "ratings/rest.csv": other},
        {"ratings.csv": random.sample(other, len(other)), "ratings-2.csv": shuffled},
    ]
    versions = set()
    for files, piece_bytes, bucket_rows in zip(layouts, (1 << 20, 200), (1000, 16), strict=True):
        with tempfile.TemporaryDirectory() as folder, patch.object(pieces, "PIECE_BYTES", piece_bytes):
            log = write(folder, files)
            if expected is None:
                with pytest.raises(SourceError, match="two different ratings"):
                    read(log, bucket_rows)
                continue
            raw = read(log, bucket_rows)
            assert steps_of(raw) == expected
            assert raw.periods["2001-01"].repeats == expected.total() - len({step[:2] for step in expected})
            versions.add(Snapshot(raw, "2001-01").version)
    assert len(versions) <= 1


def test_equal_steps_keep_their_place_under_file_order(tmp_path):
    def built(name, movies, **keys):
        log = write(tmp_path / name, {"ratings.csv": [(1, movie, T, 5, n) for n, movie in enumerate(movies)]})
        return build_plain(tmp_path / name / "store", log, **keys)

    one, other = built("one", [1, 1, 2, 1], ties="file"), built("other", [1, 2, 1, 1], ties="file")
    assert [as_lists(each)[0]["movie_ids"] for each in (one, other)] == [[1, 1, 2, 1], [1, 2, 1, 1]]
    assert one.version != other.version
    one, other = built("one", [1, 1, 2, 1]), built("other", [1, 2, 1, 1])
    assert (one.version, as_lists(one)) == (other.version, as_lists(other))


@pytest.mark.realdata
def test_real_clicks_that_only_an_offset_tells_apart(tmp_path, real_data):
    (file,) = (real_data / "interaction-logs" / "yoochoose").iterdir()
    clicks = pd.read_csv(file, sep="\t")
    whole_days = clicks.assign(Time=(clicks.Time // 86_400 * 86_400).astype(int), offset=clicks.Time % 86_400)
    log = write(tmp_path, {"ratings.csv": whole_days}, list(whole_days))
    assert len(whole_days.drop_duplicates(["SessionId", "ItemId", "Time"])) < 0.8 * len(clicks)
    keys = {"bucket_rows": 20_000, "columns": {"rating": "none"}}
    assert steps_of(read(log, **keys)).total() == len(clicks.drop_duplicates()) == 70_277
    assert steps_of(read(log, duplicates="keep", **keys)).total() == len(clicks) == 70_278
