import doctest
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from movielens_assets.cluster import ray_session
from movielens_assets.common.errors import MovieLensError
from movielens_assets.common.text import natural_order
from movielens_assets.encoders import (
    Encoders,
    MovieEncoder,
    RatingScaler,
    UserEncoder,
    bundle,
    context,
    feature_table,
    features,
    movies,
    scaler,
    users,
)
from movielens_assets_tests.building import as_lists, build_plain
from movielens_assets_tests.reference import USER_COLUMNS, read_folder


@pytest.mark.parametrize("module", [bundle, context, feature_table, features, movies, scaler, users])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert (failed, attempted > 0) == (0, True)


def test_natural_order():
    assert sorted(["18", "b10", "7", "b2", "a", "100"], key=natural_order) == [
        "7",
        "18",
        "100",
        "a",
        "b2",
        "b10",
    ]


def test_fits_are_plain_json_named_in_the_manifest(tmp_path):
    episodes = build_plain(tmp_path, "demo")
    for asset, version in episodes.manifest.uses.items():
        (path,) = Path(tmp_path, "assets", asset, version).glob(f"{asset}-*.json")
        fit = getattr(episodes.encoders, asset)
        assert type(fit)(**json.loads(path.read_text())).version == version
    assert len(episodes.manifest.uses) == 3


def test_appended_codes_agree_and_changed_ones_conflict():
    def encoders(movie_ids):
        return Encoders(UserEncoder({}), MovieEncoder(movie_ids, []), RatingScaler(1, 5))

    def conflicts(movie_ids):
        return [
            change.conflict for change in encoders([4, 2]).changes_in(encoders(movie_ids)) if change.conflict
        ]

    assert conflicts([4, 2, 9]) == []
    for other in ([2, 4], [4]):
        (conflict,) = conflicts(other)
        assert conflict.startswith("movie code")
    with pytest.raises(MovieLensError, match="0 to 2"):
        MovieEncoder([4, 2], []).decode([-1])


def is_renumbering(ours, theirs):
    return len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))


@pytest.mark.slow
def test_agreement_with_ray_datas_preprocessors(tmp_path, demo_folder):
    episodes = build_plain(tmp_path, "demo")
    ratings, catalogue, people = read_folder(demo_folder)
    people = people.astype(str)
    with ray_session():
        import ray.data
        from ray.data.preprocessors import MinMaxScaler, MultiHotEncoder, OrdinalEncoder

        def theirs(preprocessor, frame):
            return preprocessor.fit(ray.data.from_pandas(frame)).transform_batch(frame.copy())

        their_users = theirs(OrdinalEncoder(USER_COLUMNS), people)
        their_genres = theirs(MultiHotEncoder(["genres"]), catalogue).genres
        their_actions = theirs(OrdinalEncoder(["movie_id"]), ratings).movie_id
        their_rewards = theirs(MinMaxScaler(["rating"]), ratings).rating
        lazy = episodes.to_ray()
        assert not isinstance(lazy, ray.data.dataset.MaterializedDataset)
        first = lazy.take_batch(1, batch_format="pyarrow").to_pylist()

    ours = episodes.encoders
    for name in USER_COLUMNS:
        assert is_renumbering(ours.user_encoder.encode(name, people[name].tolist()), their_users[name])
    assert is_renumbering(ours.movie_encoder.encode(ratings.movie_id), their_actions)
    our_genres = ours.movie_encoder.encode_genres(pa.array(catalogue.genres))
    assert sorted(our_genres.T.tolist()) == sorted(np.stack(their_genres).T.tolist())
    assert np.allclose(ours.rating_scaler.encode(ratings.rating), their_rewards)
    assert first[0] in as_lists(episodes)
