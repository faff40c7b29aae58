"""Models which movie a user would pick unprompted, as a softmax over the allowed ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.encoders.vectors import MovieVectors
from movielens_assets.observations.state import StateSpace
from movielens_assets.simulator.memory import AGES, LoggedVisits, Memory
from movielens_assets.simulator.regression import softmax

_DECAYS_IN_VISIT = (0.4, 0.85)
_DECAYS_OVERALL = (0.9, 1.0)
_MOST_UPDATES = 400
_MOST_PASSES = 6
_BATCH_SIZE = 512
_NEGATIVES = 400
_LEARNING_RATES = (0.02, 0.01, 0.01)  # These are for `query`, `keys` and `biases`.


@dataclass(frozen=True, eq=False)
class Taste:
    """This model gives a movie the logit `context @ query @ key + bias`.

    The context is several weighted means of the vectors of the movies that the user remembers. `vectors`,
    `keys` and `biases` have a row for each modelled movie.
    """

    vectors: Array
    query: Array
    keys: Array
    biases: Array

    def logits(self, memory: Memory) -> Array:
        """Return a logit for each user and each modelled movie."""
        logits: Array = _contexts(memory, self.vectors) @ self.query @ self.keys.T
        logits += self.biases
        return logits

    @classmethod
    def fit(cls, space: StateSpace, visits: LoggedVisits, rows: Array, random: np.random.Generator) -> Self:
        """Fit the model on these logged steps, by Adam on a sampled softmax, starting from popularity."""
        # The snapshot's own movie vectors would also reflect the users who were left out, such as bots.
        sequences = [(visits.movie_of_step, visits.steps.user)]
        vectors = MovieVectors.fit("", lambda: sequences, len(visits.movies)).vectors
        contexts = np.vstack([_contexts(memory, vectors) for _, memory in visits.chunks_before(rows)])
        counts = np.bincount(visits.movie_of_step, minlength=len(vectors)) + 0.5
        popularity = np.log(counts, dtype=np.float32)
        keys = np.column_stack([vectors, (popularity - popularity.mean()) / 4])
        query = np.zeros((contexts.shape[1], keys.shape[1]), np.float32)
        model = cls(vectors, query, keys, popularity)

        # Each movie is one of an update's negatives with this probability.
        inclusion = np.minimum(1, _NEGATIVES * np.sqrt(counts) / np.sqrt(counts).sum())
        inclusion[0] = 0

        optimiser = _Adam([model.query, model.keys, model.biases])
        updates = min(_MOST_UPDATES, _MOST_PASSES * len(rows) // _BATCH_SIZE + 1)
        for update in range(1, updates + 1):
            sample = random.integers(len(rows), size=_BATCH_SIZE)
            negatives = np.flatnonzero(random.random(len(counts)) < inclusion)
            chosen = visits.movie_of_step[rows[sample]]
            is_excluded = negatives == chosen[:, None]
            if not space.repeats:
                states = space.before(visits.steps, rows[sample])
                is_excluded |= states.seen.among(visits.movies.actions[negatives])
            gradients = model._gradients(
                contexts[sample], chosen, negatives, inclusion[negatives], is_excluded
            )
            # The learning rates fall to zero over the second half.
            optimiser.step(gradients, min(1, 2 * (1 - update / (updates + 1))))
        return model

    def _gradients(
        self, contexts: Array, chosen: Array, negatives: Array, inclusion: Array, is_excluded: Array
    ) -> list[Array]:
        """Return the log loss's gradients for `query`, `keys` and `biases`.

        Each negative stands for 1 / inclusion movies, and counts in the rows that don't exclude it.
        """
        queries = contexts @ self.query
        chosen_keys = self.keys[chosen]
        negative_keys = self.keys[negatives]
        chosen_logits = (queries * chosen_keys).sum(axis=1) + self.biases[chosen]
        negative_logits = queries @ negative_keys.T
        negative_logits += self.biases[negatives] - np.log(inclusion, dtype=np.float32)
        negative_logits[is_excluded] = -np.inf

        errors = softmax(np.column_stack([chosen_logits, negative_logits])) / len(chosen)
        chosen_errors = errors[:, :1] - 1 / len(chosen)
        negative_errors = errors[:, 1:]

        query = contexts.T @ (chosen_errors * chosen_keys + negative_errors @ negative_keys)
        keys = np.zeros_like(self.keys)
        keys[negatives] = negative_errors.T @ queries
        np.add.at(keys, chosen, chosen_errors * queries)
        biases = np.zeros_like(self.biases)
        biases[negatives] = negative_errors.sum(axis=0)
        np.add.at(biases, chosen, chosen_errors[:, 0])
        return [query, keys, biases]


class _Adam:
    """This is the Adam optimiser, with decay rates of 0.9 and 0.99. It changes the parameters in place."""

    def __init__(self, parameters: list[Array]) -> None:
        self._parameters = parameters
        self._means = [np.zeros_like(values) for values in parameters]
        self._squares = [np.zeros_like(values) for values in parameters]
        self._steps = 0

    def step(self, gradients: list[Array], rate_factor: float) -> None:
        self._steps += 1
        factor = rate_factor * (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        for values, gradient, mean, square, rate in zip(
            self._parameters, gradients, self._means, self._squares, _LEARNING_RATES, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            values -= rate * factor * mean / (np.sqrt(square) + 1e-5)


def _contexts(memory: Memory, vectors: Array) -> Array:
    """Describe each user by weighted means of their movies' vectors, how far along they are, and the context.

    Two means decay over this visit, two go over the whole memory, and one weighs by reward.
    """
    is_filled = memory.is_filled
    is_of_visit = memory.is_of_visit
    remembered = np.maximum(is_filled.sum(axis=1, keepdims=True), 1)
    usual_reward = memory.rewards.sum(axis=1, keepdims=True) / remembered
    ages = AGES.astype(np.float32)
    weightings = [is_of_visit * np.float32(decay) ** ages for decay in _DECAYS_IN_VISIT]
    weightings += [is_filled * np.float32(decay) ** ages for decay in _DECAYS_OVERALL]
    weightings.append(is_filled * (memory.rewards - usual_reward))

    weights = np.stack(weightings, axis=1, dtype=np.float32)
    weights[np.abs(weights) < 1e-6] = 0  # Subnormal numbers are slow.
    weights *= 3 / (np.abs(weights).sum(axis=2, keepdims=True) + 0.5)
    means = weights @ vectors.take(memory.movies, axis=0)

    progress = np.column_stack(
        [
            np.log1p(memory.count) / 3,
            np.log1p(memory.position) / 3,
            memory.position == 0,
            memory.habits[:, 0],
            np.ones(len(memory)),
        ]
    )
    flat_means = means.reshape(len(memory), len(weightings) * vectors.shape[1])
    return np.concatenate([flat_means, progress, memory.circumstances], axis=1, dtype=np.float32)
