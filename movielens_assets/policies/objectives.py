"""Defines what every algorithm's objective has in common, and the objective of those that imitate the log."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from movielens_assets.common.arrays import Array
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps
from movielens_assets.policies.inputs import StateReader
from movielens_assets.policies.losses import Marwil, SampledSoftmax
from movielens_assets.policies.movie_numbers import MovieNumbers
from movielens_assets.policies.network import Network


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Holds the steps that one network learns from.

    Attributes:
        space: The snapshot's states.
        reader: How the network reads them.
        steps: The histories, which may be a sample of the snapshot's.
        rows: The steps to learn from.
        chances: The chance that an epoch holds each of `rows`.
        returns: The discounted return of each of `steps`.
    """

    space: StateSpace
    reader: StateReader
    steps: Steps
    rows: Array
    chances: Array
    returns: Array

    @cached_property
    def counts(self) -> Array:
        """Return how many steps of an epoch have each action."""
        return np.bincount(self.steps.actions[self.rows], self.chances, self.space.action_count)

    @property
    def numbers(self) -> MovieNumbers | None:
        """Return the movies' numbers, if they have any."""
        return self.reader.movie_numbers(self.space.catalogue) if self.reader.layout.movie_numbers else None

    def is_repeat(self, rows: Array) -> Array:
        """Tell for each of these steps whether its user had already seen its movie."""
        first_with_movie = self.steps.next_step_with(self.steps.actions[rows], self.steps.user_start[rows])
        is_repeat: Array = first_with_movie < self.steps.known[rows]
        return is_repeat


class Objective(nn.Module):
    """Says what training minimises. Its parameters are the network's, and any that only training needs.

    Args:
        network: A new network, which a subclass gives its starting values.
        data: The steps to learn from.
    """

    def __init__(self, network: Network, data: TrainingSet) -> None:
        super().__init__()
        self.network = network
        self.data = data
        returns = data.returns[data.rows]
        self.return_variance = float(returns.var()) or 1.0
        network.return_scale.copy_(torch.tensor([float(returns.mean()), self.return_variance**0.5]))

    def losses(self, states: Batch, rows: Array) -> dict[str, Tensor]:
        """Return the `loss` of these steps in their states, with its parts for the learning curves."""
        raise NotImplementedError

    def scoring_network(self) -> Network:
        """Return the network with all that has been learned so far, ready to score."""
        return self.network.eval()


class Imitation(Objective):
    """Makes the log's own movies likely. This is the objective of `bc`, `sasrec` and `marwil`.

    Args:
        network: A new network.
        data: The steps to learn from.
        random: The source of the negatives.
        beta: How strongly MARWIL favours steps that went better than expected. With None, all count alike.
    """

    def __init__(
        self, network: Network, data: TrainingSet, random: np.random.Generator, beta: float | None
    ) -> None:
        super().__init__(network, data)
        self._softmax = SampledSoftmax(data.counts, data.space.offered, random)
        self._marwil = None if beta is None else Marwil(beta, self.return_variance)

        repeat_share = None
        if data.space.repeats:
            repeat_share = float(np.average(data.is_repeat(data.rows), weights=data.chances))
        network.start_from(data.counts, repeat_share)
        # With this, each look-up adds to one lasting gradient. Otherwise it makes its own, for every movie.
        network.movies.sparse = True
        network.movies.weight.grad = torch.zeros_like(network.movies.weight)

    def losses(self, states: Batch, rows: Array) -> dict[str, Tensor]:
        """Return the cross-entropy of the steps' movies, or MARWIL's weighting of it."""
        network = self.network
        data = self.data
        encoded = network.encode(data.reader.read(states))
        chosen = self._softmax.log_probabilities(
            network, encoded, states, data.steps.actions[rows], data.numbers
        )
        if self._marwil is None:
            return {"loss": -chosen.mean()}
        return self._marwil.losses(chosen, network.values(encoded), network.tensor(data.returns[rows]))
