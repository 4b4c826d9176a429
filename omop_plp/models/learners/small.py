"""What the models of a few predictors share: their settings, and the tuning of their size."""

from collections.abc import Callable
from itertools import chain
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from omop_plp._utils.errors import InputError, suggest
from omop_plp.data.dataset import Dataset
from omop_plp.data.sparse import SparseRows
from omop_plp.models.learners.base import Learner, Scores
from omop_plp.models.predictors import Predictor
from omop_plp.models.preprocess.sample import Fold, Sample
from omop_plp.models.solvers.subsets import Subset
from omop_plp.models.training.tuning_task import Fitted, Tuned, TuningTask
from omop_plp.study.base import Text, as_list

MOST_PREDICTORS, MOST_FORCED_COVARIATES = 50, 100
# The setting that tuning chooses.
SIZE = "predictors"
# The flags of one name are the levels of a category if no row has two, and this share of the rows has one.
_SHARE_WITH_A_LEVEL = 0.9


class Path(NamedTuple):
    """The subsets that a search found in one sample, from the smallest size on."""

    subsets: list[Subset]
    predictor_of: Callable[[Subset], Predictor]


class SmallModel(Learner):
    """Chooses its predictors anew in each fold, and their number by cross-validation."""

    is_linear: ClassVar[bool] = True
    # Predictors that were chosen for their strength seem stronger than they are.
    scores: ClassVar[Scores] = "rough"
    shorthand: ClassVar[str | None] = "max_predictors"

    max_predictors: int = Field(10, ge=1, le=MOST_PREDICTORS)
    min_predictors: int = Field(1, ge=1, description="The fewest that tuning may choose.")
    always: Annotated[list[Text], BeforeValidator(as_list)] = Field(
        default_factory=list, description="Covariate families, covariates' names or ids, or a table's columns."
    )
    # For each name in `always`, its columns of the design.
    _forced: tuple[tuple[int, ...], ...] = PrivateAttr(())

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if len(self.always) > self.max_predictors:
            raise ValueError(f"'always' names {len(self.always)} predictors. Raise max_predictors, or name fewer")
        if self.min_predictors > self.max_predictors:
            raise ValueError("min_predictors is above max_predictors. Lower it")
        return self

    def for_data(self, data: Dataset) -> Self:
        forced: list[tuple[int, ...]] = []
        for name in self.always:
            if not len(covariates := data.covariates_called(name)):
                known = [group for group, columns in data.covariate_groups.items() if len(columns)]
                raise InputError(
                    f"{self.label} is always to have '{name}', which is no covariate family, covariate, id or column "
                    f"in these data. {suggest(name, known)}"
                )
            columns = np.searchsorted(data.design.covariate, covariates).tolist()
            forced.append(tuple(sorted({*columns} - {*chain(*forced)})))
            if sum(map(len, forced)) > MOST_FORCED_COVARIATES:
                raise InputError(
                    f"With '{name}', {self.label} would always have more than {MOST_FORCED_COVARIATES} covariates, the "
                    "limit. Name single covariates instead."
                )
        bound = self.model_copy()
        bound._forced = tuple(forced)
        return bound

    @property
    def forced_columns(self) -> tuple[tuple[int, ...], ...]:
        return self._forced

    def note_on(self, columns: np.ndarray) -> str:
        pairs = zip(self.always, self._forced, strict=True)
        lacking = " or ".join(f"'{name}'" for name, own in pairs if own and not np.isin(own, columns).any())
        return lacking and f"The model does not have {lacking}: too few of the training persons differ in it."

    def tune(self, task: TuningTask) -> Tuned:
        assert len(self._forced) == len(self.always), "for_data comes first"

        def held_out_scores(fold: Fold) -> list[np.ndarray]:
            path, cells = self._path(fold.training, self.max_predictors, task), fold.held_out.cells()
            return [path.predictor_of(subset).log_odds(cells) for subset in path.subsets]

        def scores_at(place: int) -> np.ndarray:
            """A fold whose search stopped at a smaller size keeps its last model."""
            return np.concatenate([scores[min(place, len(scores) - 1)] for scores in by_fold])

        by_fold, smallest = task.cores.map(held_out_scores, task.folds), len(self.always)
        longest = max(map(len, by_fold))
        places = range(int(not smallest and longest > 1), longest)
        trials = task.cores.map(lambda place: task.trial({SIZE: smallest + place}, scores_at(place)), places)
        allowed = [trial for trial in trials if trial.settings[SIZE] >= self.min_predictors] or trials[-1:]
        best = max(allowed, key=lambda trial: trial.tuning_score)

        def refit() -> Fitted:
            path = self._path(task.whole, best.settings[SIZE], task)
            return self._fitted(path.predictor_of(path.subsets[-1]), task.whole)

        return Tuned(best, scores_at(best.settings[SIZE] - smallest), trials, refit)

    def _path(self, sample: Sample, size: int, task: TuningTask) -> Path:
        """Return the models of up to `size` predictors, of which each name in `always` is one."""
        raise NotImplementedError

    def _fitted(self, predictor: Predictor, sample: Sample) -> Fitted:
        return Fitted(predictor)

    def _forced_in(self, sample: Sample, by_column: SparseRows) -> list[np.ndarray]:
        """Return each name's columns of the sample. A category lacks its most common level, which is the reference."""
        groups = []
        for columns in self._forced:
            own = np.flatnonzero(np.isin(sample.inputs.columns, columns))
            cells = by_column.rows(own)
            is_category = (
                len(own) > 1
                and (cells.values == 1).all()
                and len(np.unique(cells.indices)) == len(cells.indices) >= _SHARE_WITH_A_LEVEL * cells.width
            )
            groups.append(np.delete(own, np.diff(cells.starts).argmax()) if is_category else own)
        return groups
