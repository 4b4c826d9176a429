"""The values and categories that a model was developed on, so coarse that they may travel with it."""

import numpy as np

from omop_plp._utils.rounding import DEFAULT_MINIMUM, significant
from omop_plp.data.dataset import Dataset
from omop_plp.data.sparse import SparseRows
from omop_plp.models.model import Model
from omop_plp.models.preprocess.inputs import column_counts

_WIDENING = 4
_SIDES = np.array([-1, 1])


def valid_range(values: np.ndarray) -> tuple[float, float] | None:
    """Return round bounds far beyond the values, or None if too few of them differ from their median.

    A bound is four times as far from the median as the tenth most extreme value. Where the tail is long, that distance
    is multiplied by four until it is well beyond the last value, so one person's value sets no more than its magnitude.
    """
    if len(values) < DEFAULT_MINIMUM:
        return None
    ordered = np.sort(values)
    median, rank = ordered[len(ordered) // 2], min(DEFAULT_MINIMUM, len(ordered) // 4) - 1
    usual = np.array([median - ordered[rank], ordered[-1 - rank] - median])
    if not usual.any():
        return None
    usual = np.maximum(usual, usual.max() / 4)
    last = np.maximum([median - ordered[0], ordered[-1] - median], usual)
    with np.errstate(all="ignore"):
        reach = usual * _WIDENING ** np.ceil(np.log(3 * (last / usual) ** 2) / np.log(_WIDENING))
        step = 10 ** np.floor(np.log10(reach))
        bounds = significant(np.ceil((reach + median * _SIDES) / step) * step * _SIDES, 12) + 0.0
    if ordered[0] >= 0 and (ordered % 1 == 0).all():  # a count or an age, where -1 stands for "unknown"
        bounds[0] = max(bounds[0], 0)
    return (float(bounds[0]), float(bounds[1])) if (np.abs(bounds) < 1e100).all() else None


def valid_ranges(
    model: Model, data: Dataset, by_column: SparseRows, is_flag: np.ndarray
) -> list[tuple[float, float] | None]:
    """Return the range of each of the model's columns, or None for one without a value. `by_column` has its cells."""
    is_measured = np.append(data.design.is_imputed, False)[model.columns_in(data)]
    ranges: list[tuple[float, float] | None] = [None] * by_column.height
    stored = by_column.stored if (is_measured | ~is_flag).any() else np.empty(0)
    for column in np.flatnonzero(is_measured | ~is_flag).tolist():
        cells = stored[by_column.starts[column] : by_column.starts[column + 1]]
        values = cells * model.columns.scales[column] + model.columns.medians[column]
        if not is_measured[column]:
            values = np.r_[values, np.zeros(by_column.width - len(values))]
        is_yes_or_no = is_measured[column] and len(values) >= DEFAULT_MINIMUM and np.isin(values, (0, 1)).all()
        ranges[column] = (0.0, 1.0) if is_yes_or_no else valid_range(values)
    return ranges


def common_categories(model: Model, data: Dataset, rows: np.ndarray) -> dict[str, tuple[list[int], bool]]:
    """For each column of categories that the model reads, return the ids of those that enough persons have, and
    whether there was no other. A rarer category is not listed, since it could point to a person."""
    read = {key: levels for key, levels in data.categorical_columns.items() if key in model.design.predictors}
    if not read:
        return {}
    persons, found = persons_having(data, rows), {}
    for key, is_level in read.items():
        own = is_level & (persons > 0)
        is_common = persons[own] >= DEFAULT_MINIMUM
        found[key] = data.covariate_ids[own][is_common].tolist(), bool(is_common.all())
    return found


def persons_having(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return, for each covariate, how many persons of these rows have it."""
    rows = rows[np.argsort(data.entries.subject_id[rows], kind="stable")]
    return column_counts(data.cells, rows, data.entries.subject_id[rows])[1]


def valid_ages(data: Dataset, rows: np.ndarray) -> tuple[int, int] | None:
    """Return the range of ages on OMOP, which a model's age groups do not show."""
    bounds = valid_range(data.entries.age[rows][data.entries.birth_year[rows] != 0])
    return (round(bounds[0]), round(bounds[1])) if bounds else None


def common_genders(data: Dataset, rows: np.ndarray) -> list[int] | None:
    """Return the gender concepts on OMOP, or None if one is too rare to be listed."""
    if not data.has_demographics:
        return None
    firsts = rows[np.unique(data.entries.subject_id[rows], return_index=True)[1]]
    genders, persons = np.unique(data.entries.gender[firsts], return_counts=True)
    return genders.tolist() if persons.min() >= DEFAULT_MINIMUM else None
