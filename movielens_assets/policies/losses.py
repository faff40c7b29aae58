"""Defines what training minimises: a sampled softmax, and MARWIL's weighting of it."""

import numpy as np
import torch
from torch import Tensor

from movielens_assets.common.arrays import Array
from movielens_assets.observations.batch import Batch
from movielens_assets.policies.movie_numbers import MovieNumbers
from movielens_assets.policies.network import EXCLUDED_LOGIT, Network

NEGATIVES = 511
_NORM_UPDATE_RATE = 0.01
_LARGEST_WEIGHT = 100


class SampledSoftmax:
    """Estimates the log-probability of each step's movie from a sample of negatives.

        log p = logit(true) - log(exp(logit(true)) + sum over negatives n of exp(logit(n)) / q(n))

    q(n) is the chance that n is in the sample, so the softmax's sum is estimated without bias. It follows
    the square root of n's popularity. A catalogue of up to `size` movies is taken whole, which is exact.

    Args:
        counts: How many steps have each action.
        offered: Which actions may be negatives.
        random: The source of the samples.
        size: The number of negatives, which all the rows of an update share.
    """

    def __init__(
        self, counts: Array, offered: Array, random: np.random.Generator, size: int = NEGATIVES
    ) -> None:
        self._actions = np.flatnonzero(offered)
        self._random = random
        self._size = min(size, len(self._actions))
        self._chances = np.zeros(len(offered))
        self._chances[self._actions] = _inclusion_chances(np.sqrt(counts[self._actions] + 1.0), self._size)

    def draw(self) -> Array:
        """Draw distinct negatives, each with exactly its chance, by systematic sampling in a new order."""
        order = self._random.permutation(self._actions)
        marks = self._random.random() + np.arange(self._size)
        return order.take(np.searchsorted(np.cumsum(self._chances[order]), marks), mode="clip")

    def log_probabilities(
        self,
        network: Network,
        encoded: Tensor,
        states: Batch,
        actions: Array,
        numbers: MovieNumbers | None = None,
    ) -> Tensor:
        """Return the log-probability of each row's action, among the movies that were open to its user.

        Args:
            network: The network that is being trained.
            encoded: Its vector for each state.
            states: The states, which say what each user had seen.
            actions: The action that was taken in each state. It counts even if it was unavailable.
            numbers: The movies' numbers, if the network reads any.
        """
        negatives = self.draw()
        logits = self._logits(network, encoded, negatives, actions)
        times = states.time[:, None]
        if numbers is not None:
            weights = network.number_weights(encoded)[:, None].float()
            of_negatives = (weights * network.tensor(numbers.at(negatives[None], times))).sum(dim=2)
            of_true = (weights * network.tensor(numbers.at(actions[:, None], times))).sum(dim=2)
            logits = logits + torch.cat([of_negatives, of_true], dim=1)

        is_seen = states.seen.among(negatives)
        is_excluded = negatives == actions[:, None]
        if states.space.catalogue.has_unavailable:
            is_excluded |= ~states.space.catalogue.is_available(negatives[None], times)
        if states.space.repeats:
            is_repeat = states.log.next_step_with(actions, states.start) < states.stop
            seen = network.tensor(np.column_stack([is_seen, is_repeat]))
            logits = logits + seen * network.repeat_logit()
        else:
            is_excluded |= is_seen
        # Autograd needn't know of this, since an action of probability 0 gets no gradient anyway.
        excluded = network.tensor(np.pad(is_excluded, [(0, 0), (0, 1)]).view(np.uint8))
        logits.detach().add_(excluded.to(logits.dtype), alpha=EXCLUDED_LOGIT)
        return logits.log_softmax(dim=1)[:, -1].float()

    def _logits(self, network: Network, encoded: Tensor, negatives: Array, actions: Array) -> Tensor:
        """Return a corrected logit for each negative and then, in the last column, that of the true movie."""
        size = len(negatives)
        scored = network.tensor(np.concatenate([negatives, actions]))
        vectors = network.movies(scored)
        biases = network.movie_bias.index_select(0, scored)
        correction = network.tensor(np.log(self._chances[negatives], dtype=np.float32))
        of_negatives = torch.nn.functional.linear(encoded, vectors[:size], biases[:size] - correction)
        of_true = (encoded * vectors[size:]).sum(dim=1) + biases[size:]
        return torch.cat([of_negatives, of_true.to(of_negatives.dtype)[:, None]], dim=1)


def _inclusion_chances(weights: Array, total: int) -> Array:
    """Return probabilities that add up to `total`, in proportion to the weights but never above 1.

    >>> _inclusion_chances(np.array([8.0, 1, 1, 2]), 2).tolist()
    [1.0, 0.25, 0.25, 0.5]
    """
    # If the i largest weights are certain, the others add up to `total - i` at the scale `scales[i]`.
    sums_without_largest = np.cumsum(np.sort(weights))[::-1][:total]
    scales = (total - np.arange(total)) / sums_without_largest
    chances: Array = np.minimum(weights * scales.max(), 1)
    return chances


class Marwil:
    """Computes MARWIL's loss: imitation that favours the steps whose return beat its estimate.

        advantage = return - value
        weight = min(exp(beta * advantage / sqrt(norm)), 100)
        loss = -mean(weight * log p) + mean(advantage²) / (2 * variance)

    `norm` is a moving average of the mean squared advantage. The formula is RLlib's with a cap on the
    weight, which a rare click would otherwise overflow. Three settings differ from RLlib's defaults, which
    assume a scale of returns: `norm` starts at the variance and not at 100, it moves at a rate of 0.01 and
    not 1e-8, and the value loss is divided by the variance.

    Args:
        beta: How strongly advantages count.
        variance: The variance of the training steps' returns.
    """

    def __init__(self, beta: float, variance: float) -> None:
        self._beta = beta
        self._variance = variance
        self._norm: float | Tensor = variance

    def losses(self, log_probabilities: Tensor, values: Tensor, returns: Tensor) -> dict[str, Tensor]:
        """Return one update's `loss`, with its parts for the learning curves."""
        advantages = returns - values
        mean_square = advantages.square().mean()
        self._norm += _NORM_UPDATE_RATE * (mean_square.detach() - self._norm)
        weights = torch.exp(self._beta * advantages.detach() / (1e-8 + self._norm**0.5))
        policy_loss = -(weights.clamp(max=_LARGEST_WEIGHT) * log_probabilities).mean()
        value_loss = mean_square / 2
        explained = 1 - advantages.detach().var() / returns.var().clamp(min=1e-6)
        return {
            "loss": policy_loss + value_loss / self._variance,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "value_explained_variance": explained.clamp(min=-1),
        }
