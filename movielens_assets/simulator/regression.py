"""Multinomial logistic regression."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array

_RIDGE = 3.0  # on standardised features, against the summed log loss
_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class Regression:
    weights: Array  # a row for each feature, and a column for each class
    intercepts: Array

    @classmethod
    def fit(cls, features: Array, classes: Array, class_count: int) -> Self:
        from scipy.optimize import minimize

        centres, scales = features.mean(axis=0, dtype=np.float64), features.std(axis=0, dtype=np.float64)
        scales[scales < 1e-6] = np.inf
        standard, count = (features - centres) / scales, len(classes)
        # Decorrelated, the problem takes tens of iterations, and not hundreds.
        spreads, axes = np.linalg.eigh(standard.T @ standard / count)
        basis = axes / np.sqrt(spreads + 10 * _RIDGE / count)
        inputs = np.vstack([(standard @ basis).T, np.ones(count)])
        ridge = _RIDGE * np.append((basis**2).sum(axis=0), 0.01)
        cells = classes, np.arange(count)

        def loss(flat: Array) -> tuple[float, Array]:
            weights = flat.reshape(class_count, -1)
            errors = softmax(weights @ inputs, axis=0)
            total = -np.log(errors[cells] + 1e-300).sum() + (ridge * weights**2).sum() / 2
            errors[cells] -= 1
            return total / count, (errors @ inputs.T + ridge * weights).ravel() / count

        start, limits = np.zeros(class_count * len(inputs)), {"maxiter": _ITERATIONS, "ftol": 1e-7}
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options=limits).x.reshape(class_count, -1)
        weights = basis @ found[:, :-1].T / scales[:, None]
        return cls(weights, found[:, -1] - centres @ weights)

    def chances(self, features: Array) -> Array:
        return softmax(features @ self.weights + self.intercepts)


def softmax(logits: Array, axis: int = -1) -> Array:
    """Zeros where every logit is -inf."""
    chances: Array = logits - np.nan_to_num(logits.max(axis=axis, keepdims=True))
    np.exp(chances, out=chances)
    chances /= np.maximum(chances.sum(axis=axis, keepdims=True), 1)
    return chances
