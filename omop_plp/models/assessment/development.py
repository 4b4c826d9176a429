"""Develops and tests the models of one problem in one database."""

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from omop_plp._utils.arrays import distinct_count
from omop_plp._utils.cores import Cores
from omop_plp._utils.records import Records
from omop_plp.evaluation.instability import Movement, instability_tables
from omop_plp.evaluation.metrics import estimate
from omop_plp.models.assessment import comparing
from omop_plp.models.assessment.comparing import ComparedModel, pair_table
from omop_plp.models.assessment.description import model_of, model_row, strongest
from omop_plp.models.assessment.held_out import HeldOut
from omop_plp.models.assessment.population import Assessment, with_note
from omop_plp.models.assessment.refitting import movement_of
from omop_plp.models.assessment.results import DevelopmentResult, PopulationResult, Tables
from omop_plp.models.assessment.small_models import small_model_tables
from omop_plp.models.drift.profile import profile_of
from omop_plp.models.model import Model
from omop_plp.models.preprocess.knots import columns_named, require_named
from omop_plp.models.preprocess.selectors import NO_SELECTION
from omop_plp.models.training.recipe import Recipe
from omop_plp.models.training.split import UNUSED, Split
from omop_plp.models.training.trainer import Trained, Trainer
from omop_plp.models.training.tuning_task import Tuned
from omop_plp.models.unseen.marks import NEW, Marks, roles_of

_OPTIMISTIC = "the settings were chosen on these predictions, so it is optimistic"
_NESTED = "from nested cross-validation"


class Developed(NamedTuple):
    result: DevelopmentResult
    model: Model
    tested_log_odds: np.ndarray
    held_out: dict[str, HeldOut]  # by split
    moved: Movement | None  # between bootstrap refits


