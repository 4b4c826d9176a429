"""Hashes of what each row holds. They are patient data, so they never leave a results folder's store."""

import io
from typing import NamedTuple

import numpy as np

from omop_plp._utils.hashing import derive_seed, seeded_hash
from omop_plp._utils.jit import kernel
from omop_plp.data.dataset import Dataset
from omop_plp.data.tabular.dataset import TableDataset

# What a row was to a model. Of several parts, the highest counts.
NEW, UNUSED, TESTED, FITTED = range(4)
NO_LABEL = 2
# The field of the days observed before entry.
HISTORY = "history"
OMOP_FIELDS = ("covariates", "birth and sex", HISTORY)


class Marks(NamedTuple):
    """Each field has its own hash, so that rows can be compared on the fields that two datasets share."""

    fields: np.ndarray  # a table's predictors, or the parts of an OMOP entry
    covariate_ids: np.ndarray  # the covariates behind the hashes
    hashes: np.ndarray  # rows by fields
    person: np.ndarray  # empty unless every row has an id
    day: np.ndarray  # empty without dates
    label: np.ndarray
    role: np.ndarray

    @classmethod
    def of(cls, data: Dataset, outcome: str, rows: np.ndarray, covariate_ids: np.ndarray | None = None) -> "Marks":
        """Return the marks of some rows of the matrix. With `covariate_ids`, any other covariate is ignored."""
        entries, cells, ids = data.entries[rows], data.cells, data.covariate_ids
        if isinstance(data, TableDataset):
            fields, field_of_column = list(data.kinds), data.origins
        else:
            fields, field_of_column = list(OMOP_FIELDS), np.zeros(cells.width, np.int64)
        hashes = np.zeros((len(rows), len(fields)), np.uint32)
        is_read = np.isin(ids, ids if covariate_ids is None else covariate_ids)
        seeds = (seeded_hash(ids, 0, "mark") | np.uint64(1)) * is_read
        for part, own in cells.parts:
            # In single precision, a value is the same after most changes of file format or engine.
            values = (part.values.astype(np.float32) + np.float32(0)).view(np.uint32)
            _add_cells(part.starts, part.indices, values, rows, seeds * own, field_of_column, hashes)
        if data.has_demographics:
            hashes[:, 1] = seeded_hash(entries.birth_year + (entries.gender.astype(np.int64) << 16), 0, "mark")
            hashes[:, 2] = seeded_hash(entries.days_observed_before, 0, "mark")
        population, labels = data.select(outcome), np.full(len(data.entries), NO_LABEL, np.int8)
        labels[population.rows] = population.labels
        # An id that was made from a row's content is no further evidence of who it is.
        person = entries.subject_id[: 0 if data.is_anonymous[rows].any() else None]
        day = entries.index_day[: None if data.has_dates else 0].astype(np.int32)
        return cls(np.array(fields, str), ids, hashes, person, day, labels[rows], np.full(len(rows), FITTED, np.int8))

    @classmethod
    def from_bytes(cls, content: bytes) -> "Marks":
        file = io.BytesIO(content)
        return cls(*(np.load(file, allow_pickle=False) for _ in cls._fields))

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        for array in self:
            np.save(file, array, allow_pickle=False)
        return file.getvalue()

    def only(self, rows: np.ndarray) -> "Marks":
        by_row = {name: getattr(self, name) for name in ("hashes", "person", "day", "label", "role")}
        return self._replace(**{name: values[rows] if len(values) else values for name, values in by_row.items()})

    def content(self, fields: np.ndarray) -> np.ndarray:
        """Return one hash for each row, of these fields."""
        total = np.zeros(len(self.label), np.uint64)
        for place in np.flatnonzero(np.isin(self.fields, fields)):
            total += self.hashes[:, place].astype(np.uint64) * np.uint64(2 * derive_seed(0, self.fields[place]) + 1)
        return total


def roles_of(is_training: np.ndarray, is_test: np.ndarray) -> np.ndarray:
    return np.select([is_training, is_test], [FITTED, TESTED], UNUSED).astype(np.int8)


@kernel
def _add_cells(
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    seeds: np.ndarray,
    field_of_column: np.ndarray,
    hashes: np.ndarray,
) -> None:
    one = 0x3F800000  # the bits of 1.0
    for place, row in enumerate(rows):
        for cell in range(starts[row], starts[row + 1]):
            column = indices[cell]
            mixed = seeds[column] * np.uint64(2 * np.int64(values[cell] if len(values) else one) + 1)
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
            hashes[place, field_of_column[column]] += np.uint32(mixed >> np.uint64(32))
