import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from movielens_assets.common.ids import mix
from movielens_assets.common.sorting import stable_order

keys = st.sampled_from([0, 1, 2, 2**31, 2**62, 2**62 + 1, 2**63 - 2, 2**63 - 1])


@given(st.lists(st.tuples(st.integers(0, 3) | keys, keys), max_size=60), st.booleans())
def test_the_packed_sort_equals_pythons_stable_sort(rows, small_major):
    rows = [(major % 3 if small_major else major, minor) for major, minor in rows]
    major, minor = np.array(rows, np.int64).reshape(-1, 2).T
    assert stable_order(major, minor).tolist() == sorted(range(len(rows)), key=rows.__getitem__)
    assert stable_order(major).tolist() == sorted(range(len(rows)), key=lambda row: rows[row][0])


def test_mix_gives_splitmix64s_published_first_output():
    assert mix(np.array([0x9E3779B97F4A7C15], np.uint64)).tolist() == [0xE220A8397B1DCDAF]
