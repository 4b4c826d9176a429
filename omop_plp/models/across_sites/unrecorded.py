"""Finds, from the models alone, the covariates that a site does not record.

A model lists only the covariates that it uses. Any other was either of no use or not recorded, and only the former is
evidence of a zero coefficient.
"""

import numpy as np

# In standard errors, both at the site and at those that have it. A lasso hardly ever drops so strong an effect.
_CLEAR_EFFECT = 4
# A site may have chosen a correlated covariate instead, if one of its effects exceeds the others' by this share of it.
_SUBSTITUTE = 0.5
# A site that would have used this many covariates of one analysis uses none less than once in a hundred times.
_MANY_EXPECTED = 5
# The last digits of a covariate's id on OMOP are those of its analysis.
_ANALYSES = 1000


def unrecorded_columns(
    effects: np.ndarray, reads: np.ndarray, events: np.ndarray, ids: np.ndarray, is_on_omop: bool
) -> np.ndarray:
    """Return, for each site and column, whether the site's model would have used the column if it were recorded.

    `effects` are per standard deviation. They and `reads` have a row for each site.
    """
    behind = events @ reads
    sizes = np.abs(events @ effects) / behind
    lacks = np.zeros_like(reads)
    for site, own in enumerate(reads if len(reads) > 1 else ()):
        others = np.arange(len(reads)) != site
        excess = np.abs(effects[site]) - np.abs(np.average(effects[others], axis=0, weights=events[others]))
        is_clear = sizes * np.sqrt(np.minimum(behind, events[site])) >= _CLEAR_EFFECT
        is_missed = is_clear & (excess.max() < _SUBSTITUTE * sizes)
        # A measured value and the flag of having one go together.
        lacks[site] = np.isin(ids, ids[is_missed]) & ~np.isin(ids, ids[own])
        if is_on_omop:
            analysis = ids % _ANALYSES
            shares = np.bincount(analysis, reads[others].sum(axis=0)) / reads[others].sum()
            lacks[site] |= (shares[analysis] * own.sum() >= _MANY_EXPECTED) & ~np.isin(analysis, analysis[own])
    return lacks
