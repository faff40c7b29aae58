"""Which movie a user would pick unprompted: a softmax over the allowed ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.observations.batch import Batch
from movielens_assets.simulator.memory import AGES, Memory
from movielens_assets.simulator.regression import softmax

_DECAYS_IN_VISIT, _DECAYS_OVERALL = (0.4, 0.85), (0.9, 1.0)
_UPDATES, _ROWS, _RIVALS = 400, 512, 400
_MOST_PASSES = 6
_RATES = (0.02, 0.01, 0.01)  # of `query`, `keys` and `biases`


@dataclass(frozen=True, eq=False)
class Taste:
    """A movie's logit is `context @ query @ key + bias`, with means of rated movies' vectors as context."""

    vectors: Array
    query: Array
    keys: Array
    biases: Array

    def logits(self, memory: Memory) -> Array:
        logits: Array = context_of(memory, self.vectors) @ self.query @ self.keys.T
        logits += self.biases
        return logits

    @classmethod
    def fit(
        cls,
        vectors: Array,
        contexts: Array,
        states: Batch,
        chosen: Array,
        counts: Array,
        random: np.random.Generator,
    ) -> Self:
        """By Adam on a sampled softmax, from popularity. `counts` has each action's number of steps."""
        popularity = np.log(counts + 0.5, dtype=np.float32)
        keys = np.column_stack([vectors, (popularity - popularity.mean()) / 4])
        parameters = [np.zeros((contexts.shape[1], keys.shape[1]), np.float32), keys, popularity]
        model, moments = (
            cls(vectors, *parameters),
            [np.zeros((2, *each.shape), np.float32) for each in parameters],
        )
        shares = np.sqrt(counts + 0.5)
        inclusion = np.minimum(1, _RIVALS * shares / shares.sum()) * states.space.offered
        updates = min(_UPDATES, _MOST_PASSES * len(chosen) // _ROWS + 1)
        for update in range(1, updates + 1):
            rows = random.integers(len(chosen), size=_ROWS)
            rivals = np.flatnonzero(random.random(len(counts)) < inclusion)
            gradients = model._gradients(
                contexts[rows], states[rows], chosen[rows], rivals, inclusion[rivals]
            )
            pace = min(1, 2 * (1 - update / (updates + 1))) * (1 - 0.99**update) ** 0.5 / (1 - 0.9**update)
            for values, gradient, (mean, square), rate in zip(
                parameters, gradients, moments, _RATES, strict=True
            ):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 - square)
                values -= rate * pace * mean / (np.sqrt(square) + 1e-5)
        return model

    def _gradients(
        self, contexts: Array, states: Batch, chosen: Array, rivals: Array, inclusion: Array
    ) -> list[Array]:
        """Each rival stands for 1 / inclusion movies. Column 0 is the chosen movie, and the last a spare."""
        queries = contexts @ self.query
        logits = np.empty((len(chosen), len(rivals) + 2), np.float32)
        logits[:, 0] = (queries * self.keys[chosen]).sum(axis=1) + self.biases[chosen]
        logits[:, 1:-1] = queries @ self.keys[rivals].T + (
            self.biases[rivals] - np.log(inclusion, dtype=np.float32)
        )
        column_of = np.full(len(self.biases), -1)
        column_of[rivals] = np.arange(1, len(rivals) + 1)
        rows, seen = states.ruled_out_cells()
        logits[rows, column_of[seen]] = logits[np.arange(len(chosen)), column_of[chosen]] = logits[
            :, -1
        ] = -np.inf
        errors = softmax(logits) / len(chosen)
        own, others = errors[:, :1] - 1 / len(chosen), errors[:, 1:-1]
        keys, biases = np.zeros_like(self.keys), np.zeros_like(self.biases)
        keys[rivals], biases[rivals] = others.T @ queries, others.sum(axis=0)
        np.add.at(keys, chosen, own * queries)
        np.add.at(biases, chosen, own[:, 0])
        return [contexts.T @ (own * self.keys[chosen] + others @ self.keys[rivals]), keys, biases]


def context_of(memory: Memory, vectors: Array) -> Array:
    """Decaying means over this visit and over all, one weighted by liking, and how far along the user is."""
    is_filled, is_of_visit = memory.is_filled, memory.is_of_visit
    usual = memory.rewards.sum(axis=1, keepdims=True) / np.maximum(is_filled.sum(axis=1, keepdims=True), 1)
    pools = [is_of_visit * np.float32(decay) ** AGES.astype(np.float32) for decay in _DECAYS_IN_VISIT]
    pools += [is_filled * np.float32(decay) ** AGES.astype(np.float32) for decay in _DECAYS_OVERALL]
    weights = np.stack([*pools, is_filled * (memory.rewards - usual)], axis=1, dtype=np.float32)
    weights[np.abs(weights) < 1e-6] = 0  # subnormal numbers are slow
    weights *= 3 / (np.abs(weights).sum(axis=2, keepdims=True) + 0.5)
    means = (weights @ vectors.take(memory.actions, axis=0)).reshape(
        len(memory), weights.shape[1] * vectors.shape[1]
    )
    progress = [np.log1p(memory.count) / 3, np.log1p(memory.position) / 3, memory.position == 0]
    return np.concatenate(
        [means, np.column_stack([*progress, memory.habits[:, 0], np.ones(len(memory))])],
        axis=1,
        dtype=np.float32,
    )
