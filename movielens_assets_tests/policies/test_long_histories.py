"""One user's very long history, such as a bot's, sets neither what is learned nor what the work costs."""

import tracemalloc
from itertools import islice

import numpy as np
import pandas as pd
import pytest

from movielens_assets.policies import sampling
from movielens_assets.policies.options import TrainingOptions
from movielens_assets_tests.building import JANUARY_2001
from movielens_assets_tests.policies.making import small

pytest.importorskip("torch", reason="needs the rllib extra")

PEOPLE, ADDED = 20_000, 100_000


@pytest.fixture(scope="module", params=["bot", "crawler"])
def episodes(request, tmp_path_factory):
    """People with 50 ratings each, and user 0, who repeats a few movies or never repeats one."""
    step, added = np.arange(PEOPLE), np.arange(ADDED)
    columns = {
        "user_id": np.append(1 + step // 50, 0 * added),
        "movie_id": np.append(step * 7 % 500, added % 20 if request.param == "bot" else added),
        "rating": 4,
        "timestamp": JANUARY_2001 + np.append(step, added),
    }
    return small(tmp_path_factory.mktemp(request.param), pd.DataFrame(columns))


def peak_megabytes(work):
    """NumPy reports its arrays to tracemalloc."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_an_epoch_takes_a_bounded_share_of_one_user_and_in_time_all_of_their_steps(episodes):
    (steps,) = episodes.histories()
    size = PEOPLE + sampling.LONGEST_HISTORY
    epochs = list(islice(sampling.batches(steps, steps.rows, size, 1, np.random.default_rng(0)), 60))

    assert len(set(epochs[0])) == size
    assert (steps.user_ids[steps.user[epochs[0]]] == 0).sum() == sampling.LONGEST_HISTORY
    assert len(np.unique(np.concatenate(epochs))) > 0.98 * len(steps)


@pytest.mark.slow
def test_an_update_reads_a_bounded_part_of_the_long_history(episodes):
    from movielens_assets.policies.learner import Learner

    space, random = episodes.state_space, np.random.default_rng(0)
    (steps,) = space.histories()
    learner = Learner(space, steps, TrainingOptions(algorithm="bc", width=2), random)
    rows = next(sampling.batches(steps, steps.rows, 512, 1, random))

    inputs = learner.reader.read(space.before(steps, rows))

    assert len(inputs.step_actions) <= PEOPLE + 3 * sampling.LONGEST_HISTORY
    # Listing each row's history would take 70 MB for each array.
    assert peak_megabytes(learner.update) < 20


def test_masks_dont_copy_the_long_history_for_each_row(episodes):
    (steps,) = episodes.histories()
    states = episodes.state_space.before(steps, np.arange(ADDED - 200, ADDED))
    asked = np.arange(1, 500)

    assert peak_megabytes(lambda: states.seen.among(asked)) < 10
    assert peak_megabytes(lambda: states.seen.at(asked[None])) < 10
    assert peak_megabytes(states.seen.index) < 10 + 4 * len(states) * states.action_count / 1e6
    np.testing.assert_array_equal(states.seen.among(asked)[7], np.isin(asked, states.histories[7]))
