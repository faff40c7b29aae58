"""The kind of log is fitted or named, recorded with the episodes, and never changes by itself."""

import pandas as pd
import pytest

from movielens_assets import load_episodes
from movielens_assets.common.errors import RecipeError
from movielens_assets_tests.building import JANUARY_2001, build_plain, write_log
from movielens_assets_tests.maintenance.upkeep import command


def build(folder, columns, **keys):
    (folder / "log").mkdir(exist_ok=True)
    rows = pd.DataFrame(columns)
    rows.assign(user_id=1, movie_id=rows.index, timestamp=JANUARY_2001 + rows.index).to_csv(
        folder / "log" / "ratings.csv", index=False
    )
    return build_plain(folder / "store", folder / "log", **keys)


@pytest.mark.parametrize(
    ("columns", "keys", "kind"),
    [
        ({"rating": [1, 5]}, {}, "choices"),
        ({"rating": [1, 1]}, {}, "choices"),
        ({"rating": [0, 0.5, 1]}, {}, "choices"),
        ({"rating": [0, 1]}, {}, "offers"),
        ({"rating": [0, 1]}, {"log_kind": "choices"}, "choices"),
        ({"rating": [1, 5]}, {"log_kind": "offers"}, "offers"),
        ({"rating": [1, 5], "propensity": 0.5}, {}, "offers"),
        ({"event": ["view", "buy"]}, {"events": {"view": 0, "buy": 1}}, "choices"),
    ],
)
def test_the_kind_follows_from_the_log_and_the_recipe(tmp_path, columns, keys, kind):
    build(tmp_path, columns, **keys)
    assert load_episodes(tmp_path / "store").log_kind == kind


def test_a_build_that_would_fit_another_kind_is_refused(tmp_path):
    before = build(tmp_path, {"rating": [0, 1]})
    with pytest.raises(RecipeError, match=r"log_kind=offers.*log_kind=choices"):
        build(tmp_path, {"rating": [0, 1, 0.5]})
    assert load_episodes(tmp_path / "store").version == before.version
    offers = build(tmp_path, {"rating": [0, 1, 0.5]}, log_kind="offers")
    assert build(tmp_path, {"rating": [0, 1, 0.5]}, log_kind="choices").version != offers.version


def test_raw_rewards_are_the_ratings(tmp_path):
    episodes = build(tmp_path, {"rating": [19.5, -4, 250]}, rating_range="raw")
    assert episodes[0].rewards.tolist() == [19.5, -4, 250]
    assert episodes.manifest.rewards_out_of_range == 0


def test_forgetting_the_only_user_who_clicked_keeps_the_kind(tmp_path):
    rows = [(1, 1, 0, JANUARY_2001), (2, 1, 1, JANUARY_2001)]
    build_plain(tmp_path / "store", write_log(tmp_path / "log", rows))
    write_log(tmp_path / "log", rows[:1])
    command("forget", 2, "--yes", "--store", tmp_path / "store")
    episodes = load_episodes(tmp_path / "store")
    assert (episodes.steps, episodes.log_kind) == (1, "offers")
    with pytest.raises(RecipeError, match="log_kind=offers"):
        build_plain(tmp_path / "store", tmp_path / "log")
