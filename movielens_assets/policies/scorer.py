"""A network as a policy."""

import numpy as np
import torch

from movielens_assets.common.arrays import Array
from movielens_assets.evaluation.ranking import Shortlist, highest, rows_at_once
from movielens_assets.observations.batch import Batch
from movielens_assets.policies.inputs import Inputs, StateReader
from movielens_assets.policies.network import Network, torch_threads


class Scorer:
    """Scores with the weights as they are when it is made. The network must be in `eval` mode."""

    def __init__(self, network: Network, reader: StateReader) -> None:
        self._network, self._reader = network, reader
        # NumPy multiplies faster than torch does on a CPU. The bias is one more column.
        movies = torch.column_stack([network.movies.weight, network.movie_bias])
        self._movies = movies.numpy(force=True).T

    def __call__(self, batch: Batch) -> Array:
        return self._logits(self._encode(self._reader.read(batch)), batch.action_count)

    def of_inputs(self, inputs: Inputs) -> Array:
        return self._logits(self._encode(inputs), self._reader.layout.action_count)

    def shortlist(self, batch: Batch, count: int, *, as_chances: bool = False) -> Shortlist:
        """The best allowed actions, with their logits or their probabilities among the allowed."""
        encoded, size, lists = self._encode(self._reader.read(batch)), rows_at_once(batch), []
        for first in range(0, max(len(batch), 1), size):
            scores = self._logits(encoded[first : first + size], batch.action_count)
            batch[first : first + size].rule_out(scores)
            actions = highest(scores, count)
            best = np.take_along_axis(scores, actions, axis=1)
            lists.append((actions, _chances_of(best, scores) if as_chances else best))
        return np.concatenate([each[0] for each in lists]), np.concatenate([each[1] for each in lists])

    def _encode(self, inputs: Inputs) -> Array:
        # One thread each, since several of ours may ask at once.
        with torch.no_grad(), torch_threads(1):
            encoded = self._network.encode(inputs).numpy(force=True)
        return np.pad(encoded, [(0, 0), (0, 1)], constant_values=1)

    def _logits(self, encoded: Array, action_count: int) -> Array:
        """Movies that were numbered after the training are never offered."""
        known = self._movies.shape[1]
        scores = np.empty((len(encoded), action_count), np.float32)
        np.matmul(encoded, self._movies, out=scores[:, :known])
        scores[:, known:] = -np.inf
        return scores


def _chances_of(best: Array, scores: Array) -> Array:
    """The softmax of each row's best scores, and -inf where they are. It overwrites `scores`."""
    top = np.nan_to_num(best.max(axis=1, keepdims=True), neginf=0)
    scores -= top
    totals = np.exp(scores, out=scores).sum(axis=1, keepdims=True)
    return np.where(best > -np.inf, np.exp(best - top) / np.maximum(totals, 1), -np.inf)
