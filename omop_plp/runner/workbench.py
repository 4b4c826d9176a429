"""The work that is done on one database's data. It runs wherever the data are: here, or on a cluster's worker."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from omop_plp.cores import Cores
from omop_plp.dataset.dataset import Dataset
from omop_plp.evaluation.metrics import Table, evaluate
from omop_plp.modelling.learners.base import Learner
from omop_plp.modelling.model import Model
from omop_plp.modelling.model_file import model_from_bytes, model_to_bytes
from omop_plp.modelling.samplers import Sampler
from omop_plp.modelling.trainer import Trained, Trainer
from omop_plp.study.settings import Study

_STRONGEST = 100
# Tasks run outcome by outcome, so only the last few are still wanted.
_OUTCOMES_AT_HAND = 4


class Product(NamedTuple):
    """What a piece of work gives: plain data, and perhaps a model."""

    record: dict[str, Any]
    model: bytes | None = None


def study_of_model(study: Study, outcome: str, learner: Learner, sampler: Sampler) -> dict[str, Any]:
    """Everything in a study that one model depends on."""
    narrowed = {"outcomes": {outcome: study.outcomes[outcome]}, "learners": (learner,), "samplers": (sampler,)}
    return study.model_copy(update=narrowed).model_dump(mode="json", exclude={"name"})


class Workbench:
    def __init__(self, study: Study, database: str, data: Dataset) -> None:
        self.study, self.database, self.data = study, database, data
        self._trainer = lru_cache(_OUTCOMES_AT_HAND)(lambda outcome: Trainer(data.select(outcome), study, data.design))

    def __reduce__(self) -> tuple[Any, ...]:
        return Workbench, (self.study, self.database, self.data)

    def __sizeof__(self) -> int:
        """Dask weighs this when it chooses between moving the data and moving a task."""
        return self.data.cells.indices.nbytes + self.data.cells.values.nbytes

    def survey(self, outcome: str) -> Product:
        trainer = self._trainer(outcome)
        population, tested = trainer.population, trainer.labels[trainer.is_test]
        counts = {
            "rows": len(population.rows),
            "events": int(trainer.labels.sum()),
            "left_early": int(population.left_early.sum()),
            "covariates": self.data.cells.width,
            "training_rows": len(trainer.training_labels),
            "training_events": int(trainer.training_labels.sum()),
            "test_rows": len(tested),
            "test_events": int(tested.sum()),
        }
        attrition = [{"step": number, **step._asdict()} for number, step in enumerate(population.attrition, start=1)]
        reason, notes = trainer.reason_to_skip(), self.data.notes
        return Product({"counts": counts, "attrition": attrition, "reason_to_skip": reason, "notes": notes})

    def develop(self, outcome: str, learner: Learner, sampler: Sampler, cores: Cores) -> Product:
        trainer = self._trainer(outcome)
        trained = trainer.train(learner, sampler, cores)
        model = self._model(trained, outcome, learner, sampler)
        tuned, bins = trained.tuned, self.study.calibration_bins
        record = {
            "development": model.development,
            "correction": model.correction._asdict(),
            "covariates": len(model.covariate_ids),
            "importance": _strongest(model),
            "tuning": [
                {"settings": json.dumps(candidate), "cv_auroc": auroc, "chosen": candidate == tuned.chosen}
                for candidate, auroc in tuned.trials
            ],
            "cv": evaluate(trained.held_out_labels, trained.held_out_corrected, tuned.held_out_scores, bins),
            "test": self._evaluate(model, trainer, trainer.is_test),
        }
        return Product(record, model_to_bytes(model))

    def validate(self, outcome: str, model: bytes, cores: Cores) -> Product:
        return Product({"external": self._evaluate(model_from_bytes(model), self._trainer(outcome), slice(None))})

    def _model(self, trained: Trained, outcome: str, learner: Learner, sampler: Sampler) -> Model:
        labels = trained.held_out_labels
        predictor, used = trained.tuned.predictor.narrowed()
        inputs, design = trained.inputs.only(used), self.data.design
        columns, is_indicator = design.covariate[inputs.columns], design.is_indicator[inputs.columns]
        development = {
            "developed_on": self.database,
            "outcome": outcome,
            "learner": learner.label,
            "sampler": sampler.label,
            "sampling": "applied" if sampler.is_needed(int(labels.sum()), len(labels)) else "none",
            "settings": trained.tuned.chosen,
            "training_rows": len(labels),
            "training_events": int(labels.sum()),
        }
        study = study_of_model(self.study, outcome, learner, sampler)
        ids = self.data.covariate_ids[columns]
        names = [
            self.data.covariate_names[column] + " (has a value)" * flag
            for column, flag in zip(columns, is_indicator.tolist(), strict=True)
        ]
        return Model(predictor, ids, names, is_indicator, inputs.medians, trained.correction, study, development)

    def _evaluate(self, model: Model, trainer: Trainer, which: np.ndarray | slice) -> dict[str, Table]:
        scores = model.uncorrected_log_odds(self.data, trainer.population.rows[which])
        return evaluate(trainer.labels[which], model.correction.apply(scores), scores, self.study.calibration_bins)


def _strongest(model: Model) -> Table:
    importance = model.predictor.importance
    return [
        {
            "rank": rank,
            "covariate_id": int(model.covariate_ids[column]),
            "name": model.covariate_names[column],
            "measure": model.predictor.measure,
            "importance": float(importance[column]),
        }
        for rank, column in enumerate(np.argsort(-np.abs(importance), kind="stable")[:_STRONGEST], start=1)
    ]
