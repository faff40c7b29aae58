"""Defines the objective of `q`, which learns what an offer earns and is cautious about rare ones."""

import numpy as np
import torch
from torch import Tensor, nn

from movielens_assets.common.arrays import Array
from movielens_assets.observations.batch import Batch
from movielens_assets.policies.network import Network
from movielens_assets.policies.objectives import Objective, TrainingSet
from movielens_assets.policies.value_network import ValueNetwork

# Each is the precision of a normal prior around 0, which is one over its variance.
_BIAS_PRECISION = 5.0
_EMBEDDING_PRECISION = 60.0
_STATE_PRECISION = 50.0
# A movie's logit is lowered by so many standard errors of its bias.
_CAUTION = 0.5
_LARGEST_FIRST_BIAS = 20.0
_BISECTIONS = 20
_FIRST_POPULARITY_WEIGHT = 0.5


class ValueRegression(Objective):
    """Fits each offer's return by a regression with a prior.

    While it trains, a movie's embedding and bias are each the sum of three parts:

    - a part that all movies share, through which the state alone moves the value
    - a linear function of the movie's labels
    - a part of its own

    The prior pulls the last two towards 0, so a movie with few offers stays close to those that are like it.
    It also pulls on the state's term of the logit. So where the log can't tell whether the state or the movie
    earned a reward, the movie gets most of the credit.

    A policy that takes the best of thousands of estimates tends to pick the luckiest. So a bias may rise with
    how often the movie was offered, but never fall, and the network that scores has each bias lowered by half
    its standard error.

    Args:
        network: A new network.
        data: The steps to learn from.
    """

    network: ValueNetwork
    labels: Tensor
    popularity: Tensor
    precisions: Tensor
    standard_errors: Tensor

    def __init__(self, network: ValueNetwork, data: TrainingSet) -> None:
        super().__init__(network, data)
        network.fit_scales(data.steps.rewards[data.rows], data.returns[data.rows])
        # This makes the loss a quasi-likelihood, so a step weighs against the prior by how much it tells.
        # For rewards of 0 and 1 it is 1.
        self._loss_weight = network.link.slope / self.return_variance
        information = data.counts * self._loss_weight * network.link.slope

        action_count, width = network.movies.weight.shape
        catalogue = data.space.catalogue
        log_counts = np.log1p(data.counts)
        popularity = (log_counts - np.average(log_counts, weights=data.counts)) / log_counts.max()
        self.register_buffer(
            "labels", torch.from_numpy(catalogue.table.labels[catalogue.latest_rows]).float()
        )
        self.register_buffer("popularity", torch.from_numpy(popularity).float())
        self.register_buffer("precisions", torch.tensor([_EMBEDDING_PRECISION] * width + [_BIAS_PRECISION]))
        self.register_buffer("standard_errors", torch.from_numpy((_BIAS_PRECISION + information) ** -0.5))

        # A row of each of these is an embedding, and then a bias.
        self.shared = nn.Parameter(torch.randn(width + 1) / width)
        self.by_label = nn.Parameter(torch.zeros(self.labels.shape[1], width + 1))
        self.own = nn.Parameter(torch.zeros(action_count, width + 1))
        self.own.detach()[:, -1] = torch.from_numpy(self._first_biases())
        self.by_popularity = nn.Parameter(torch.tensor([_FIRST_POPULARITY_WEIGHT]))

    def losses(self, states: Batch, rows: Array) -> dict[str, Tensor]:
        """Return the link's loss for the steps' returns, plus one step's share of the prior."""
        network = self.network
        data = self.data
        actions = data.steps.actions[rows]
        movies = self._movies()
        encoded = network.encode_with(data.reader.read(states), movies[:, :-1])
        offered = movies.index_select(0, network.tensor(actions))
        of_state = (encoded * offered[:, :-1]).sum(dim=1)
        if data.numbers is not None:
            numbers = network.tensor(data.numbers.at(actions, states.time))
            of_state = of_state + (network.number_weights(encoded) * numbers).sum(dim=1)
        if data.space.repeats:
            of_state = of_state + network.tensor(data.is_repeat(rows)) * network.repeat_logit()

        losses = network.link.losses(of_state + offered[:, -1], network.tensor(data.returns[rows]))
        value_loss = self._loss_weight * losses.mean()
        squares = self.own.square().sum(dim=0) + self.by_label.square().sum(dim=0)
        penalty = squares @ self.precisions + _STATE_PRECISION * of_state.square().mean()
        return {"loss": value_loss + penalty / (2 * data.counts.sum()), "value_loss": value_loss}

    def scoring_network(self) -> Network:
        """Write the movies' embeddings and cautious biases into the network, and return it."""
        movies = self._movies().detach()
        self.network.movies.weight.detach().copy_(movies[:, :-1])
        self.network.movie_bias.detach().copy_(movies[:, -1] - _CAUTION * self.standard_errors)
        return super().scoring_network()

    def _movies(self) -> Tensor:
        """Return a row for each action, with its embedding and then its bias."""
        movies = self.shared + self.labels @ self.by_label + self.own
        movies[:, -1] += self.by_popularity.abs() * self.popularity
        return movies

    def _first_biases(self) -> Array:
        """Find the best bias of each movie if states told nothing, which a short training wouldn't reach."""
        data = self.data
        weighted_returns = data.chances * data.returns[data.rows]
        totals = np.bincount(data.steps.actions[data.rows], weighted_returns, len(data.counts))
        biases = np.zeros(len(totals))
        for halvings in range(1, _BISECTIONS + 1):
            errors = data.counts * self.network.link.values(biases) - totals
            gradients = self._loss_weight * errors + _BIAS_PRECISION * biases
            biases -= np.sign(gradients) * _LARGEST_FIRST_BIAS / 2**halvings
        return biases
