"""Learns, for each fold and for the final fit, which columns a model reads and how it reads them."""

from dataclasses import dataclass

import numpy as np

from omop_plp._utils.memo import Memo
from omop_plp.data.design import DesignMatrix
from omop_plp.models.preprocess.inputs import Inputs, column_counts, learn_inputs
from omop_plp.models.training.split import WHOLE, Split


@dataclass
class FoldInputs:
    """Calls `learn_inputs` once for each part of a split, with only the rows that the part trains on."""

    split: Split
    design: DesignMatrix

    def __post_init__(self) -> None:
        self._inputs, self._counts = Memo(len(self.split.in_fold) + 1), Memo(len(self.split.in_fold))

    def of(self, part: int) -> Inputs:
        return self._inputs.get(part, lambda: self._learn(part))

    def min_persons(self, part: int) -> int:
        """Return the fewest people who must have a covariate. Folds train on fewer rows, so they need fewer."""
        rules, folds = self.split.method.preprocessing, self.split.method.split.folds
        if part == WHOLE:
            return rules.min_persons
        return rules.min_persons_in_folds or max(rules.min_persons * (folds - 1) // folds, 1)

    def _learn(self, part: int) -> Inputs:
        split = self.split
        # Each person is in one fold, so the folds' counts add up.
        counts = sum(self._counts_in(fold) for fold in split.folds_of(split.repeat_of(part)) if fold != part)
        rules = split.method.preprocessing.model_copy(update={"min_persons": self.min_persons(part)})
        return learn_inputs(self.design, split.population.rows[split.trains(part)], np.asarray(counts), rules)

    def _counts_in(self, fold: int) -> np.ndarray:
        population, own = self.split.population, self.split.in_fold[fold]
        return self._counts.get(
            fold, lambda: column_counts(self.design.cells, population.rows[own], population.subject_id[own])
        )
