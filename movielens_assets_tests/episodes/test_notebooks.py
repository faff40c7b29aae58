import pickle

import numpy as np
import pytest

from movielens_assets import MovieLensError, build
from movielens_assets_tests.building import as_lists, build_plain
from movielens_assets_tests.reference import assert_matches_reference


@pytest.fixture(scope="module")
def episodes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    return build_plain(
        folder, "demo", "2023-02", bucket_rows=12_000, session_gap_minutes=30, ending="terminated"
    )


@pytest.mark.slow
def test_build_gives_what_the_command_does(tmp_path, demo_folder):
    built = build(demo_folder, tmp_path, "2023-02", history_length=3)
    assert_matches_reference(built, demo_folder, "2023-02", history_length=3)
    assert (tmp_path / "dagster-runs").is_dir()
    with pytest.raises(MovieLensError, match="Did you mean history_length"):
        build(demo_folder, tmp_path, history_lenght=3)


def test_an_index_gives_the_episode_at_that_place(episodes):
    assert len(episodes.files) > 1
    assert as_lists(episodes[i] for i in range(len(episodes))) == as_lists(episodes)
    assert as_lists([pickle.loads(pickle.dumps(episodes))[-1]]) == as_lists(episodes)[-1:]
    with pytest.raises(IndexError):
        episodes[len(episodes)]


def test_a_frame_has_a_row_for_each_step(episodes):
    frame = episodes.to_pandas()
    for name in ("movie_id", "action", "rating", "reward", "timestamp"):
        assert np.array_equal(frame[name], np.concatenate([getattr(each, f"{name}s") for each in episodes]))
    states = frame[[f"obs:{name}" for name in episodes.observation_names]]
    assert np.array_equal(states, np.concatenate([each.obs[:-1] for each in episodes]))
    expected = [
        (each.episode_id, each.user_id, t, t == len(each) - 1) for each in episodes for t in range(len(each))
    ]
    assert list(frame[["episode_id", "user_id", "t", "terminated"]].itertuples(index=False)) == expected
