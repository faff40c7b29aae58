import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from movielens_assets.observations import ObservationPreprocessor, SpaceError

pytest.importorskip("torch", reason="needs the rllib extra")
connector = pytest.importorskip("movielens_assets.observations.connector", reason="needs the rllib extra")

SPACE = spaces.Dict([("z", spaces.Discrete(3, start=1)), ("a", spaces.Box(0, 9, (1,)))])


class Counter(gym.Env):
    observation_space, action_space = SPACE, spaces.Discrete(2)

    def __init__(self, config=None):
        self.t = 0

    def observe(self):
        return {"z": self.t + 1, "a": np.float32([self.t * 2])}

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        return self.observe(), 0.0, self.t == 2, False, {}


@pytest.mark.slow
def test_an_env_runner_feeds_its_module_the_saved_preprocessing():
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    state = ObservationPreprocessor(SPACE).to_state()
    config = (
        PPOConfig()
        .environment(Counter)
        .env_runners(
            env_to_module_connector=lambda env, spaces, device: connector.PreprocessObservations(state=state)
        )
    )
    runner = SingleAgentEnvRunner(config=config)

    (episode,) = runner.sample(num_episodes=1)

    assert runner.module.observation_space.shape == (4,)
    assert np.array(episode.get_observations()).tolist() == [[1, 0, 0, 0], [0, 1, 0, 2], [0, 0, 1, 4]]


def test_is_rebuilt_from_its_constructor_arguments():
    saved = connector.PreprocessObservations(state=ObservationPreprocessor(SPACE).to_state())
    args, kwargs = saved.get_ctor_args_and_kwargs()
    again = connector.PreprocessObservations(*args, **kwargs)
    assert again.preprocess({"z": 2, "a": [5]}, None).tolist() == [0, 1, 0, 5]


def test_refuses_a_pipeline_with_another_space():
    with pytest.raises(SpaceError, match="was saved for"):
        connector.PreprocessObservations(
            spaces.Discrete(4), spaces.Discrete(2), state=ObservationPreprocessor(SPACE).to_state()
        )
