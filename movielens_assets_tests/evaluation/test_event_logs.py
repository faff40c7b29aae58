"""States, scores and exports of a log with text ids, fractions of a second, repeats and propensities."""

import numpy as np
import pandas as pd
import pytest

from movielens_assets import evaluate
from movielens_assets_tests.building import build_plain
from movielens_assets_tests.evaluation.plain import (
    FEBRUARY,
    plain_baselines,
    plain_metrics,
    plain_steps,
    tangled_ratings,
)


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    folder, log, random = tmp_path_factory.mktemp("events"), tangled_ratings(), np.random.default_rng(0)
    log.assign(
        user_id="u" + log.user_id.astype(str),
        movie_id="m" + log.movie_id.astype(str),
        timestamp=log.timestamp + random.choice([0, 0, 0.25], len(log)),
        propensity=random.integers(1, 9, len(log)) / 8,
    ).to_csv(folder / "ratings.csv", index=False)
    source = folder / "ratings.csv"
    return [
        build_plain(folder / "store", source, month, 300, log_kind="choices") for month in ("2001-01", None)
    ]


def test_scores_equal_a_plain_computation_in_which_seen_movies_are_ranked(events):
    snapshot, whole = events
    movies, steps = snapshot.encoders.movie_encoder.movie_ids, list(plain_steps(whole, FEBRUARY))
    histories = [list(zip(each.movie_ids, each.timestamps.tolist(), strict=True)) for each in snapshot]
    plain = plain_baselines(histories, movies)

    result = evaluate(snapshot)

    assert snapshot.allows_repeats
    for name, rows in result.table.groupby("policy"):
        found = rows.set_index(["slice", "metric"])["value"].to_dict()
        assert found == pytest.approx(plain_metrics(steps, plain[name], movies, [10], repeats=True))
    assert set(result.per_user["user_id"]) == {step.user for step in steps}


def test_users_are_served_and_observed_by_their_text_ids(events):
    snapshot, holdout = events[0], events[0].holdout()
    episodes = list(snapshot)[::-5]
    states = snapshot.states([episode.user_id for episode in episodes])
    assert [known.tolist() for known in states.histories] == [
        episode.actions.tolist() for episode in episodes
    ]
    assert states.allowed[:, 1:].all()
    for dataset in (snapshot, holdout):
        assert dataset.observations(dataset[0])["recent_actions"][-1, -1] == dataset[0].actions[-1]


def test_exports_carry_the_propensities(events, tmp_path, monkeypatch):
    holdout = events[0].holdout()
    steps, rows = holdout.to_pandas(), pd.read_parquet(holdout.export("rllib", tmp_path / "rllib"))
    np.testing.assert_array_equal(rows[["action_prob", "nanoseconds"]], steps[["propensity", "nanosecond"]])
    np.testing.assert_allclose(np.exp(rows["action_logp"]), steps["propensity"])
    np.testing.assert_array_equal(
        np.concatenate([each.propensities[each.rows] for each in holdout.histories()]), steps["propensity"]
    )

    minari = pytest.importorskip("minari", reason="needs the minari extra")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(holdout.export("minari", tmp_path / "minari")))
    loaded = minari.load_dataset("movielens-2001-01-holdout-v0")
    np.testing.assert_array_equal(loaded[0].infos["action_prob"][1:], holdout[0].propensities)
    assert next(iter(loaded.storage.get_episode_metadata([0])))["user_id"] == holdout[0].user_id
