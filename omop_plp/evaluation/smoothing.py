"""Cleveland's (1979) locally weighted regression, with the settings of PatientLevelPrediction's calibration errors."""

import numpy as np

from omop_plp._utils.jit import kernel

_SPAN = 2 / 3
# Points nearer than this share of the range to the last fitted one are interpolated.
_SKIP = 0.01


@kernel
def lowess(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the places where a line was fitted, and its value at each. `x` must be ascending."""
    count, extent = len(x), x[-1] - x[0]
    neighbours = min(max(int(_SPAN * count + 1e-7), 2), count)
    places, fits = np.empty(count), np.empty(count)
    fitted = left = point = 0
    while True:
        here = x[point]
        while left + neighbours < count and here - x[left] > x[left + neighbours] - here:
            left += 1
        radius = max(here - x[left], x[left + neighbours - 1] - here)
        right = _first_above(x, here + 0.999 * radius, point)
        places[fitted], fits[fitted] = here, _local_line(x[left:right], y[left:right], here, radius, extent)
        fitted += 1
        beyond_ties = _first_above(x, here, point)
        if beyond_ties == count:
            return places[:fitted], fits[:fitted]
        point = int(max(beyond_ties, _first_above(x, here + _SKIP * extent, point) - 1))


@kernel
def _first_above(x: np.ndarray, value: float, low: int) -> int:
    """Return the first place from `low` on at which the ascending `x` exceeds the value, or else its length."""
    high = len(x)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if x[middle] > value else (middle + 1, high)
    return low


@kernel
def _local_line(x: np.ndarray, y: np.ndarray, here: float, radius: float, extent: float) -> float:
    per_radius = 1 / radius if radius > 0 else 0.0
    total = sum_x = sum_xx = sum_y = sum_xy = 0.0
    for row in range(len(x)):
        offset = x[row] - here
        distance = abs(offset) * per_radius
        closeness = 1 - distance * distance * distance
        weight = closeness * closeness * closeness * (distance <= 0.999)
        total += weight
        sum_x += weight * offset
        sum_xx += weight * offset * offset
        sum_y += weight * y[row]
        sum_xy += weight * offset * y[row]
    mean_x, mean_y = sum_x / total, sum_y / total
    variance = sum_xx / total - mean_x * mean_x
    if variance <= (0.001 * extent) ** 2:
        return mean_y
    return mean_y - mean_x * (sum_xy / total - mean_x * mean_y) / variance
