import doctest
import json
import re

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given, settings
from hypothesis import strategies as st

from movielens_assets.observations import FrameOptions, ObservationPreprocessor, SpaceError, preprocessor

rllib = pytest.importorskip("ray.rllib.models.preprocessors", reason="needs the rllib extra")
Repeated = rllib.Repeated

FRAME = spaces.Box(0, 255, (210, 160, 3), np.uint8)
RAM = spaces.Box(0, 255, (128,), np.uint8)

shapes = st.lists(st.integers(1, 3), min_size=1, max_size=3).map(tuple)
leaves = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 6), start=st.integers(-3, 3)),
    st.lists(st.tuples(st.integers(1, 4), st.integers(-2, 2)), min_size=1, max_size=3).map(
        lambda pairs: spaces.MultiDiscrete([n for n, _ in pairs], start=[start for _, start in pairs])
    ),
    st.builds(spaces.MultiBinary, st.integers(1, 4) | shapes),
    st.builds(spaces.Box, st.sampled_from([-np.inf, -2.0]), st.sampled_from([0.5, np.inf]), shapes),
    st.builds(spaces.Box, st.just(0), st.just(200), shapes, st.sampled_from([np.uint8, np.int64, float])),
    st.just(RAM),
)


def nestings(children):
    # RLlib is right only where a Dict's keys are sorted.
    sorted_dicts = st.dictionaries(st.sampled_from("abcd"), children, min_size=1, max_size=3).map(
        lambda parts: spaces.Dict(sorted(parts.items()))
    )
    return sorted_dicts | st.lists(children, min_size=1, max_size=3).map(spaces.Tuple)


fixed_spaces = st.recursive(leaves, nestings, max_leaves=6)
any_spaces = st.recursive(
    leaves,
    lambda children: nestings(children) | st.builds(Repeated, children, st.integers(1, 3)),
    max_leaves=6,
)


def samples(space, count=4):
    def seed(part):
        part.seed(0)
        children = getattr(part, "spaces", [part.child_space] if isinstance(part, Repeated) else [])
        for child in children.values() if isinstance(children, dict) else children:
            seed(child)

    seed(space)
    return [space.sample() for _ in range(count)]


@settings(max_examples=200)
@given(any_spaces)
def test_equals_rllib(space):
    ours, theirs = ObservationPreprocessor(space), rllib.get_preprocessor(space)(space)
    observations = samples(space)
    expected = np.stack([theirs.transform(observation) for observation in observations])

    result = ours.transform_list(observations)

    np.testing.assert_array_equal(result, expected.astype(result.dtype))
    np.testing.assert_array_equal(ours.transform(observations[0]), result[0])
    assert ours.is_identity == isinstance(theirs, rllib.NoPreprocessor)
    assert all(row in ours.output_space for row in result)
    assert len(set(ours.feature_names)) == len(ours.feature_names) == theirs.size


@given(fixed_spaces)
def test_takes_gymnasiums_own_batches(space):
    observations = samples(space)
    batch = concatenate(space, observations, create_empty_array(space, len(observations)))
    ours = ObservationPreprocessor(space)
    np.testing.assert_array_equal(ours.transform_batch(batch), ours.transform_list(observations))


@given(any_spaces)
def test_round_trips_through_strict_json(space):
    ours = ObservationPreprocessor(space)
    text = ours.to_json()
    json.loads(text, parse_constant=pytest.fail)

    again = ObservationPreprocessor.from_json(text)

    assert again.to_json() == text
    assert again.output_space == ours.output_space
    np.testing.assert_array_equal(again.transform_list(samples(space)), ours.transform_list(samples(space)))


@given(any_spaces)
def test_an_empty_batch_keeps_its_width(space):
    ours = ObservationPreprocessor(space)
    assert ours.transform_list([]).shape == (0, *ours.output_space.shape)


def test_bounds_that_differ_by_element_survive_json():
    space = spaces.Box(np.float32([-np.inf, 0.1]), np.float32([3, np.inf]))
    assert ObservationPreprocessor.from_json(ObservationPreprocessor(space).to_json()).input_space == space


def test_128_floats_are_not_atari_ram():
    ours = ObservationPreprocessor(spaces.Box(-1, 1, (128,)))
    assert ours.is_identity
    assert ours.transform(np.full(128, 0.5)).tolist() == [0.5] * 128


def test_floats_in_the_shape_of_a_frame_are_not_a_frame():
    assert ObservationPreprocessor(spaces.Box(0, 1, FRAME.shape)).is_identity


def test_unsorted_dict_pairs_each_value_with_its_own_space():
    ours = ObservationPreprocessor(spaces.Dict([("z", spaces.Discrete(3)), ("a", spaces.Discrete(2))]))
    for version in (ours, ObservationPreprocessor.from_json(ours.to_json())):
        assert version.feature_names == ["z=0", "z=1", "z=2", "a=0", "a=1"]
        assert version.transform({"a": 0, "z": 2}).tolist() == [0, 0, 1, 1, 0]


def test_one_hot_honours_start():
    space = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 2], start=[5, 0])])
    assert ObservationPreprocessor(space).transform((-1, [6, 0])).tolist() == [1, 0, 0, 0, 1, 1, 0]


def test_repeated_is_length_items_and_padding():
    ours = ObservationPreprocessor(spaces.Dict(cart=Repeated(spaces.Discrete(2), 2)))
    assert ours.transform_batch({"cart": [[1], []]}).tolist() == [[1, 0, 1, 0, 0], [0] * 5]
    assert ours.feature_names == ["cart.length", "cart[0]=0", "cart[0]=1", "cart[1]=0", "cart[1]=1"]


