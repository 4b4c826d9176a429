"""The work that is done on one database's data. It runs wherever the data are: here, or on a cluster's worker."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from omop_plp._utils.cores import Cores
from omop_plp._utils.memo import Memo
from omop_plp._utils.records import Records
from omop_plp.data.dataset import Dataset
from omop_plp.evaluation.estimate import NotEstimable
from omop_plp.evaluation.metrics import estimate
from omop_plp.models.assessment import comparing
from omop_plp.models.assessment.description import model_of, model_row, strongest
from omop_plp.models.assessment.population import Assessment
from omop_plp.models.calibration.updating import Update, update
from omop_plp.models.drift.profile import profile_of
from omop_plp.models.model import Model
from omop_plp.models.model_file import model_from_bytes, model_to_bytes
from omop_plp.models.preprocess.selectors import NO_SELECTION
from omop_plp.models.training.recipe import Recipe
from omop_plp.models.training.split import UNUSED
from omop_plp.models.training.trainer import Trained, Trainer
from omop_plp.models.training.tuning_task import Tuned
from omop_plp.models.unseen.marks import NEW, Marks, roles_of
from omop_plp.models.unseen.recognition import KnownRows, Recognition, homes_of, matched_roles, part_of, recognise
from omop_plp.study.settings import Study
from omop_plp.study.skipping import Skip, too_few_external_events
from omop_plp.workflows.runner.store import Product

# Tasks run outcome by outcome, so only the last few are still wanted.
_OUTCOMES_AT_HAND = 3
_FLATTERS = "the settings were chosen on these predictions, so it flatters"
_ONLY_NEW = "of the new rows alone, since the others were among the development data"
_NESTED = "from nested cross-validation"


class SiteTasks:
    def __init__(self, study: Study, database: str, data: Dataset) -> None:
        self.study, self.database, self.data = study, database, data
        self._at_hand, self._matches = Memo(_OUTCOMES_AT_HAND), Memo(_OUTCOMES_AT_HAND)

    def __reduce__(self) -> tuple[Any, ...]:
        return SiteTasks, (self.study, self.database, self.data)

    def __sizeof__(self) -> int:
        """Dask weighs this when it chooses between moving the data and moving a task."""
        return self.data.cells.indices.nbytes + self.data.cells.values.nbytes

    def survey(self, outcome: str) -> Product:
        trainer, assessment = self._tools(outcome)
        population, tested = trainer.population, trainer.labels[trainer.is_test]
        counts = {
            "rows": len(population.rows),
            "events": int(trainer.labels.sum()),
            "left_early": int(population.left_early.sum()),
            **assessment.leaving(),
            "most_entries": int(np.unique(population.subject_id, return_counts=True)[1].max(initial=1)),
            "covariates": self.data.cells.width,
            **_training_sizes(trainer),
            "test_rows": len(tested),
            "test_events": int(tested.sum()),
        }
        attrition = [{"step": number, **step._asdict()} for number, step in enumerate(population.attrition, start=1)]
        split = []
        if self.study.split.by == "time":
            used, description = trainer.fold != UNUSED, "Tested, or with no risk window or entry in the test period"
            left = {"entries": int(used.sum()), "persons": len(np.unique(population.subject_id[used]))}
            split = [
                {"step": len(attrition) + 1, "description": description, "events": int(trainer.labels[used].sum())}
                | left
            ]
        tables = {"attrition": attrition, "covariates": assessment.covariate_summary()}
        record = {"counts": counts, "tables": tables, "split": split, "reason_to_skip": trainer.reason_to_skip()}
        marks = Marks.of(self.data, outcome, population.rows)._replace(
            role=roles_of(trainer.is_training, trainer.is_test)
        )
        record["broken_rows"] = [one._asdict() for one in self.data.broken_rows]
        return Product(record | {"notes": self.data.notes}, array=marks.to_bytes())

    def develop(self, outcome: str, recipe: Recipe, cores: Cores) -> Product:
        trainer, assessment = self._tools(outcome)
        trained = trainer.train(recipe, cores)
        model, tuned = model_of(trained, recipe, assessment, self.database, outcome), trained.tuned
        parts: list[Callable[[], Any]] = [
            lambda: assessment.cross_validation(model, trained),
            lambda: self._test(outcome, recipe, model, cores),
        ]
        cv, (test, log_odds) = cores.map(lambda work: work(), parts)
        evaluated = {"cv": _noted(cv, _FLATTERS if len(tuned.trials) > 1 else "")} | ({"test": test} if test else {})
        profile = _profile(model, trained, assessment, log_odds)
        tables = {
            "importance": strongest(model),
            "tuning": _tuning(tuned, self.study.training.metric),
            "learning": self._learning_curve(outcome, recipe, model, cores),
        }
        if tuned.strongest:
            tables["overlap"] = comparing.overlap_table(tuned.strongest)
            tables["permutation"] = comparing.permutation_table(model, assessment, trainer.is_test)
        about = model_row(model) | _training_sizes(trained.trainer) | {"rarest_covariate": trained.rarest_covariate}
        about["note"] = trained.note
        selected = [] if recipe.selector == NO_SELECTION else trained.trainer.selected(recipe, tuned)
        record = {"model": about, "tables": tables, "evaluated": evaluated}
        record["comparable"] = {"merit": tuned.best.merit, "selected": selected}
        saved = model_to_bytes(replace(model, profile=profile)) if model.predictor.is_data else model
        return Product(record, saved, log_odds.astype("<f4").tobytes())

    def validate(
        self, outcome: str, model: bytes | Model, known: KnownRows, method: Update | None, cores: Cores
    ) -> Product:
        """Evaluate a model on the rows that were no part of its development, and update it on them if asked."""
        loaded, (_, assessment) = model if isinstance(model, Model) else model_from_bytes(model), self._tools(outcome)
        if reason := self.data.reason_to_refuse(loaded.study):
            return Product({"external": {}, "skipped": Skip("other_covariates", reason.rstrip("."))})
        seen = self.recognise(outcome, loaded, known)
        record: dict[str, Any] = {"external": {}, "notes": seen.notes(loaded, self.database)}
        if not (is_new := seen.roles[assessment.population.rows] == NEW).all():
            if not is_new.any():
                return Product(record | {"skipped": Skip("trained_here", f"no row is new: {seen.evidence}")})
            assessment = replace(assessment, population=part_of(assessment.population, is_new))
            if skip := too_few_external_events(assessment.population.labels.sum(), self.study.minimum_events.external):
                return Product(record | {"skipped": skip._replace(reason=f"in its new rows, {skip.reason}")})
        scores = assessment.scores(loaded, everyone := slice(None))
        tables = assessment.evaluate(loaded, everyone, scores) | assessment.differences(loaded, scores)
        record["external"] = tables if is_new.all() else _noted(tables, _ONLY_NEW)
        if method is None:
            return Product(record)
        try:
            updated, record["external"]["updates"] = self._updated(loaded, assessment, scores, method)
        except NotEstimable as reason:
            return Product({**record, "skipped": Skip("not_updated", f"it was not updated: {reason}")})
        return Product(record | {"updated": model_row(updated)}, model_to_bytes(updated))

    def recognise(self, outcome: str, model: Model, known: KnownRows) -> Recognition:
        """Return what each row was to a model. Models that were developed on the same rows share the matching."""

        def roles(marks: bytes) -> np.ndarray:
            return self._matches.get((outcome, marks), partial(matched_roles, self.data, outcome, marks))

        development = roles(known.development) if known.development else None
        updates = [roles(marks) for marks in known.updates]
        return recognise(model, self.data, outcome, development, updates, self.database in homes_of(model))

    def compare(self, outcome: str, entrants: list[comparing.Entrant], cores: Cores) -> Product:
        trainer, assessment = self._tools(outcome)
        pairs = comparing.pair_table(entrants, assessment, trainer.is_training if trainer.outer else trainer.is_test)
        return Product({"tables": {"pairs": pairs, "agreement": comparing.agreement_table(entrants, trainer)}})

    def _tools(self, outcome: str) -> tuple[Trainer, Assessment]:
        def make() -> tuple[Trainer, Assessment]:
            population = self.data.select(outcome)
            return Trainer(population, self.study, self.data.design), Assessment(self.study, self.data, population)

        return self._at_hand.get(outcome, make)

    def _fitted(self, outcome: str, trainer: Trainer, recipe: Recipe, cores: Cores) -> Model:
        return model_of(trainer.train(recipe, cores), recipe, self._tools(outcome)[1], self.database, outcome)

    def _test(self, outcome: str, recipe: Recipe, model: Model, cores: Cores) -> tuple[dict[str, Records], np.ndarray]:
        """Also gives the log-odds of the tested rows."""
        trainer, assessment = self._tools(outcome)
        if not trainer.outer:
            scores = assessment.scores(model, trainer.is_test)
            tables = assessment.evaluate(model, trainer.is_test, scores) if self.study.split.test_fraction else {}
            return tables, model.correction.apply(scores)
        scores, corrected = np.empty((2, len(trainer.labels)))
        fits = cores.map(lambda outer: self._fitted(outcome, outer, recipe, cores), trainer.outer)
        for outer, fitted in zip(trainer.outer, fits, strict=True):
            scores[outer.is_test] = assessment.scores(fitted, outer.is_test)
            corrected[outer.is_test] = fitted.correction.apply(scores[outer.is_test])
        return _noted(assessment.evaluate(model, slice(None), scores, corrected), _NESTED), corrected

    def _updated(
        self, model: Model, assessment: Assessment, scores: np.ndarray, method: Update
    ) -> tuple[Model, Records]:
        if method == "intercept" and not model.gives_risks:
            raise NotEstimable("points need a slope too")
        population, everyone = assessment.population, slice(None)
        given = assessment.predictions(everyone, model.correction.apply(scores))
        new, held_out = update(method, given, population.subject_id, self.study.seed)
        predictions = assessment.predictions(everyone, held_out)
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
            "cutoffs": None,
        }
        updated = replace(model, correction=model.correction.then(new), development=development, gives_risks=True)
        return replace(updated, profile=profile_of(updated, self.data, population.rows, predictions, True)), table

    def _learning_curve(self, outcome: str, recipe: Recipe, model: Model, cores: Cores) -> Records:
        (trainer, assessment), table = self._tools(outcome), []
        fractions = sorted({*self.study.evaluation.learning_curve, 1.0}) if self.study.evaluation.learning_curve else []
        for fraction in fractions:
            smaller = trainer.thinned(fraction)
            if not smaller.reason_to_skip():
                fitted = model if fraction == 1 else self._fitted(outcome, smaller, recipe, cores)
                scores = assessment.scores(fitted, trainer.is_test)
                auroc, lower, upper, *_ = estimate("auroc", assessment.predictions(trainer.is_test, scores))
                table.append(
                    {"fraction": fraction, **_training_sizes(smaller), "auroc": auroc, "lower": lower, "upper": upper}
                )
        return table


def _profile(model: Model, trained: Trained, assessment: Assessment, tested: np.ndarray) -> dict[str, Any] | None:
    trainer, rows = trained.trainer, assessment.population.rows
    # A later test period may have drifted already.
    if trainer.is_test.any() and trainer.study.split.by != "time":
        return profile_of(model, assessment.data, rows, assessment.predictions(trainer.is_test, tested), True)
    held_out = assessment.predictions(trainer.held_out_order[0], trained.held_out_corrected[0])
    return profile_of(model, assessment.data, rows[trainer.is_training], held_out, False)


def _training_sizes(trainer: Trainer) -> dict[str, int]:
    return {"training_rows": len(trainer.training_labels), "training_events": int(trainer.training_labels.sum())}


def _tuning(tuned: Tuned, metric: str) -> Records:
    return [
        {"settings": json.dumps(trial.settings), "cv_auroc": trial.auroc, "chosen": trial == tuned.best}
        | {"score": None if trial.auroc is None else -trial.merit if metric == "log_loss" else trial.merit}
        for trial in tuned.trials
    ]


def _noted(tables: dict[str, Records], note: str) -> dict[str, Records]:
    return tables | {"metrics": [row | {"note": row["note"] or note} for row in tables["metrics"]]}
