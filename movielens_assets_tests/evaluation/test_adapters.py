import numpy as np
import pytest

from movielens_assets import evaluate
from movielens_assets.common.errors import PolicyError
from movielens_assets.evaluation.adapters import from_d3rlpy, from_rllib

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["DiscreteBC", "DiscreteCQL", "DiscreteBCQ", "DiscreteSAC"])
def test_d3rlpys_best_score_is_the_action_that_it_predicts(tangled, name):
    d3rlpy = pytest.importorskip("d3rlpy", reason="needs the d3rlpy extra")
    d3rlpy.seed(0)
    scaler = d3rlpy.preprocessing.StandardObservationScaler(mean=0.2, std=0.05)
    algorithm, batch = (
        getattr(d3rlpy.algos, f"{name}Config")(observation_scaler=scaler).create(),
        tangled[0].states(),
    )
    with pytest.raises(PolicyError, match="Call its `fit` first"):
        from_d3rlpy(algorithm)
    algorithm.create_impl(batch.flat.shape[1:], batch.action_count)

    np.testing.assert_array_equal(from_d3rlpy(algorithm)(batch).argmax(axis=1), algorithm.predict(batch.flat))
    with pytest.raises(PolicyError, match="adapters"):
        evaluate(tangled[0], {"mine": algorithm})


def test_an_rllib_module_scores_by_its_logits(tangled):
    torch = pytest.importorskip("torch", reason="needs the rllib extra")
    from gymnasium import spaces
    from ray.rllib.algorithms.bc import BCConfig

    episodes = tangled[0]
    own, other = (
        BCConfig().get_rl_module_spec(spaces={"default_policy": (space, episodes.action_space)}).build()
        for space in (episodes.preprocessor.output_space, spaces.Box(0, 1, (3,)))
    )
    batch = episodes.states()
    logits = own.forward_inference({"obs": torch.from_numpy(batch.flat)})["action_dist_inputs"]

    np.testing.assert_array_equal(from_rllib(own)(batch), logits.detach())
    with pytest.raises(PolicyError, match=r"takes observations of shape \(3,\)"):
        evaluate(episodes, {"mine": from_rllib(other)})
