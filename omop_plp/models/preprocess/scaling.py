"""Min-max and robust scales, as PatientLevelPrediction's createNormalizer defines them.

They set the unit in which penalties, distances and a network's inputs see each column. Coefficients are saved on their
covariates' own scale, so no minimum, maximum or quartile is saved with a model that can leave a site.
"""

import numpy as np

from omop_plp._utils.rounding import significant
from omop_plp.data.sparse import SparseRows
from omop_plp.study.settings import Scaling

_QUANTILES = {"minmax": (0, 1), "robust": (0.25, 0.75)}


def scales_of(cells: SparseRows, scaling: Scaling) -> np.ndarray | None:
    """Return the range, or the interquartile range, of each column's recorded values. It is 1 where that is 0, as it
    is for a flag. Return None for standard scaling, which each learner does in its own way."""
    if scaling == "standard":
        return None
    scales, valued = np.ones(cells.width), cells.valued_columns
    by_column = cells.columns(valued).transposed()
    for column, first, end in zip(valued, by_column.starts, by_column.starts[1:], strict=False):
        scales[column] = np.ptp(np.quantile(by_column.values[first:end], _QUANTILES[scaling])) or 1
    # A range is the gap between two people's values. With two digits, a fit that depends on it cannot tell them.
    return significant(scales, 2)
