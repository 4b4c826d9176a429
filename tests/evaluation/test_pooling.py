"""The variance between sites, against a search of the restricted likelihood."""

import numpy as np
from scipy.linalg import helmert

from omop_plp.evaluation.pooling import pool


def log_likelihood(values, variances, taus):
    """Of contrasts that are free of the mean, which is how REML is defined."""
    contrasts = helmert(len(values))
    scales, axes = np.linalg.eigh(contrasts * variances @ contrasts.T)
    spread = scales + np.square(taus)[:, None]
    return -(np.log(spread) + (axes.T @ contrasts @ values) ** 2 / spread).sum(axis=1) / 2


def test_the_highest_of_several_peaks_is_found():
    rng, taus, with_several_peaks = np.random.default_rng(0), np.r_[0, np.geomspace(1e-4, 20, 4000)], 0
    for _ in range(1000):
        errors = np.exp(rng.uniform(-5, -0.5, rng.integers(2, 9)))
        values = rng.standard_t(3, len(errors)) * errors
        searched = log_likelihood(values, errors**2, taus)
        with_several_peaks += (np.diff(np.r_[True, np.diff(searched) > 0].astype(int)) < 0).sum() > 1
        assert log_likelihood(values, errors**2, [pool(values, errors**2).tau])[0] >= searched.max() - 1e-8
    assert with_several_peaks >= 20
