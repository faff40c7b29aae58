"""Which movies a state has seen, whether its history is read or searched."""

from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from movielens_assets.observations import seen
from movielens_assets.observations.history import History

ACTIONS = 7
POSITIONS = st.integers(0, 30)


@given(
    st.lists(st.integers(0, ACTIONS - 1), max_size=30),
    st.lists(st.tuples(POSITIONS, POSITIONS), min_size=1, max_size=8),
    st.sampled_from([0, 3, 100]),
)
def test_every_question_agrees_with_the_plain_history(actions, ranges, long_history):
    start, stop = np.sort(np.minimum(ranges, len(actions))).T
    expected = np.array([np.isin(range(ACTIONS), actions[a:b]) for a, b in zip(start, stop, strict=True)])
    asked = np.random.default_rng(0).integers(ACTIONS, size=(len(start), 4))
    rows = np.arange(len(start))[::-2]

    with patch.object(seen, "LONG_HISTORY", long_history):
        found = seen.SeenActions(History(np.array(actions, np.int32), *[None] * 5), start, stop, ACTIONS)
        marked = np.zeros_like(expected)
        marked[found.index()] = True

        np.testing.assert_array_equal(marked, expected)
        np.testing.assert_array_equal(found.among(np.array([5, 0, 2])), expected[:, [5, 0, 2]])
        np.testing.assert_array_equal(found.at(asked[:1]), expected[:, asked[0]])
        np.testing.assert_array_equal(found.at(asked[rows], rows), expected[rows[:, None], asked[rows]])
