"""The work that is done on one database's data. It runs wherever the data are: here, or on a cluster's worker."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from omop_plp.cores import Cores
from omop_plp.dataset.dataset import Dataset
from omop_plp.dataset.moments import share_spread
from omop_plp.evaluation.estimate import NotEstimable
from omop_plp.evaluation.metrics import Table, estimate
from omop_plp.evaluation.tables import evaluate
from omop_plp.hashing import digest
from omop_plp.modelling.correction import Correction
from omop_plp.modelling.learners.base import Learner
from omop_plp.modelling.model import Columns, Model
from omop_plp.modelling.model_file import model_from_bytes, model_to_bytes
from omop_plp.modelling.samplers import Sampler
from omop_plp.modelling.trainer import Trained, Trainer
from omop_plp.modelling.updating import Update, update
from omop_plp.rounding import rounded, rounded_share, short_settings, significant
from omop_plp.runner.assessment import Assessment
from omop_plp.study.document import Received
from omop_plp.study.settings import Study

_STRONGEST = 100
# Tasks run outcome by outcome, so only the last few are still wanted.
_OUTCOMES_AT_HAND = 4


class Product(NamedTuple):
    """What a piece of work gives: plain data, and perhaps a model."""

    record: dict[str, Any]
    model: bytes | None = None


def study_of_model(study: Study, outcome: str, learner: Learner, sampler: Sampler) -> Received:
    """Everything in a study that one model depends on."""
    narrowed = {"outcomes": {outcome: study.outcomes[outcome]}, "learners": (learner,), "samplers": (sampler,)}
    return Received(study.model_copy(update=narrowed).model_dump(mode="json", exclude={"name"}))


class Workbench:
    def __init__(self, study: Study, database: str, data: Dataset) -> None:
        self.study, self.database, self.data = study, database, data
        self._assessment = lru_cache(_OUTCOMES_AT_HAND)(lambda outcome: Assessment(study, data, data.select(outcome)))
        self._trainer = lru_cache(_OUTCOMES_AT_HAND)(
            lambda outcome: Trainer(self._assessment(outcome).population, study, data.design)
        )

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
            "most_entries": int(np.unique(population.subject_id, return_counts=True)[1].max(initial=1)),
            "covariates": self.data.cells.width,
            "training_rows": len(trainer.training_labels),
            "training_events": int(trainer.training_labels.sum()),
            "test_rows": len(tested),
            "test_events": int(tested.sum()),
        }
        attrition = [{"step": number, **step._asdict()} for number, step in enumerate(population.attrition, start=1)]
        tables = {"attrition": attrition, "covariates": self._assessment(outcome).covariate_summary()}
        reason, notes = trainer.reason_to_skip(), self.data.notes
        return Product({"counts": counts, "tables": tables, "reason_to_skip": reason, "notes": notes})

    def develop(self, outcome: str, learner: Learner, sampler: Sampler, cores: Cores) -> Product:
        trainer, assessment = self._trainer(outcome), self._assessment(outcome)
        trained = trainer.train(learner, sampler, cores)
        model, tuned = self._model(trained, outcome, learner, sampler), trained.tuned
        held_out = assessment.predictions(trainer.held_out_order, trained.held_out_corrected)
        parts: list[Callable[[], Any]] = [
            lambda: evaluate(held_out, tuned.held_out_scores, self.study.evaluation, self.study.seed),
            lambda: assessment.evaluate(model, trainer.is_test, assessment.scores(model, trainer.is_test)),
            lambda: model_to_bytes(model),
        ]
        cv, test, saved = cores.map(lambda work: work(), parts)
        tuning = [
            {"settings": json.dumps(candidate), "cv_auroc": auroc, "chosen": candidate == tuned.chosen}
            for candidate, auroc in tuned.trials
        ]
        learning = self._learning_curve(outcome, learner, sampler, model, cores)
        tables = {"importance": strongest(model), "tuning": tuning, "learning": learning}
        about = describe(model) | {"rarest_covariate": trained.rarest_covariate}
        return Product({"model": about, "tables": tables, "cv": cv, "test": test}, saved)

    def validate(self, outcome: str, model: bytes, method: Update | None, cores: Cores) -> Product:
        loaded, assessment = model_from_bytes(model), self._assessment(outcome)
        scores = assessment.scores(loaded, everyone := slice(None))
        record = {"external": assessment.evaluate(loaded, everyone, scores) | assessment.differences(loaded, scores)}
        if method is None:
            return Product(record)
        try:
            updated, record["external"]["updates"] = self._updated(loaded, assessment, scores, method)
        except NotEstimable as reason:
            return Product({**record, "not_updated": f"it was not updated: {reason}"})
        return Product(record, model_to_bytes(updated))

    def _updated(self, model: Model, assessment: Assessment, scores: np.ndarray, method: Update) -> tuple[Model, Table]:
        if method == "intercept" and not model.gives_risks:
            raise NotEstimable("points need a slope too")
        population, old = assessment.population, model.correction
        new, held_out = update(method, population.labels, old.apply(scores), population.subject_id, self.study.seed)
        predictions = assessment.predictions(slice(None), held_out)
        table = [
            {"update": method, "metric": name, **estimate(name, predictions)._asdict()}
            for name in ("brier", "brier_scaled", "observed_expected", "calibration_slope", "calibration_error_mean")
        ]
        persons = [len(np.unique(population.subject_id[population.labels == label])) for label in (False, True)]
        development = model.development | {
            "sampler": f"{model.development['sampler']}, {method} from {self.database}",
            "updated_on": self.database,
            "sampling": "updated",
            "fewest_people": min(*persons, model.development.get("fewest_people") or len(scores)),
        }
        correction = Correction(new.intercept + new.slope * old.intercept, new.slope * old.slope)
        return replace(model, correction=correction, development=development, gives_risks=True), table

    def _learning_curve(self, outcome: str, learner: Learner, sampler: Sampler, model: Model, cores: Cores) -> Table:
        trainer, assessment, table = self._trainer(outcome), self._assessment(outcome), []
        fractions = sorted({*self.study.evaluation.learning_curve, 1.0}) if self.study.evaluation.learning_curve else []
        for fraction in fractions:
            smaller = trainer.thinned(fraction)
            if not smaller.reason_to_skip():
                fitted = (
                    model
                    if fraction == 1
                    else self._model(smaller.train(learner, sampler, cores), outcome, learner, sampler)
                )
                scores = assessment.scores(fitted, trainer.is_test)
                auroc, lower, upper, *_ = estimate("auroc", assessment.predictions(trainer.is_test, scores))
                sizes = {
                    "training_rows": len(smaller.training_labels),
                    "training_events": int(smaller.training_labels.sum()),
                }
                table.append({"fraction": fraction, **sizes, "auroc": auroc, "lower": lower, "upper": upper})
        return table

    def _model(self, trained: Trained, outcome: str, learner: Learner, sampler: Sampler) -> Model:
        """A model travels, so what it says of its development data is rounded."""
        trainer, design, columns = self._trainer(outcome), self.data.design, trained.inputs.columns
        labels, (having, mean, spread, is_binary) = trainer.training_labels, (part[columns] for part in trainer.moments)
        shares = rounded_share(having, len(labels))
        described = Columns(
            ids=self.data.covariate_ids[design.covariate[columns]],
            names=[self.data.design_name(column) for column in columns.tolist()],
            is_indicator=design.is_indicator[columns],
            medians=trained.inputs.medians,
            scales=np.ones(len(columns)),
            means=significant(np.where(is_binary, shares, mean), 3),
            spreads=significant(np.where(is_binary, share_spread(shares), spread), 3),
        )
        case_mix = self._assessment(outcome).case_mix(trainer.is_training, trained.held_out_corrected)
        development = {
            "developed_on": self.database,
            "outcome": outcome,
            "learner": learner.label,
            "sampler": sampler.label,
            "sampling": "applied" if sampler.is_needed(int(labels.sum()), len(labels)) else "none",
            "settings": short_settings(trained.tuned.chosen),
            "training_rows": rounded(len(labels)),
            "training_events": rounded(int(labels.sum())),
            "fewest_people": trained.fewest_people,
            "case_mix": {
                item: float(significant(value if count is None else rounded_share(count, len(labels)), 3))
                for item, (value, count) in case_mix.items()
            },
        }
        study = study_of_model(self.study, outcome, learner, sampler)
        return Model(trained.tuned.predictor, described, trained.correction, study, development)


def describe(model: Model) -> dict[str, Any]:
    """A model's row of the table `models`, but for what only its folder knows."""
    return model.development | {
        "settings": json.dumps(model.development.get("settings", {})),
        "covariates": len(model.covariate_ids),
        # Tells two models of one name apart.
        "fit": digest(model.predictor.importance.round(9).tolist(), model.covariate_ids.tolist(), model.correction)[
            :12
        ],
        "correction_intercept": model.correction.intercept,
        "correction_slope": model.correction.slope,
    }


def strongest(model: Model) -> Table:
    importance, weights = model.predictor.importance, model.weights
    if model.predictor.measure == "coefficient":
        importance = importance / model.columns.scales
    return [
        {
            "rank": rank,
            "covariate_id": int(model.covariate_ids[column]),
            "name": model.covariate_names[column],
            "measure": model.predictor.measure,
            "importance": float(importance[column]),
            "weight": float(weights[column]),
        }
        for rank, column in enumerate(np.argsort(-weights, kind="stable")[:_STRONGEST], start=1)
    ]
