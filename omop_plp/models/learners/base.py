"""What every learner can do."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from omop_plp.data.dataset import Dataset
from omop_plp.models.training.tuning_task import Tuned, TuningTask
from omop_plp.study.base import Step, Text
from omop_plp.study.settings import Spline

# What a learner's scores are: log-odds that can be trusted; ones that can if a proper score chose the penalty; ones
# that need a calibration; a scale of its own; or Cox's log hazards.
Scores = Literal["sound", "penalised", "rough", "unscaled", "log_hazards"]


class Learner(Step):
    # Whether random sampling moves only the intercept, so that no slope is needed to undo it.
    is_linear: ClassVar[bool] = False
    scores: ClassVar[Scores] = "sound"
    # Whether one fit can keep any number of cores busy.
    fills_spare_cores: ClassVar[bool] = False

    called: Text | None = None
    samplers: list[Text] | None = Field(None, min_length=1, description="Only with these, by name or by label.")

    @property
    def label(self) -> str:
        return self.called or self.name

    @property
    def takes_censoring_weights(self) -> bool:
        """Return whether it is fitted with weights that allow for the people who left early."""
        return self.scores != "log_hazards"

    @property
    def forced_columns(self) -> tuple[tuple[int, ...], ...]:
        """The design's columns for each predictor that it keeps whatever its effect, once `for_data` has run."""
        return ()

    def for_data(self, data: Dataset) -> Self:
        """Return the learner with the covariates that its settings name found in these data, or raise InputError."""
        return self

    def lighter_for(self, rows: int) -> Self:
        """Return the learner without the work that gains little on this many rows. The automatic search asks this."""
        return self

    def splines_from(self, stated: tuple[Spline, ...]) -> tuple[Spline, ...]:
        """Return the splines whose terms its samples hold, given the study's. Other models bend by themselves."""
        return stated if self.is_linear else ()

    def note_on(self, columns: np.ndarray) -> str:
        """Return what a reader must know of a model that ended up with these columns of the design, if anything."""
        return ""

    def tune(self, task: TuningTask) -> Tuned:
        raise NotImplementedError
