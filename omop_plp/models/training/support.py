"""How many distinct people the parts of a model rest on."""

from collections.abc import Callable

import numpy as np

from omop_plp._utils.arrays import distinct_count, sorted_distinct
from omop_plp._utils.cores import Cores
from omop_plp.models.predictors import Trees
from omop_plp.models.preprocess.inputs import column_counts
from omop_plp.models.preprocess.sample import Sample

_TREES_AT_ONCE = 25


def people_per_column(sample: Sample) -> np.ndarray:
    """Return the people whose value is not 0 or, if they are fewer, whose value is not 1 or not the usual one."""
    counts = column_counts(sample.source, sample.rows, sample.subject_ids)
    having, persons, not_ones = counts[:, sample.inputs.columns]
    most_entries = np.unique(sample.subject_ids, return_counts=True)[1].max()
    at_least = -((having - not_ones - len(sample.rows)) // most_entries)
    people = np.minimum(persons, np.maximum(at_least, distinct_count(sample.subject_ids) - persons))
    if not sample.inputs.medians.any():
        return people
    cells = sample.inputs.read(sample.source, sample.rows)
    others = column_counts(cells, np.arange(cells.height), sample.subject_ids)[1]
    return np.where(2 * others < persons, np.minimum(people, others), people)


def people_in_the_smallest_cell(sample: Sample) -> int:
    """Return the fewest people behind any column within either class, ignoring empty cells."""
    real = np.arange(len(sample.rows))
    cells = np.array(
        [people_per_column(sample.only_rows(real[sample.labels[real] == label])) for label in (False, True)]
    )
    return int(cells[cells > 0].min(initial=len(real)))


def people_in_the_rarer_class(sample: Sample) -> int:
    labels = sample.labels[: len(sample.rows)]
    return min(distinct_count(sample.subject_ids[labels == label]) for label in (False, True))


def people_in_the_smallest_leaf(
    trees: Trees, sample: Sample, rows_of_tree: Callable[[int], np.ndarray], cores: Cores
) -> int:
    """Return the fewest people in any leaf. A leaf of only synthetic rows counts as one person."""
    cells, person = sample.cells(), np.unique(sample.subject_ids, return_inverse=True)[1]
    persons = int(person[-1]) + 1

    def smallest(first: int) -> int:
        sizes = []
        for number, leaves in enumerate(trees.leaves(cells, slice(first, first + _TREES_AT_ONCE)), start=first):
            real, made = np.split(rows := rows_of_tree(number), [np.searchsorted(rows, len(person))])
            reached = leaves[real] - trees.roots[number]
            if persons < len(person):
                reached = sorted_distinct(reached.astype(np.int64) * persons + person[real]) // persons
            counts = np.bincount(reached)
            is_only_made = len(made) and not np.isin(leaves[made] - trees.roots[number], reached).all()
            sizes.append(1 if is_only_made else int(counts[counts > 0].min()))
        return min(sizes)

    if (fewest := smallest(0)) == 1:
        return fewest
    return min([fewest, *cores.map(smallest, range(_TREES_AT_ONCE, len(trees.roots), _TREES_AT_ONCE))])
