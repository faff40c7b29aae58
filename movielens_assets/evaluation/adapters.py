"""Wraps other libraries' models as policies. Each reads `batch.flat`, which is what the exports hold."""

import math
from typing import Any

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.evaluation.ranking import Policy
from movielens_assets.observations.batch import Batch


def from_d3rlpy(algorithm: Any) -> Policy:
    """Make a policy that scores the actions by what a d3rlpy algorithm's `predict` maximises.

    Args:
        algorithm: A fitted algorithm with discrete actions, such as DiscreteBC or DiscreteCQL.

    Example:
        ```python
        bc = DiscreteBCConfig().create()
        bc.fit(episodes.to_d3rlpy(), n_steps=2000, n_steps_per_epoch=1000)
        evaluate(episodes, {"bc": from_d3rlpy(bc)})
        ```
    """
    import torch
    from d3rlpy.constants import ActionSpace

    if algorithm.get_action_type() != ActionSpace.DISCRETE or not hasattr(algorithm, "predict_value"):
        raise PolicyError(
            f"{type(algorithm).__name__} doesn't choose among discrete actions from one observation. "
            "Use one such as DiscreteBC or DiscreteCQL."
        )
    if algorithm.impl is None:
        raise PolicyError(f"This {type(algorithm).__name__} has no model yet. Call its `fit` first.")

    def policy(batch: Batch) -> Array:
        _check_width(batch, algorithm.observation_shape)
        modules = algorithm.impl.modules
        modules.set_eval()
        with torch.no_grad():
            obs = torch.as_tensor(batch.flat, device=algorithm.impl.device)
            if algorithm.observation_scaler:
                obs = algorithm.observation_scaler.transform(obs)
            if hasattr(modules, "policy"):  # SAC
                return np.asarray(modules.policy(obs).logits.cpu())
            if not hasattr(modules, "q_funcs"):  # BC
                return np.asarray(modules.imitator(obs).logits.cpu())
            values = np.mean([np.asarray(q(obs).q_value.cpu()) for q in modules.q_funcs], axis=0)
            if hasattr(modules, "imitator"):  # BCQ ranks last the actions that the log makes unlikely.
                logits = np.asarray(modules.imitator(obs).logits.cpu())
                floor = logits.max(axis=1, keepdims=True) + math.log(algorithm.config.action_flexibility)
                values -= (np.ptp(values, axis=1, keepdims=True) + 1) * (logits <= floor)
            return np.asarray(values)

    return policy


def from_rllib(model: Any) -> Policy:
    """Make a policy that scores the actions by an RLlib module's logits.

    Args:
        model: An `RLModule`, or an algorithm of the new API stack that has one.

    Example:
        ```python
        algorithm = config.build_algo()
        algorithm.train()
        evaluate(episodes, {"bc": from_rllib(algorithm)})
        ```
    """
    import torch

    module = model
    if hasattr(model, "learner_group"):
        # `get_module` needs an env runner, and offline training has none.
        modules = model.learner_group.foreach_learner(
            lambda learner: learner.module["default_policy"].unwrapped()
        )
        module = next(iter(modules)).get()

    def policy(batch: Batch) -> Array:
        _check_width(batch, module.observation_space.shape)
        was_training = module.training
        try:
            with torch.no_grad():
                obs = torch.as_tensor(batch.flat, device=next(module.parameters()).device)
                outputs = module.eval().forward_inference({"obs": obs})
        finally:
            module.train(was_training)
        if "action_dist_inputs" not in outputs:
            raise PolicyError(f"{type(module).__name__} gives {list(outputs)}, and no action_dist_inputs.")
        return np.asarray(outputs["action_dist_inputs"].cpu())

    return policy


def _check_width(batch: Batch, shape: Any) -> None:
    if tuple(shape or ()) != batch.flat.shape[1:]:
        raise PolicyError(
            f"The model takes observations of shape {shape}, and `batch.flat` has {batch.flat.shape[1:]}. "
            "Train it on this snapshot's default export, or write a policy that builds its input."
        )
