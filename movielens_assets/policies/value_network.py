"""Defines the network of `q`, which says what an offer is worth in a state."""

import numpy as np
import torch
from torch import Tensor, nn

from movielens_assets.common.arrays import Array
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.policies.inputs import Inputs
from movielens_assets.policies.layers import Dropout
from movielens_assets.policies.network import Network

_WINDOW = 20
_HIDDEN = 64
_DROPOUT = 0.1
# A user's mean reward is shrunk as if they had so many more steps at the log's mean. The network gets each.
_PRIOR_STEPS = np.array([1, 5, 25])
_SUMMARY_COLUMNS = 2 * _WINDOW + len(_PRIOR_STEPS) + 6
_SMALLEST_SHARE = 1e-6


class RewardLink(nn.Module):
    """Turns a logit z into an expected reward, between the smallest and the largest that training saw.

        value = largest gain * sigmoid(a + z) - largest loss * sigmoid(b - z)

    The offsets a and b make z = 0 the mean reward. For rewards of 0 and 1 this is logistic regression. For
    money, a unit of z multiplies rare purchases and divides rare refunds, whatever the currency.

    Attributes:
        sizes: The largest gain and the largest loss. Either may be 0.
        offsets: a and b.
    """

    sizes: Tensor
    offsets: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("sizes", torch.tensor([1.0, 0.0]))
        self.register_buffer("offsets", torch.zeros(2))

    def fit(self, rewards: Array) -> None:
        """Set the bounds and the offsets from the rewards that will be learned."""
        for side, amounts in enumerate((np.maximum(rewards, 0), np.maximum(-rewards, 0))):
            largest = float(amounts.max())
            share = amounts.mean(dtype=np.float64) / (largest or 1)
            self.sizes[side] = largest
            self.offsets[side] = torch.logit(torch.tensor(share), eps=_SMALLEST_SHARE)

    @property
    def slope(self) -> float:
        """Return by how much the value rises with the logit, at the mean."""
        shares = self.offsets.sigmoid()
        return float((self.sizes * shares * (1 - shares)).sum())

    def values(self, logits: Array) -> Array:
        """Return the expected reward of each logit. Minus infinity, which rules an action out, stays."""
        gain, loss = self.sizes.tolist()
        gain_offset, loss_offset = self.offsets.tolist()
        with np.errstate(over="ignore"):
            values: Array = gain / (1 + np.exp(-gain_offset - logits))
            if loss:
                values -= loss / (1 + np.exp(logits - loss_offset))
        values[logits == -np.inf] = -np.inf
        return values

    def losses(self, logits: Tensor, rewards: Tensor) -> Tensor:
        """Return each step's cross-entropy. Its gradient is value - reward, so it is least at the mean."""
        sides = logits.new_tensor([1.0, -1.0])
        shifted = self.offsets + sides * logits[:, None]
        amounts = (sides * rewards[:, None]).clamp(min=0)
        return (self.sizes * nn.functional.softplus(shifted) - amounts * shifted).sum(dim=1)


class ValueNetwork(Network):
    """Encodes a state by one hidden layer over its features, its past rewards and its taste.

    The *taste* is two sums of the last 20 movies' embeddings: a plain one, and one that is weighted by how
    much more than usual each movie earned. The link turns a movie's logit into its expected reward.

    Args:
        preprocessor: Says where each part of an observation lies.
        action_count: The number of actions, including action 0.
        width: The size of an embedding.

    Attributes:
        reward_scale: The mean of the training steps' rewards, and the typical size of one that isn't 0.
    """

    reward_scale: Tensor

    def __init__(self, preprocessor: ObservationPreprocessor, action_count: int, width: int) -> None:
        super().__init__(action_count, width)
        columns = np.arange(len(preprocessor.feature_names))
        of_steps = [columns[preprocessor.columns[part]] for part in ("recent_actions", "recent_rewards")]
        self.feature_columns = np.delete(columns, np.concatenate(of_steps))
        self.link = RewardLink()
        self.register_buffer("reward_scale", torch.tensor([0.0, 1.0]))

        input_count = len(self.feature_columns) + _SUMMARY_COLUMNS + 2 * width
        self.hidden = nn.Sequential(nn.Linear(input_count, _HIDDEN), nn.GELU(), Dropout(_DROPOUT))
        self.output = nn.Linear(_HIDDEN, width)

    def fit_scales(self, rewards: Array, returns: Array) -> None:
        """Fit the scale of the inputs on the training steps' rewards, and the link on their returns."""
        sizes = np.abs(rewards[rewards != 0])
        self.reward_scale.copy_(torch.tensor([rewards.mean(), sizes.mean() if len(sizes) else 1]))
        self.link.fit(returns)

    def encode(self, inputs: Inputs) -> Tensor:
        """Return a vector for each state."""
        return self.encode_with(inputs, self.movies.weight)

    def encode_with(self, inputs: Inputs, embeddings: Tensor) -> Tensor:
        """Return a vector for each state, given the movies' embeddings."""
        lengths = inputs.stop - inputs.start
        is_step = np.arange(_WINDOW, 0, -1) <= lengths[:, None]
        surprises = self._surprises(inputs.last_rewards(_WINDOW)) * is_step
        weights = np.stack([is_step, surprises], axis=1) / np.sqrt(lengths.clip(1, _WINDOW))[:, None, None]
        recent = nn.functional.embedding(self.tensor(inputs.last(inputs.step_actions, _WINDOW)), embeddings)
        taste = self.tensor(weights.astype(np.float32)) @ recent

        parts = [inputs.obs[:, self.feature_columns], self._summary(inputs, surprises, is_step)]
        described = self.tensor(np.concatenate(parts, axis=1, dtype=np.float32))
        hidden = self.hidden(torch.cat([described, taste.flatten(1)], dim=1))
        # A bound on the state's vector keeps it from growing until the prior on the embeddings means nothing.
        return torch.tanh(self.output(hidden))

    def values(self, encoded: Tensor) -> Tensor:
        """Return the log's mean return for each state. This network values offers, and not states."""
        return self.return_scale[0].expand(len(encoded))

    def _surprises(self, rewards: Array) -> Array:
        """Say how far rewards are above the mean, on a scale that no currency or outlier upsets."""
        mean, size = self.reward_scale.tolist()
        surprises: Array = np.arcsinh((rewards - mean) / size)
        return surprises

    def _summary(self, inputs: Inputs, surprises: Array, is_step: Array) -> Array:
        """Describe each row's history and visit by `_SUMMARY_COLUMNS` numbers."""
        mean, size = self.reward_scale.tolist()
        lengths = inputs.stop - inputs.start
        excess = (inputs.reward_sums() - mean * lengths) / size
        shrunk_means = np.arcsinh(4 * excess[:, None] / (lengths[:, None] + _PRIOR_STEPS))

        visits = inputs.last(inputs.step_visits, _WINDOW)
        is_of_last_visit = is_step & (visits == visits[:, -1:])
        is_of_this_visit = is_of_last_visit & ~inputs.new_visit[:, None]
        visit_lengths = is_of_this_visit.sum(axis=1)
        return np.column_stack(
            [
                surprises,
                surprises * is_of_this_visit,
                shrunk_means,
                (surprises * is_of_this_visit).sum(axis=1) / np.sqrt(1 + visit_lengths),
                np.log1p(lengths) / 2,
                np.log1p(visit_lengths),
                np.log1p((visits[:, 1:] != visits[:, :-1]).sum(axis=1)) - np.log1p(lengths.clip(0, _WINDOW)),
                lengths == 0,
                inputs.new_visit,
            ]
        )
