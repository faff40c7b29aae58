"""Numbers are scaled by their rank, and flagged where they are missing."""

import pickle

import numpy as np
import pytest
from gymnasium import spaces
from scipy.stats import rankdata

from movielens_assets.observations import ObservationPreprocessor, SpaceError, scale_fitting
from movielens_assets.observations.number_scale import NumberScale
from movielens_assets.observations.spaces import Numbers
from movielens_assets_tests.building import build_plain
from movielens_assets_tests.shop import FEATURES, random_shop

RANDOM = np.random.default_rng(0)
COLUMNS = {
    "heavy tails": RANDOM.standard_cauchy(5000),
    "many magnitudes": RANDOM.lognormal(0, 5, 5000),
    "mostly zero": RANDOM.lognormal(3, 2, 5000) * (RANDOM.random(5000) < 0.01),
    "few values": RANDOM.integers(3, size=5000),
    "one value": np.full(9, 7),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_number_becomes_its_rank_whatever_its_distribution(name):
    numbers = COLUMNS[name].astype(np.float32)
    scale = NumberScale.fit(np.append(numbers, np.nan))
    np.testing.assert_allclose(scale.ranks(numbers), (rankdata(numbers) - 0.5) / len(numbers), atol=1 / 32)
    assert scale.ranks(np.array([-1e38, 1e38])).tolist() == scale.ranks(np.sort(numbers)[[0, -1]]).tolist()


def test_the_preprocessor_flags_a_missing_number_and_keeps_its_scale_when_saved():
    scale = NumberScale.fit(np.array([1.0, 2, 3]))
    space = spaces.Dict(price=Numbers(0, np.inf, (1,), scale), plain=spaces.Box(0, 9, (1,)))
    preprocessor = ObservationPreprocessor(space)
    copies = [
        ObservationPreprocessor.from_json(preprocessor.to_json()),
        pickle.loads(pickle.dumps(preprocessor)),
    ]

    for each in (preprocessor, *copies):
        flat = each.transform_batch({"price": [[2], [np.nan]], "plain": [[5], [6]]})
        columns = dict(zip(each.feature_names, flat.T.tolist(), strict=True))
        assert columns == {"price": [0, 0], "price.missing": [0, 1], "plain[0]": [5, 6]}
        assert each.to_state() == preprocessor.to_state()
    for refused in ({"price": [[-1]], "plain": [[5]]}, {"price": [[1]], "plain": [[np.nan]]}):
        with pytest.raises(SpaceError, match="outside"):
            preprocessor.transform_batch(refused)


def test_a_sampled_fit_is_the_same_however_the_episodes_are_cut_into_files(tmp_path, monkeypatch):
    source = random_shop(0, rows=600).write(tmp_path / "log")
    whole = scale_fitting.number_scales(build_plain(tmp_path / "whole", source, **FEATURES))
    monkeypatch.setattr(scale_fitting, "_SAMPLED_STEPS", 100)
    few, many = (build_plain(tmp_path / str(rows), source, None, rows, **FEATURES) for rows in (1000, 100))

    assert few.part_count < many.part_count
    assert scale_fitting.number_scales(few) == scale_fitting.number_scales(many) != whole
