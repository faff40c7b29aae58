"""Fits a multinomial logistic regression."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array

_RIDGE = 3.0  # It weighs the squared weights of standardised features against the summed log loss.
_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class Regression:
    """This model gives each class the probability softmax(features @ weights + intercepts).

    Attributes:
        weights: A row for each feature, and a column for each class.
        intercepts: One for each class.
    """

    weights: Array
    intercepts: Array

    @classmethod
    def fit(cls, features: Array, classes: Array, class_count: int, smallest_scale: float = 0) -> Self:
        """Minimise the log loss of these classes, with a ridge penalty, by L-BFGS.

        A feature whose standard deviation is below `smallest_scale` isn't scaled up further, so the penalty
        keeps its weight small.
        """
        from scipy.optimize import minimize

        count = len(classes)
        centres = features.mean(axis=0, dtype=np.float64)
        scales = features.std(axis=0, dtype=np.float64)
        scales[scales < 1e-6] = np.inf  # A constant feature gets no weight.
        scales = np.maximum(scales, smallest_scale)
        standardised = (features - centres) / scales

        # With decorrelated features, the problem takes tens of iterations and not hundreds.
        variances, axes = np.linalg.eigh(standardised.T @ standardised / count)
        basis = axes / np.sqrt(variances + 10 * _RIDGE / count)
        inputs = np.vstack([(standardised @ basis).T, np.ones(count)])
        ridge = _RIDGE * np.append((basis**2).sum(axis=0), 0.01)
        true_cells = (classes, np.arange(count))

        def loss_and_gradient(flat: Array) -> tuple[float, Array]:
            weights = flat.reshape(class_count, -1)
            errors = softmax(weights @ inputs, axis=0)
            loss = -np.log(errors[true_cells] + 1e-300).sum() + (ridge * weights**2).sum() / 2
            errors[true_cells] -= 1
            return loss / count, (errors @ inputs.T + ridge * weights).ravel() / count

        start = np.zeros(class_count * len(inputs))
        limits = {"maxiter": _ITERATIONS, "ftol": 1e-7}
        solution = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=limits)
        found = solution.x.reshape(class_count, -1)
        weights = basis @ found[:, :-1].T / scales[:, None]
        return cls(weights, found[:, -1] - centres @ weights)

    def probabilities(self, features: Array) -> Array:
        """Return each class's probability, along the last axis."""
        return softmax(features @ self.weights + self.intercepts)


def softmax(logits: Array, axis: int = -1) -> Array:
    """Return the softmax along an axis, or zeros where every logit is -inf."""
    probabilities: Array = logits - np.nan_to_num(logits.max(axis=axis, keepdims=True))
    np.exp(probabilities, out=probabilities)
    probabilities /= np.maximum(probabilities.sum(axis=axis, keepdims=True), 1)
    return probabilities
