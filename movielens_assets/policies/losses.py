"""What training minimises: a sampled softmax over the movies that were open to the user."""

import numpy as np
import torch
from torch import Tensor

from movielens_assets.common.arrays import Array
from movielens_assets.observations.batch import Batch
from movielens_assets.policies.network import EXCLUDED_LOGIT, Network

RIVALS = 511
_NORM_UPDATE_RATE = 0.01
_HEAVIEST = 100


class SampledSoftmax:
    """The log-probability of each true movie against a sample of rivals, whatever the catalogue's size.

    A rival counts for one over its chance of being drawn, so the softmax's sum is estimated without bias.
    A catalogue of up to `size` movies is taken whole, and the result is exact.
    """

    def __init__(
        self, counts: Array, offered: Array, random: np.random.Generator, size: int = RIVALS
    ) -> None:
        self._actions, self._random = np.flatnonzero(offered), random
        self._size = min(size, len(self._actions))
        self._chances = np.zeros(len(offered))
        self._chances[self._actions] = _chances(np.sqrt(counts[self._actions] + 1.0), self._size)

    def draw(self) -> Array:
        """Systematic sampling in a new order: distinct movies, each with exactly its chance."""
        order = self._random.permutation(self._actions)
        marks = self._random.random() + np.arange(self._size)
        return order.take(np.searchsorted(np.cumsum(self._chances[order]), marks), mode="clip")

    def log_probabilities(self, network: Network, encoded: Tensor, states: Batch, actions: Array) -> Tensor:
        rivals, size = self.draw(), self._size
        scored = network.tensor(np.concatenate([rivals, actions]))
        vectors, biases = network.movies(scored), network.movie_bias.index_select(0, scored)
        correction = network.tensor(np.log(self._chances[rivals], dtype=np.float32))
        logits = torch.nn.functional.linear(encoded, vectors[:size], biases[:size] - correction)
        own = (encoded * vectors[size:]).sum(dim=1) + biases[size:]
        logits = torch.cat([logits, own.to(logits.dtype)[:, None]], dim=1)

        column_of = np.full(len(self._chances), size)
        column_of[rivals] = np.arange(size)
        rows, seen = states.ruled_out_cells()
        is_excluded = np.zeros(logits.shape, bool)
        is_excluded.ravel()[rows * (size + 1) + column_of[seen]] = True
        is_excluded[np.arange(len(actions)), column_of[actions]] = True
        is_excluded[:, size] = False
        # Outside autograd: an action of probability 0 gets no gradient anyway.
        logits.detach().add_(
            network.tensor(is_excluded.view(np.uint8)).to(logits.dtype), alpha=EXCLUDED_LOGIT
        )
        return logits.log_softmax(dim=1)[:, size].float()


def _chances(weights: Array, total: int) -> Array:
    """Probabilities that add up to `total`, in proportion to the weights but never above 1.

    >>> _chances(np.array([8.0, 1, 1, 2]), 2).tolist()
    [1.0, 0.25, 0.25, 0.5]
    """
    descending = np.sort(weights)[::-1]
    # The scale at which the rest add up, if the first i are certain.
    scales = (total - np.arange(total)) / np.cumsum(descending[::-1])[::-1][:total]
    chances: Array = np.minimum(weights * scales.max(), 1)
    return chances


class Marwil:
    """RLlib's MARWIL loss: imitation that favours the steps whose return beat its estimate.

    RLlib's defaults assume a scale of returns. This takes it from their variance. It also caps a step's
    weight, which for a rare click would otherwise overflow.
    """

    def __init__(self, beta: float, variance: float) -> None:
        self._beta, self._variance = beta, variance
        self._mean_square: float | Tensor = variance

    def losses(self, log_probabilities: Tensor, values: Tensor, returns: Tensor) -> dict[str, Tensor]:
        advantages = returns - values
        mean_square = advantages.square().mean()
        self._mean_square += _NORM_UPDATE_RATE * (mean_square.detach() - self._mean_square)
        weights = torch.exp(self._beta * advantages.detach() / (1e-8 + self._mean_square**0.5))
        weights = weights.clamp(max=_HEAVIEST)
        policy_loss, value_loss = -(weights * log_probabilities).mean(), mean_square / 2
        explained = 1 - advantages.detach().var() / returns.var().clamp(min=1e-6)
        return {
            "loss": policy_loss + value_loss / self._variance,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "value_explained_variance": explained.clamp(min=-1),
        }
