"""SciPy's interquartile mean and probability of exceeding, each with its bootstrap interval."""

import numpy as np
from scipy import stats


def _with_interval(statistic, *samples):
    samples = [np.sort(sample) for sample in samples]
    options = {"n_resamples": 10_000, "method": "percentile", "random_state": np.random.default_rng(0)}
    return statistic(*samples, axis=-1), *stats.bootstrap(samples, statistic, **options).confidence_interval


def scipy_iqm(scores):
    return _with_interval(lambda values, axis: stats.trim_mean(values, 0.25, axis=axis), scores)


def scipy_chance(scores, others):
    def share(a, b, axis):
        return stats.mannwhitneyu(a, b, axis=axis, method="asymptotic").statistic / (
            len(scores) * len(others)
        )

    return _with_interval(share, scores, others)