@pytest.mark.parametrize(
    ("zero_mean", "expected"), [(True, [-1, -0.5, 127 / 128]), (False, [0, 64 / 255, 1])]
)
def test_dark_pixels_do_not_wrap_around(zero_mean, expected):
    frame = np.broadcast_to(np.uint8([0, 64, 255]), FRAME.shape)
    result = ObservationPreprocessor(FRAME, FrameOptions(zero_mean=zero_mean)).transform(frame)
    np.testing.assert_allclose(result, np.broadcast_to(expected, (84, 84, 3)), atol=1e-6)


@pytest.mark.parametrize("dim", [84, 42, 100])
@pytest.mark.parametrize("zero_mean", [True, False])
def test_gray_frames_equal_rllibs_to_one_level(dim, zero_mean):
    pytest.importorskip("cv2", reason="RLlib resizes with OpenCV")
    options = {"dim": dim, "grayscale": True, "zero_mean": zero_mean}
    theirs = rllib.get_preprocessor(FRAME)(FRAME, options)
    frames = samples(FRAME, 2)
    ours = ObservationPreprocessor.from_json(
        ObservationPreprocessor(FRAME, FrameOptions(**options)).to_json()
    )
    level = 1 / 128 if zero_mean else 1 / 255
    np.testing.assert_allclose(
        ours.transform_list(frames), [theirs.transform(frame) for frame in frames], atol=level * 1.001
    )


def test_text_and_one_of_flatten_as_in_gymnasium():
    space = spaces.Dict(
        word=spaces.Text(4), either=spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (3,))])
    )
    ours = ObservationPreprocessor.from_json(ObservationPreprocessor(space).to_json())
    for observation in samples(space):
        np.testing.assert_allclose(ours.transform(observation), spaces.flatten(space, observation))


def test_uses_the_original_space():
    space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])
    flattened = rllib.get_preprocessor(space)(space).observation_space
    assert ObservationPreprocessor(flattened).transform((1, 0)).tolist() == [0, 1, 1, 0, 0]


@pytest.mark.parametrize("as_sample_batch", [False, True])
def test_transforms_both_observations_of_a_batch(as_sample_batch):
    from ray.rllib.policy.sample_batch import SampleBatch

    batch = {"obs": {"k": np.array([0, 1])}, "new_obs": {"k": np.array([1, 2])}, "rewards": np.array([3, 4])}
    batch = SampleBatch(batch) if as_sample_batch else batch

    result = ObservationPreprocessor(spaces.Dict(k=spaces.Discrete(3))).transform_transitions(batch)

    assert type(result) is type(batch)
    assert result["obs"].tolist() == [[1, 0, 0], [0, 1, 0]]
    assert result["new_obs"].tolist() == [[0, 1, 0], [0, 0, 1]]
    assert result["rewards"].tolist() == [3, 4]
    assert batch["obs"]["k"].tolist() == [0, 1]


def test_transitions_may_list_whole_observations():
    ours = ObservationPreprocessor(spaces.Dict(k=spaces.Discrete(2)))
    assert ours.transform_transitions({"obs": [{"k": 1}]})["obs"].tolist() == [[0, 1]]
    with pytest.raises(SpaceError, match="In new_obs: k is 2"):
        ours.transform_transitions({"obs": [{"k": 1}], "new_obs": [{"k": 2}]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": [1, 4]}, "user.age is 4 in row 1"),
        ({"age": [0, 1]}, "user.age is 0 in row 0"),
        ({"age": [1.5, 1]}, "user.age is 1.5 in row 0"),
        ({"age": ["1", "2"]}, "user.age: expected numbers"),
        ({"age": [1]}, "differ in length"),
        ({"age": 1}, "user.age: expected a batch"),
        ({"taste": [[0, 0], [0, np.nan]]}, "user.taste[1] is nan in row 1"),
        ({"taste": [[0, 0], [2, 0]]}, "user.taste[0] is 2.0 in row 1"),
        ({"taste": [[0], [0]]}, "user.taste: expected a batch of shape (2, 2)"),
        ({"taste": [[0], [0, 0]]}, "user.taste: expected a batch of shape (2, 2)"),
        ({"cart": [[0, 0, 0], []]}, "user.cart in row 0 is not a list of at most 2"),
        ({"cart": [[7], []]}, "user.cart[] is 7"),
        ({"extra": [0, 0]}, "user: expected the keys"),
    ],
)
def test_refuses_a_value_outside_the_space_by_name(change, message):
    user = spaces.Dict(
        age=spaces.Discrete(3, start=1), taste=spaces.Box(0, 1, (2,)), cart=Repeated(spaces.Discrete(2), 2)
    )
    good = {"age": [1, 3], "taste": [[0, 1], [0.5, 0]], "cart": [[], [1]]}
    with pytest.raises(SpaceError, match=re.escape(message)):
        ObservationPreprocessor(spaces.Dict(user=user)).transform_batch({"user": good | change})


def test_refuses_a_space_without_a_fixed_width():
    with pytest.raises(SpaceError, match=r"log: Sequence.* no fixed width"):
        ObservationPreprocessor(spaces.Dict(log=spaces.Sequence(spaces.Discrete(2))))


def test_docstring_example():
    assert doctest.testmod(preprocessor) == (0, 4)
