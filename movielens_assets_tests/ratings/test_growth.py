"""A log whose files come, change and go reads as it would from nothing, and costs only the change."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from movielens_assets.common.errors import DamagedFileError, SourceError
from movielens_assets.common.ids import id_column
from movielens_assets.config.recipe import Recipe
from movielens_assets.ratings import ingest
from movielens_assets.ratings.reading import SourceReader
from movielens_assets.sources import pieces
from movielens_assets.store import CODE_VERSIONS, Pointer, Store
from movielens_assets.store.files import LocalFiles
from movielens_assets.store.garbage import plan_removals, remove
from movielens_assets_tests.building import DAY, JANUARY_2001, as_lists, build_plain, data_files, write_log
from movielens_assets_tests.reference import assert_matches_reference

NO_BATCHES = (1000,)
KINDS = {
    "stars": {},
    "text ids": {},
    "events": {
        "events": {"view": 0, "cart": 0.5, "buy": 0.5},
        "user_columns": ["device"],
        "context_columns": ["weekday"],
        "offer_events": ["view"],
    },
    "orders": {},
    "every row": {"duplicates": "keep"},
    "no users": {"columns": {"user": "none"}},
}
# A file's number, what happens to it, how many rows that brings, and their seed.
changes = st.lists(
    st.tuples(
        st.integers(0, 5),
        st.sampled_from(["add", "add", "add", "replace", "append", "remove"]),
        st.sampled_from([1, 2, 5, 60]),
        st.integers(0, 3),
    ),
    min_size=2,
    max_size=6,
)


def random_rows(kind, count, seed):
    """Few values, so that files share ties, repeats and whole rows."""
    random = np.random.default_rng(seed)
    users, movies, moments = random.integers([24, 3, 24], size=(count, 3)).T
    times = JANUARY_2001 + moments // 2 * (1 if kind == "no users" else 9 * DAY)
    rows = pd.DataFrame({"user_id": users, "movie_id": movies, "timestamp": times})
    if kind == "events":
        return rows.assign(
            timestamp=times + seed % 2 * (moments % 2) / 4,
            event=random.choice(["view", "cart", "buy"], count),
            device=random.choice(["phone", "desk"], count),
        )
    if kind == "text ids":  # which only some files show
        rows["user_id"] = [f"u{user}" if user % 2 and count > 2 else f"{user:03}" for user in users]
        rows["movie_id"] = np.take(["7", "B1", "B2"], movies)
    if kind == "orders":
        rows["order_id"] = random.integers(3, size=count)
    return rows.assign(rating=1 + (users + movies + moments // 2) % 5)


def states_of(log, kind, steps):
    """Yields after each change. The first file stays, so that there is always a log."""
    log.mkdir()
    random_rows(kind, 150, 0).to_csv(log / "ratings-0.csv", index=False)
    yield
    for number, change, count, seed in steps:
        files, rows = sorted(log.iterdir()), random_rows(kind, count, seed)
        chosen = files[number % len(files)]
        if change == "add":
            rows.to_csv(log / f"{files[-1].stem}{number}.csv", index=False)
        elif change == "append":
            rows.to_csv(chosen, mode="a", header=False, index=False)
        elif change == "remove" and chosen != files[0]:
            chosen.unlink()
        else:
            rows.to_csv(log / f"ratings-0{number}.csv", index=False)
        yield


def ingested(store, log, bucket_rows=40, **keys):
    raw = SourceReader(Store(store), str(log), Recipe().updated(keys), bucket_rows=bucket_rows).ratings
    raw.store.publish(Pointer(asset="raw_ratings", version=raw.version))
    return raw


def content(raw):
    """All but how it is stored."""
    rows = [
        row
        for bucket in (place.read(raw.store) for place in raw.buckets)
        for row in zip(
            id_column(bucket.per_rating(bucket.user_ids), bucket.user_texts).to_pylist(),
            id_column(bucket.movies.decode(), bucket.movie_texts).to_pylist(),
            bucket.ratings.decode().tolist(),
            bucket.times().tolist(),
            strict=True,
        )
    ]
    layout = {"version", "files", "shares", "pieces", "batch_starts", "sorted_runs", "ranges"}
    facts = raw.manifest.model_dump(exclude=layout)
    first_seen = [each.to_table("id").to_pydict() for each in (raw.movies, *raw.labels.values())]
    return rows, facts, raw.user_table.to_pydict(), first_seen


def cut_small():
    small_pieces = patch.multiple(pieces, PIECE_BYTES=900, BATCH_SIZES=(3, 2))
    return small_pieces, patch.object(ingest, "MOST_SORTED_RUNS", 4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8)
@given(changes)
def test_any_changes_give_what_one_plain_reading_does(kind, steps):
    small_pieces, few_runs = cut_small()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, _ in enumerate(states_of(folder / "log", kind, steps)):
            with small_pieces, few_runs:
                grown = ingested(folder / "grown", folder / "log", **KINDS[kind])
            remove(grown.store, plan_removals(grown.store, superseded=True))
            plain = ingested(folder / f"plain-{number}", folder / "log", 10_000, **KINDS[kind])
            assert content(grown) == content(plain)


@settings(max_examples=3, phases=[Phase.generate])  # shrinking would take hundreds of builds
@given(changes, st.sampled_from(["file", "hash"]))
def test_any_changes_give_the_episodes_and_version_of_one_build(steps, ties):
    small_pieces, few_runs = cut_small()
    with tempfile.TemporaryDirectory() as name:
        folder, log = Path(name), Path(name, "log")
        for _ in states_of(log, "stars", steps):
            with small_pieces, few_runs:
                grown = build_plain(folder / "grown", log, "2001-04", bucket_rows=40, shrank=True, ties=ties)
        plain = build_plain(folder / "plain", log, "2001-04", ties=ties)
        assert (grown.version, as_lists(grown)) == (plain.version, as_lists(plain))
        in_order = sorted(log.iterdir(), key=lambda path: (int(path.stem[8:]), path.name))
        joined = write_log(folder / "joined", pd.concat(map(pd.read_csv, in_order)))
        assert_matches_reference(grown, joined, "2001-04", ties=ties)


@pytest.fixture
def log(tmp_path):
    next(states_of(tmp_path / "log", "stars", []))
    return tmp_path / "log"


def runs_in(store):
    return {path: state for path, state in data_files(store).items() if path.suffix == ".arrows"}


def test_a_new_file_writes_only_its_own_rows_and_reads_only_its_users(tmp_path, log):
    first = ingested(tmp_path, log, 4)
    before, (run,) = runs_in(tmp_path), first.manifest.sorted_runs
    (log / "ratings-1.csv").write_text(f"0,9,4,{JANUARY_2001}\n")
    with patch.object(LocalFiles, "read", autospec=True, side_effect=LocalFiles.read) as read:
        grown = ingested(tmp_path, log, 4)
    spans = [call.args[2] for call in read.call_args_list if call.args[1] == run.key]
    assert grown.count == first.count + 1
    assert len(runs_in(tmp_path).items() - before.items()) == 1
    assert 0 < sum(map(len, spans)) < run.size / 2


def test_a_file_that_grows_keeps_its_earlier_pieces(tmp_path, log, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 900)
    (before,) = ingested(tmp_path, log).manifest.pieces
    random_rows("stars", 2, 1).to_csv(log / "ratings-0.csv", mode="a", header=False, index=False)
    (after,) = ingested(tmp_path, log).manifest.pieces
    assert len(before) > 2 and after[:-1] == before[:-1] and after[-1] != before[-1]


def write_days(log, days, kind="stars"):
    log.mkdir(exist_ok=True)
    for day in days:
        random_rows(kind, 0 if day in (1, 5) else 20, day).to_csv(log / f"ratings-{day}.csv", index=False)


@pytest.mark.parametrize("kind", KINDS)
def test_small_files_read_in_batches_give_what_they_do_one_by_one(tmp_path, kind):
    write_days(tmp_path / "log", range(1, 34), kind)
    batched = ingested(tmp_path / "batched", tmp_path / "log", **KINDS[kind])
    with patch.object(pieces, "BATCH_SIZES", NO_BATCHES):
        alone = ingested(tmp_path / "alone", tmp_path / "log", **KINDS[kind])
    assert (len(batched.manifest.sorted_runs), len(alone.manifest.sorted_runs)) == (3, 31)
    assert content(batched) == content(alone)


def test_a_batch_is_stored_once_and_kept_when_files_follow(tmp_path):
    write_days(tmp_path / "log", range(1, 42))
    first = ingested(tmp_path, tmp_path / "log", 1000)
    assert len(runs_in(tmp_path)) == 3  # of 32 files, 8 files and 1 file
    write_days(tmp_path / "log", [42])
    assert ingested(tmp_path, tmp_path / "log", 1000).manifest.sorted_runs[:3] == first.manifest.sorted_runs


def test_removing_the_oldest_file_keeps_the_later_batches(tmp_path):
    write_days(tmp_path / "log", range(1, 66))
    first = ingested(tmp_path, tmp_path / "log", 1000)
    (tmp_path / "log" / "ratings-1.csv").unlink()
    shorter = ingested(tmp_path, tmp_path / "log", 1000)
    assert shorter.manifest.pieces[31:] == first.manifest.pieces[32:]
    assert ingested(tmp_path, tmp_path / "log", 1000).version == shorter.version
    assert content(shorter) == content(ingested(tmp_path / "anew", tmp_path / "log"))


def test_one_file_with_text_ids_makes_its_whole_batch_text(tmp_path):
    write_days(tmp_path / "log", range(1, 33))
    random_rows("text ids", 20, 0).to_csv(tmp_path / "log" / "ratings-4.csv", index=False)
    batched = ingested(tmp_path / "batched", tmp_path / "log")
    with patch.object(pieces, "BATCH_SIZES", NO_BATCHES):
        assert content(batched) == content(ingested(tmp_path / "alone", tmp_path / "log"))
    assert batched.manifest.text_ids == ("user_id", "movie_id")


def test_a_bad_line_in_a_batch_is_named_with_its_own_file(tmp_path):
    write_days(tmp_path / "log", range(1, 33))
    with (tmp_path / "log" / "ratings-6.csv").open("a") as file:
        file.write("1,2,soon,4\n")
    with pytest.raises(SourceError, match=r"ratings-6\.csv, line 22: timestamp 'soon'"):
        ingested(tmp_path, tmp_path / "log")


def test_many_files_are_merged_so_that_a_bucket_reads_few(tmp_path, log, monkeypatch):
    monkeypatch.setattr(pieces, "BATCH_SIZES", NO_BATCHES)  # as if they were large
    for day in range(1, ingest.MOST_SORTED_RUNS + 2):
        random_rows("stars", 20, day).to_csv(log / f"ratings-{day}.csv", index=False)
    raw = ingested(tmp_path, log)
    assert max(len(place.spans) for place in raw.buckets) <= 4
    assert raw.count == len(pd.concat(map(pd.read_csv, log.iterdir())).drop_duplicates())


def test_duplicates_and_conflicts_with_a_new_file_are_found(tmp_path, log):
    first = ingested(tmp_path, log)
    user, movie, time, stars = pd.read_csv(log / "ratings-0.csv").iloc[0]
    (log / "ratings-1.csv").write_text(f"{user},{movie},{stars},{time}\n")
    grown = ingested(tmp_path, log)
    assert (grown.count, grown.manifest.overlapping) == (first.count, 1)
    (log / "ratings-2.csv").write_text(f"{user},{movie},{stars % 5 + 1},{time}\n")
    with pytest.raises(SourceError, match=f"User {user} gave movie {movie} two different ratings"):
        ingested(tmp_path, log)


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:400] + b"?" + data[401:]])
def test_a_damaged_run_is_named_and_then_mended(tmp_path, log, damage):
    raw = ingested(tmp_path, log)
    sound, (run,) = content(raw), runs_in(tmp_path)
    run.write_bytes(damage(run.read_bytes()))
    with pytest.raises(DamagedFileError, match=r"run-00000.* is damaged\. Build again"):
        content(raw)
    assert content(ingested(tmp_path, log)) == sound


def test_prune_keeps_the_runs_that_are_shared_and_no_others(tmp_path, log):
    for rows in (1, 2):
        random_rows("stars", rows, 1).to_csv(log / "ratings-1.csv", index=False)
        raw = ingested(tmp_path, log)
    assert len(runs_in(tmp_path)) == 3
    remove(raw.store, plan_removals(raw.store, superseded=True))
    assert set(runs_in(tmp_path)) == {tmp_path / run.key for run in raw.manifest.sorted_runs}


def test_prune_keeps_the_runs_of_a_version_whose_manifest_is_damaged(tmp_path, log):
    raw = ingested(tmp_path, log)
    (tmp_path / "assets" / "raw_ratings" / raw.version / "manifest.json").write_text("{")
    assert plan_removals(raw.store, superseded=True) == []


def test_statistics_by_older_code_are_not_updated(tmp_path, log):
    with patch.dict(CODE_VERSIONS, raw_ratings="0"):
        old = ingested(tmp_path, log)
    old.store.commit(old.manifest.model_copy(update={"overlapping": 7}))
    assert ingested(tmp_path, log).manifest.overlapping == 0
