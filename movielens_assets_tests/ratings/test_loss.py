import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from movielens_assets.config.recipe import Recipe
from movielens_assets.ratings.loss import loss_between
from movielens_assets.ratings.reading import SourceReader
from movielens_assets.store import Store
from movielens_assets_tests.building import DAY, JANUARY_2001, write_log

rating = st.tuples(
    st.integers(0, 5),
    st.integers(0, 3),
    st.just(3),
    st.integers(0, 3).map(lambda n: JANUARY_2001 + 20 * DAY * n),
)
logs = st.lists(rating, min_size=1, max_size=30, unique=True)


@given(logs, logs, st.integers(1, 9), st.integers(1, 9))
def test_the_loss_is_that_of_users_and_movies(before, after, rows_before, rows_after):
    with tempfile.TemporaryDirectory() as folder:
        old, new = (
            SourceReader(
                Store(folder), str(write_log(Path(folder, name), log)), Recipe(), bucket_rows=rows
            ).ratings
            for name, log, rows in (("before", before, rows_before), ("after", after, rows_after))
        )
        lost = Counter(row[:2] for row in before) - Counter(row[:2] for row in after)
        assert loss_between(old, new).lost == lost.total()
