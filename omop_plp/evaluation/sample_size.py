"""How many rows a development or a validation needs."""

import math

from omop_plp.evaluation.estimate import Z_95

# PROBAST rates work on fewer events as at high risk of bias.
ENOUGH_EVENTS = 100
_SHRINKAGE, _OPTIMISM, _MARGIN = 0.9, 0.05, 0.05
# Riley and colleagues' suggestion, where nothing better is known.
_SHARE_EXPLAINED = 0.15


def rows_to_develop(event_rate: float, parameters: int, r_squared: float | None = None) -> int:
    """Return the largest of the three criteria of Riley et al. (2019). `r_squared` is Cox and Snell's."""
    most = 1 - (event_rate**event_rate * (1 - event_rate) ** (1 - event_rate)) ** 2
    r_squared = r_squared or _SHARE_EXPLAINED * most
    shrinkages = _SHRINKAGE, r_squared / (r_squared + _OPTIMISM * most)
    sizes = [parameters / ((shrinkage - 1) * math.log(1 - r_squared / shrinkage)) for shrinkage in shrinkages]
    return math.ceil(max(*sizes, (Z_95 / _MARGIN) ** 2 * event_rate * (1 - event_rate)))


def rows_for_observed_expected(event_rate: float, width: float = 0.2) -> int:
    """Return the rows that give observed/expected a 95% interval this wide around 1."""
    error = math.asinh(width / 2) / Z_95
    return math.ceil((1 - event_rate) / (event_rate * error**2))


def rows_for_auroc(event_rate: float, auroc: float, width: float = 0.1) -> int:
    """Return the rows that give the AUROC a 95% interval this wide, by Newcombe's variance."""
    spread = (1 - auroc) / (2 - auroc) + auroc / (1 + auroc)
    scale = auroc * (1 - auroc) / (event_rate * (1 - event_rate)) / (width / 2 / Z_95) ** 2
    half = scale * spread / 4
    return math.ceil(half + math.sqrt(max(half**2 + scale * (1 - spread), 0)))
