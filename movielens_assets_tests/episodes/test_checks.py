"""Every check has a case in which it fails."""

from dataclasses import replace

import pytest

from movielens_assets.episodes import checks
from movielens_assets.episodes.parquet import parquet_file
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import find_episodes
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain, plan_for, read_source, write_log

T = JANUARY_2001
JANUARY = [(1, 1 + step % 25, 2 + step % 3, T + step) for step in range(30)]


def failing(episodes):
    findings = {check.__name__: check(episodes) for check in checks.CHECKS}
    return {
        name: " ".join([found.problem, *map(str, found.hints)])
        for name, found in findings.items()
        if found.problem
    }


@pytest.fixture
def build(tmp_path):
    def build(ratings, movies=None, month=None, **recipe):
        return build_plain(tmp_path / "store", write_log(tmp_path / "log", ratings, movies), month, **recipe)

    return build


def test_those_that_data_can_fail(build):
    assert failing(build(JANUARY)) == {}
    assert list(failing(build(JANUARY[:-1]))) == ["no_ratings_lost"]
    february = [*JANUARY, (1, 31, 5, T + 40 * DAY)]
    assert "rating_range=2,5" in failing(build(february)).pop("reward_scale_kept")
    assert list(failing(build(february, rating_range=[2, 4]))) == ["rewards_in_range"]
    back_dated = [(2, 31, 5, T), *february]
    found = failing(build(back_dated, [(1, "One", "War")], unknown_ids="keep", rating_range=[2, 5]))
    assert list(found) == ["ids_resolve", "codes_extend_previous"]


def test_those_that_only_a_fault_can_fail(tmp_path):
    plan = plan_for(tmp_path / "store", write_log(tmp_path / "log", JANUARY), "2001-01")
    job, [(_, bucket)] = plan.tasks()
    record = find_episodes(job.store)
    store, batch = job.store, job.join(bucket)
    sound = EpisodeReader(store, record).manifest
    backwards = parquet_file(replace(batch, timestamps=batch.timestamps[::-1].copy()))
    file = sound.files[0].model_copy(
        update=vars(store.put_file("episodes", sound.version, "part.parquet", backwards))
    )
    store.commit(sound.model_copy(update={"files": (file,), "steps": 29}))
    assert failing(EpisodeReader(store, record)) == {
        "ratings_accounted_for": "1 ratings are not accounted for.",
        "time_runs_forward": "29 steps go back in time.",
    }


def test_those_of_the_whole_store(build, tmp_path):
    ratings = [*JANUARY, (1, 31, 3, T + 40 * DAY)]
    store = build(ratings, month="2001-01").store
    build(ratings, history_length=3)
    assert checks.snapshots_hold_the_source(store).problem is None
    read_source(store.url, write_log(tmp_path / "log", [*ratings, (2, 1, 3, T + 41 * DAY)]))
    assert "outdated 2001-02." in checks.snapshots_hold_the_source(store).problem
    rows = checks.snapshots_use_the_recipe(store).facts["snapshots"]
    assert [(row["snapshot"], row["outdated"], row["recipe"]) for row in rows] == [
        ("2001-02", "no", "history_length=3"),
        ("2001-01", "history_length from 10 to 3", "defaults"),
    ]
