"""Scores states with a network, which makes it a policy."""

import numpy as np
import torch

from movielens_assets.common.arrays import Array
from movielens_assets.evaluation.ranking import Shortlist, highest, rows_at_once
from movielens_assets.observations.batch import Batch
from movielens_assets.policies.inputs import Inputs, StateReader
from movielens_assets.policies.network import Network, torch_threads
from movielens_assets.policies.translation import Translation
from movielens_assets.policies.value_network import ValueNetwork


class Scorer:
    """Gives a network's scores for the states of any episodes, with a column for each of their actions.

    The scores of `q` are expected rewards, and those of the other algorithms are logits.
    A movie that the network doesn't know scores minus infinity.

    Args:
        network: It must be in `eval` mode, and must not be updated while the scorer is in use.
        reader: How the network reads states.
        repeats: Whether the network was trained to recommend movies again. If not, it never does.
    """

    def __init__(self, network: Network, reader: StateReader, repeats: bool) -> None:
        self._network = network
        self._reader = reader
        self._repeats = repeats
        self._repeat_logit = network.repeat_logit().item()
        # NumPy multiplies faster than torch does on a CPU. The bias is one more column.
        self._movies = torch.column_stack([network.movies.weight, network.movie_bias]).numpy(force=True)
        self._link = network.link if isinstance(network, ValueNetwork) else None
        self._reads_numbers = network.by_number is not None
        self._translated_movies: dict[Translation, Array] = {}

    def __call__(self, batch: Batch) -> Array:
        """Return a score for each state and action."""
        return self._scores(self._logits(self._encode(self._reader.read(batch)), batch))

    def score_offers(self, batch: Batch, actions: Array) -> Array:
        """Return the score of one action in each state. A movie that it doesn't know scores as action 0."""
        movies = self._movies[self._reader.translation(batch.space.encoders).actions[actions]]
        if self._reads_numbers:
            numbers = self._reader.movie_numbers(batch.space.catalogue).at(actions, batch.time)
            movies = np.hstack([movies, numbers])
        logits: Array = np.einsum("ij,ij->i", self._encode(self._reader.read(batch)), movies)
        if self._repeats:
            logits += self._repeat_logit * batch.seen.at(actions[:, None], slice(None))[:, 0]
        return self._scores(logits)

    def of_inputs(self, inputs: Inputs) -> Array:
        """Return a logit for each row and each of the network's own actions, with no regard to repeats."""
        movies = self._movies
        if self._reads_numbers:
            movies = np.hstack([movies, self._network.last_numbers.numpy(force=True)])
        logits: Array = self._encode(inputs) @ movies.T
        return logits

    def shortlist(self, batch: Batch, count: int, *, as_chances: bool = False) -> Shortlist:
        """Find each state's best allowed actions, in no order.

        Args:
            batch: The states.
            count: How many actions each state gets.
            as_chances: Whether to give their probabilities among the allowed actions, in place of logits.
                Expected rewards are given as they are.
        """
        encoded = self._encode(self._reader.read(batch))
        size = rows_at_once(batch)
        all_actions = []
        all_scores = []
        for first in range(0, max(len(batch), 1), size):
            rows = slice(first, first + size)
            logits = self._logits(encoded[rows], batch[rows])
            batch[rows].rule_out(logits)
            actions = highest(logits, count)
            best = np.take_along_axis(logits, actions, axis=1)
            all_actions.append(actions)
            is_chance = as_chances and self._link is None
            all_scores.append(_chances_of(best, logits) if is_chance else self._scores(best))
        return np.concatenate(all_actions), np.concatenate(all_scores)

    def _scores(self, logits: Array) -> Array:
        """Return the logits as they are or, for `q`, the expected rewards that they stand for."""
        return logits if self._link is None else self._link.values(logits)

    def _encode(self, inputs: Inputs) -> Array:
        """Return each row's vector, then a 1 that the movies' biases multiply, then its number weights."""
        # Torch gets one thread, since several of our own threads may ask at once.
        with torch.no_grad(), torch_threads(1):
            encoded = self._network.encode(inputs)
            parts = [encoded, encoded.new_ones(len(encoded), 1), self._network.number_weights(encoded)]
            return torch.cat(parts, dim=1).numpy(force=True)

    def _logits(self, encoded: Array, batch: Batch) -> Array:
        translation = self._reader.translation(batch.space.encoders)
        vectors, number_weights = np.hsplit(encoded, [self._movies.shape[1]])
        logits: Array = vectors @ self._movies_in_order_of(translation).T
        if self._reads_numbers:
            logits += self._reader.movie_numbers(batch.space.catalogue).logits(number_weights, batch.time)
        logits[:, translation.unknown_actions] = -np.inf
        if self._repeats:
            logits[batch.seen.index()] += self._repeat_logit
        elif batch.space.repeats:  # otherwise the batch's own mask rules them out
            logits[batch.seen.index()] = -np.inf
        return logits

    def _movies_in_order_of(self, translation: Translation) -> Array:
        """Return a row for each of the episodes' actions. Rearranging once keeps scoring one product."""
        if translation not in self._translated_movies:
            if translation.keeps_actions:
                self._translated_movies[translation] = self._movies[: len(translation.actions)]
            else:
                self._translated_movies[translation] = self._movies[translation.actions]
        return self._translated_movies[translation]


def _chances_of(best: Array, logits: Array) -> Array:
    """Return the softmax of `logits` at each row's `best` ones, where -inf stays. It overwrites `logits`."""
    top = np.nan_to_num(best.max(axis=1, keepdims=True), neginf=0)
    logits -= top
    totals = np.exp(logits, out=logits).sum(axis=1, keepdims=True)
    return np.where(best > -np.inf, np.exp(best - top) / np.maximum(totals, 1), -np.inf)