@dataclass
class Developer:
    assessment: Assessment

    def __post_init__(self) -> None:
        self.method, self.data = self.assessment.method, self.assessment.data
        self.split = Split(self.assessment.population, self.method)
        self.trainer = Trainer(
            self.split, self.data.design, columns_named(self.method.preprocessing.splines, self.data)
        )

    def summary(self) -> PopulationResult:
        """Return who is in the population, and how it is split."""
        split, population = self.split, self.assessment.population
        tested, events = split.labels[split.is_test], int(split.labels.sum())
        sizes = {
            "rows": len(population.rows),
            "events": events,
            "left_early": int(population.left_early.sum()),
            "most_entries": int(np.unique(population.subject_id, return_counts=True)[1].max(initial=1)),
            "covariates": self.data.cells.width,
            **self.assessment.leaving(),
        }
        attrition = [{"step": number, **step._asdict()} for number, step in enumerate(population.attrition, start=1)]
        return PopulationResult(
            sizes=sizes,
            split_sizes=_training_sizes(split) | {"test_rows": len(tested), "test_events": int(tested.sum())},
            tables={
                "attrition": attrition,
                "covariates": self.assessment.covariate_summary(),
                "table_one": self.assessment.table_one(),
            },
            split_attrition=self._attrition_by_time(len(attrition) + 1) if self.method.split.by == "time" else [],
            notes=self.data.notes,
            broken_rows=[one._asdict() for one in self.data.broken_rows],
            events=events,
            skip=split.reason_to_skip(),
        )

    def marks(self) -> Marks:
        """Return the hashes by which the entries are known again, with each one's part in the split, or else NEW."""
        roles = np.full(len(self.data.entries), NEW, np.int8)
        roles[self.assessment.population.rows] = roles_of(self.split.is_training, self.split.is_test)
        return Marks.of(self.data, self.assessment.problem.outcome, np.arange(len(roles)))._replace(role=roles)

    def develop(self, recipe: Recipe, cores: Cores) -> Developed:
        require_named(recipe.learner.splines_from(self.method.preprocessing.splines), self.data)
        recipe = recipe._replace(learner=recipe.learner.for_data(self.data))
        trained = self.trainer.train(recipe, cores)
        model, tuned = model_of(trained, recipe, self.assessment), trained.tuned

        def tested_and_profiled() -> tuple[Tables, np.ndarray, Model]:
            tables, scores = self._test(recipe, model, cores)
            return tables, scores, self._with_profile(model, trained, scores)

        (test, log_odds, profiled), cv, shuffled = cores.call(
            tested_and_profiled,
            lambda: self.assessment.cross_validation(model, trained),
            lambda: tuned.strongest and comparing.permutation_table(model, self.assessment, self.split.is_test),
        )
        tables = {
            "importance": strongest(model),
            "tuning": _tuning(tuned, self.method.training.metric),
            "learning": self._learning_curve(recipe, model, cores),
            **small_model_tables(model, recipe.learner, tuned, self.data),
        }
        fit = partial(self._fitted, recipe=recipe, cores=cores)
        moved, refits = movement_of(model, self.assessment, self.split, fit, cores)
        if moved:
            tables |= instability_tables(moved, self.method.evaluation.thresholds, refits)
        if tuned.strongest:
            tables["overlap"] = comparing.overlap_table(tuned.strongest)
            tables["permutation"] = shuffled
        result = DevelopmentResult(
            row=model_row(model) | _training_sizes(trained.split) | {"rarest_covariate": trained.rarest_covariate},
            tables=tables,
            evaluated={"cv": with_note(cv, _OPTIMISTIC if len(tuned.trials) > 1 else "")}
            | ({"test": test} if test else {}),
            tuning_score=tuned.best.tuning_score,
            selected=[] if recipe.selector == NO_SELECTION else trained.trainer.selected(recipe, tuned),
        )
        held_out = {"cv": HeldOut.in_folds(trained.split, trained.held_out_corrected)}
        held_out |= {"test": HeldOut(self.is_tested, log_odds[None])} if test else {}
        return Developed(result, profiled, log_odds, held_out, moved)

    @property
    def is_tested(self) -> np.ndarray:
        """Which rows the split `test` describes. With outer folds, they are all the training rows."""
        return self.split.is_training if self.split.outer else self.split.is_test

    def _attrition_by_time(self, step: int) -> Records:
        used, description = self.split.fold != UNUSED, "Tested, or with no risk window or entry in the test period"
        persons, events = distinct_count(self.split.population.subject_id[used]), int(self.split.labels[used].sum())
        return [
            {"step": step, "description": description, "entries": int(used.sum()), "persons": persons, "events": events}
        ]

    def pairs(self, models: list[ComparedModel]) -> Records:
        """Return paired tests of these models on the tested rows."""
        return pair_table(models, self.assessment, self.is_tested)

    def _fitted(self, split: Split, recipe: Recipe, cores: Cores) -> Model:
        assessment = self.assessment
        if split.population is not assessment.population:
            assessment = replace(assessment, population=split.population)
        return model_of(replace(self.trainer, split=split).train(recipe, cores), recipe, assessment)

    def _test(self, recipe: Recipe, model: Model, cores: Cores) -> tuple[Tables, np.ndarray]:
        """Return the tables of the tested rows, and their log-odds."""
        split, assessment = self.split, self.assessment
        if not split.outer:
            scores = assessment.scores(model, split.is_test)
            tables = assessment.evaluate(model, split.is_test, scores) if self.method.split.test_fraction else {}
            return tables, model.correction.apply(scores)
        scores, corrected = np.empty((2, len(split.labels)))
        fits = cores.map(lambda outer: self._fitted(outer, recipe, cores), split.outer)
        for outer, fitted in zip(split.outer, fits, strict=True):
            scores[outer.is_test] = assessment.scores(fitted, outer.is_test)
            corrected[outer.is_test] = fitted.correction.apply(scores[outer.is_test])
        return with_note(assessment.evaluate(model, slice(None), scores, corrected), _NESTED), corrected

    def _learning_curve(self, recipe: Recipe, model: Model, cores: Cores) -> Records:
        table: Records = []
        shares, is_test = self.method.evaluation.learning_curve, self.split.is_test
        for fraction in sorted({*shares, 1.0}) if shares else []:
            smaller = self.split.thinned(fraction)
            if not smaller.reason_to_skip():
                fitted = model if fraction == 1 else self._fitted(smaller, recipe, cores)
                predictions = self.assessment.predictions(is_test, self.assessment.scores(fitted, is_test))
                auroc, lower, upper, *_ = estimate("auroc", predictions[np.argsort(predictions.scores, kind="stable")])
                table.append(
                    {"fraction": fraction, **_training_sizes(smaller), "auroc": auroc, "lower": lower, "upper": upper}
                )
        return table

    def _with_profile(self, model: Model, trained: Trained, tested: np.ndarray) -> Model:
        split, rows = trained.split, self.assessment.population.rows
        # A later test period may have drifted already, so it is no baseline.
        if is_baseline := bool(split.is_test.any()) and self.method.split.by != "time":
            unseen = self.assessment.predictions(split.is_test, tested)
        else:
            rows = rows[split.is_training]
            unseen = self.assessment.predictions(split.held_out_order[0], trained.held_out_corrected[0])
        return replace(model, profile=profile_of(model, self.data, rows, unseen, is_baseline))


def _training_sizes(split: Split) -> dict[str, int]:
    return {"training_rows": len(split.training_labels), "training_events": int(split.training_labels.sum())}


def _tuning(tuned: Tuned, metric: str) -> Records:
    sign = -1 if metric == "log_loss" else 1  # Tuning maximises its score, so it negates a loss.
    return [
        {"settings": json.dumps(trial.settings), "cv_auroc": trial.auroc, "chosen": trial == tuned.best}
        | {"score": None if trial.auroc is None else sign * trial.tuning_score}
        for trial in tuned.trials
    ]
