"""A policy is refused any test whose steps it trained on, and no honest one."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from movielens_assets import evaluate, load_episodes
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.periods import period_end
from movielens_assets.policies.training_record import TrainingRecord
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain
from movielens_assets_tests.policies.making import small, train

HOUR = 3600
SECOND_DAY = "2001-01-02"
END = period_end(SECOND_DAY)


def random_log(rows=3000, users=150, movies=300):
    """Four days of ratings that no policy can predict."""
    random = np.random.default_rng(0)
    columns = {
        "user_id": [f"person-{number}" for number in random.integers(users, size=rows)],
        "movie_id": random.integers(movies, size=rows),
        "rating": random.integers(1, 6, rows),
        "timestamp": JANUARY_2001 + random.integers(4 * DAY, size=rows),
    }
    return pd.DataFrame(columns)


def shifted(log, seconds):
    return log.assign(timestamp=log.timestamp + seconds)


def in_whole_days(log):
    return shifted(log, -(log.timestamp % DAY)).drop_duplicates(["user_id", "movie_id", "timestamp"])


def daily(folder, log, as_of=SECOND_DAY, **keys):
    return small(folder, log, as_of, period="day", shrank=True, **keys)


LOGS = {
    "seconds": random_log(),
    "one row a user": random_log().assign(user_id=[f"person-{number}" for number in range(3000)]),
    "whole days": in_whole_days(random_log(12_000, 3000, 200)),
}
# Each gives the seconds by which to move every row.
LEAKS = {
    "eight hours": lambda log: 8 * HOUR,
    "a day": lambda log: DAY,
    "a zone for each user": lambda log: pd.factorize(log.user_id)[0] % 3 * 13 * HOUR,
}
HONEST = {
    "grown": lambda log: pd.concat([log, shifted(log, 4 * DAY)]),
    "late rows": lambda log: pd.concat([log, log[::5].assign(user_id=lambda rows: rows.user_id + "-late")]),
    "a few times corrected": lambda log: shifted(log, (log.index % 100 == 0) * DAY),
    "a tenth of the users erased": lambda log: log[pd.factorize(log.user_id)[0] % 10 > 0],
    "the first day dropped": lambda log: log[log.timestamp >= JANUARY_2001 + DAY],
    "moved earlier": lambda log: shifted(log, -8 * HOUR),
}


@pytest.fixture(scope="module", params=LOGS)
def recorded(request, tmp_path_factory):
    log = LOGS[request.param]
    return request.param, log, TrainingRecord.of(daily(tmp_path_factory.mktemp("recorded"), log))


@pytest.mark.parametrize("leak", LEAKS)
def test_the_record_finds_the_last_trained_step_after_a_shift(recorded, tmp_path, leak):
    kind, log, record = recorded
    moved = shifted(log, LEAKS[leak](log))
    last = moved.timestamp[log.timestamp < END].max()

    found = record.trained_until(daily(tmp_path, moved))

    if (kind, leak) == ("whole days", "a zone for each user"):
        assert found is None  # every landmark is split in three, and the policy is refused for that
    else:
        assert last - HOUR < found <= last


@pytest.mark.parametrize("change", HONEST)
def test_an_honest_change_leaves_the_trained_steps_in_the_snapshot(recorded, tmp_path, change):
    _, log, record = recorded
    assert record.trained_until(daily(tmp_path, HONEST[change](log))) < END


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaks")
    episodes = daily(folder, LOGS["seconds"])
    train(episodes, updates=1, width=2)
    return folder, episodes


@pytest.mark.slow
def test_a_policy_is_refused_a_shifted_log_even_without_its_episodes(original):
    folder, episodes = original
    moved = daily(folder, shifted(LOGS["seconds"], 8 * HOUR))
    shutil.rmtree(episodes.store.version_url("episodes", episodes.version))

    with pytest.raises(PolicyError, match=r"now holds out.* 2001-01-03 07:5\d UTC.* --as-of 2001-01-02 "):
        evaluate(moved)
    with pytest.raises(PolicyError, match="now holds out"):
        evaluate(moved, {"mine": moved.policy()})
    assert len(moved.policy().recommend("person-1")) == 10
    assert "bc" in evaluate(daily(folder, shifted(LOGS["seconds"], 8 * HOUR), "2001-01-03"), ["bc"]).scores


@pytest.mark.slow
def test_times_that_were_rewritten_row_by_row_are_refused(original):
    delays = np.random.default_rng(1).integers(DAY, size=3000)
    with pytest.raises(PolicyError, match="may have been trained on steps"):
        evaluate(daily(original[0], shifted(LOGS["seconds"], delays)))


@pytest.mark.slow
def test_a_policy_is_scored_after_retention_dropped_all_that_it_trained_on(original):
    later = daily(original[0], LOGS["seconds"].query(f"timestamp >= {END}"), "2001-01-03")
    assert "bc" in evaluate(later, ["bc"]).scores


@pytest.mark.slow
def test_the_policys_files_name_no_user(original):
    _, episodes = original
    files = [path for path in (episodes.store.folder / "assets/policies").rglob("*") if path.is_file()]
    assert any(path.name.startswith("training_record") for path in files)
    assert not any(b"person-" in path.read_bytes() for path in files)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("archive", "as_of", "shift"), [("format-1.zip", "2001-01", 20 * DAY), ("format-2.zip", SECOND_DAY, DAY)]
)
def test_an_older_policys_record_is_worked_out_from_its_episodes(tmp_path, archive, as_of, shift):
    pytest.importorskip("torch", reason="needs the rllib extra")
    shutil.unpack_archive(Path(__file__).parents[1] / "store" / archive, tmp_path)
    policy = load_episodes(tmp_path / "store", as_of).policy()
    period = "day" if as_of == SECOND_DAY else "month"

    def rebuilt(name, seconds):
        log = shutil.copytree(tmp_path / "log", tmp_path / name)
        rows = pd.read_csv(log / "ratings.csv", dtype={"user_id": str})
        shifted(rows, seconds).to_csv(log / "ratings.csv", index=False)
        return build_plain(tmp_path / f"{name}-store", log, as_of, period=period, history_length=3)

    assert "old" in evaluate(rebuilt("same", 0), {"old": policy}).scores
    with pytest.raises(PolicyError, match="now holds out"):
        evaluate(rebuilt("moved", shift), {"old": policy})
