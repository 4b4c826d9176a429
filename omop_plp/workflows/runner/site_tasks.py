"""The work that is done on one database's data. It runs wherever the data are: here, or on a cluster's worker."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from omop_plp._utils.cores import Cores
from omop_plp._utils.grouping import grouped
from omop_plp._utils.hashing import digest
from omop_plp._utils.memo import Memo
from omop_plp.data.dataset import Dataset
from omop_plp.models.across_sites.parts import for_columns_of
from omop_plp.models.assessment.comparing import ComparedModel, agreement_table
from omop_plp.models.assessment.description import model_row, strongest
from omop_plp.models.assessment.development import Developer
from omop_plp.models.assessment.held_out import PopulationRows
from omop_plp.models.assessment.population import Assessment
from omop_plp.models.assessment.results import AcrossSitesResult, ComparisonResult, ValidationResult
from omop_plp.models.assessment.small_models import points_tables
from omop_plp.models.assessment.validation import score_existing, score_pooled, validate_model
from omop_plp.models.model import Model
from omop_plp.models.model_file import model_from_bytes, model_to_bytes
from omop_plp.models.training.recipe import Recipe
from omop_plp.models.unseen.recognition import (
    KnownRows,
    Recognition,
    homes_of,
    matched_roles,
    may_be_one_of_its_sites,
    parts_of,
    recognise,
)
from omop_plp.study.external import Update
from omop_plp.study.model_key import ProblemKey
from omop_plp.study.skipping import Skip
from omop_plp.study.study import Study
from omop_plp.workflows.runner.store import Product

# Tasks run problem by problem, so only the last few are still wanted.
_PROBLEMS_IN_MEMORY = 3
_PAIRS_OF_EXTRACTIONS, _PARTS_IN_MEMORY = 1000, 100


def product_across_sites(model: Model) -> Product:
    """Return a pooled or a combined model, with what the tables say of it."""
    row = model_row(model) | {"rarest_covariate": model.development.fewest_people}
    result = AcrossSitesResult(row, {"importance": strongest(model), **points_tables(model)})
    return Product.of(result, model_to_bytes(model) if model.predictor.is_data else model)


class SiteTasks:
    def __init__(self, study: Study, database: str, datasets: Mapping[ProblemKey, Dataset]) -> None:
        self.study, self.database, self.datasets = study, database, datasets
        self._problems = {problem.key: problem for problem in study.problems}
        self._assessments, self._developers, self._matches = (Memo(_PROBLEMS_IN_MEMORY) for _ in range(3))
        self._screened, self._parts = Memo(_PAIRS_OF_EXTRACTIONS), Memo(_PARTS_IN_MEMORY)

    def __reduce__(self) -> tuple[Any, ...]:
        return SiteTasks, (self.study, self.database, self.datasets)

    def __sizeof__(self) -> int:
        """Return the bytes of the matrices, by which Dask chooses between moving the data and moving a task."""
        matrices = {id(data.cells): data.cells for data in self.datasets.values()}
        return sum(part.indices.nbytes + part.values.nbytes for cells in matrices.values() for part, _ in cells.parts)

    def summarise(self, problem: ProblemKey, cores: Cores) -> Product:
        developer = self._developer(problem)
        summary, marks = cores.call(developer.summary, developer.marks)
        return Product.of(summary, array=marks.to_bytes())

    def rows(self, problem: ProblemKey, is_split: bool) -> Product:
        """Return who the rows of the population are, and how they are split if models are developed on them."""
        assessment, split = self._assessment(problem), self._developer(problem).split if is_split else None
        return Product({}, array=PopulationRows.of(assessment.data, assessment.population, split).to_bytes())

    def develop(self, problem: ProblemKey, recipe: Recipe, cores: Cores) -> Product:
        result, model, log_odds, held_out, moved = self._developer(problem, recipe.learner.label).develop(recipe, cores)
        saved = model_to_bytes(model) if model.predictor.is_data else model
        return Product.of(result, saved, log_odds.astype("<f4").tobytes()).with_predictions(held_out, moved)

    def pool(
        self, others: list["SiteTasks"], problem: ProblemKey, recipe: Recipe, developed_on: str, cores: Cores
    ) -> Product:
        """Train one model on the training rows of this database and of the others."""
        from omop_plp.models.across_sites.pooling import pooled_model

        sites = [one._developer(problem, recipe.learner.label) for one in (self, *others)]
        return product_across_sites(pooled_model(sites, recipe, developed_on, cores))

    def test_pooled(self, problem: ProblemKey, model: bytes | Model, known: KnownRows, cores: Cores) -> Product:
        """Evaluate a pooled model on this database's test rows, but for any that another database trained it on."""
        (loaded, notes), developer = self._for_this_site(problem, model), self._developer(problem)
        if reason := self.datasets[problem].reason_to_refuse(loaded.design.problem):
            return Product.of(ValidationResult({}, [], Skip("other_covariates", reason.rstrip("."))))
        seen = self.recognise(problem, loaded, known)
        result, held_out, _ = score_pooled(loaded, developer.assessment, seen, developer.split.is_test)
        return Product.of(result._replace(notes=notes)).with_predictions({"test": held_out} if held_out else {})

    def validate(
        self, problem: ProblemKey, model: bytes | Model, known: KnownRows, update: Update | None, cores: Cores
    ) -> Product:
        loaded, notes = self._for_this_site(problem, model)
        if reason := self.datasets[problem].serving(loaded.design.problem).reason_to_refuse(loaded.design.problem):
            return Product.of(ValidationResult({}, [], Skip("other_covariates", reason.rstrip("."))))
        if reason := self.reason_not_to_score(problem, loaded):
            return Product.of(ValidationResult({}, [], Skip("not_scored", reason.rstrip("."))))
        seen = self.recognise(problem, loaded, known)
        result, held_out, updated = validate_model(loaded, self._assessment(problem), seen, update, cores)
        result.notes.extend(notes)
        by_split = {"external": held_out} if held_out and loaded.gives_risks else {}
        return Product.of(result, updated and model_to_bytes(updated)).with_predictions(by_split)

    def score_existing(self, problem: ProblemKey, model: bytes, known: KnownRows, cores: Cores) -> Product:
        loaded, developer = model_from_bytes(model), self._developer(problem)
        seen = self.recognise(problem, loaded, known)
        result, held_out, _ = score_existing(loaded, developer.assessment, seen, developer.is_tested)
        if held_out is None:
            return Product.of(result)
        product = Product.of(result, array=held_out.log_odds.astype("<f4").tobytes())
        return product.with_predictions({"test": held_out} if loaded.gives_risks else {})

    def reason_not_to_score(self, problem: ProblemKey, model: bytes | Model) -> str | None:
        loaded = model if isinstance(model, Model) else model_from_bytes(model)
        return loaded.reason_not_to_score(self.datasets[problem], self._assessment(problem).population.rows)

    def recognise(self, problem: ProblemKey, model: Model, known: KnownRows, by_size: bool = False) -> Recognition:
        """Return what each row was to a model. Models that were developed on the same rows share the matching."""
        data = self.datasets[problem].serving(model.design.problem)

        def roles(marks: bytes) -> np.ndarray:
            matched = partial(matched_roles, data, problem.outcome, marks, self._screened)
            return self._matches.get((problem, id(data), marks), matched)

        development = roles(known.development) if known.development else None
        updates = [roles(marks) for marks in known.updates]
        is_named, may_be_a_part = self.database in homes_of(model), may_be_one_of_its_sites(model, self.database)
        in_parts = [
            self._in_part(problem, part, marks, may_be_a_part and not marks)
            for part, marks in zip_longest(parts_of(model), known.parts)
        ]
        return recognise(model, data, problem.outcome, development, updates, is_named, in_parts, by_size)

    def _in_part(self, problem: ProblemKey, part: Model, marks: bytes | None, by_size: bool) -> Recognition:
        """Return what each row was to one site of a model. The models that each leave out one site share the rest."""
        described = [part.key.developed_on, part.columns.ids.tolist(), part.columns.means.tolist(), part.design.seed]
        summaries = [one.model_dump_json() for one in (part.development, part.profile, part.design.split) if one]
        data = self.datasets[problem].serving(part.design.problem)
        key = (
            problem,
            id(data),
            part.predictor.kind,
            by_size,
            digest(described, summaries),
            hashlib.sha256(marks or b"").digest(),
        )
        return self._parts.get(key, lambda: self.recognise(problem, part, KnownRows(marks), by_size))

    def compare(self, models: list[ComparedModel], cores: Cores) -> Product:
        """Compare models that have the same target, outcome and population, and so the same split."""
        agreement = [
            problem._asdict() | row
            for problem, own in grouped(models, lambda one: one.key.problem).items()
            if any(one.selected for one in own)
            for row in agreement_table(own, self._developer(problem).trainer)
        ]
        pairs = self._developer(models[0].key.problem).pairs(models)
        return Product.of(ComparisonResult({"pairs": pairs, "agreement": agreement}))

    def _for_this_site(self, problem: ProblemKey, model: bytes | Model) -> tuple[Model, list[str]]:
        loaded = model if isinstance(model, Model) else model_from_bytes(model)
        return for_columns_of(loaded, self.datasets[problem].serving(loaded.design.problem))

    def _assessment(self, key: ProblemKey) -> Assessment:
        def make() -> Assessment:
            data = self.datasets[key]
            return Assessment(
                self.study.method_of(key), self.database, self._problems[key], data, data.select(key.outcome)
            )

        return self._assessments.get(key, make)

    def _developer(self, key: ProblemKey, learner: str | None = None) -> Developer:
        method = self.study.method_of(key, learner)

        def make() -> Developer:
            usual = self._assessment(key)
            return Developer(usual if usual.method == method else replace(usual, method=method))

        return self._developers.get((key, method), make)
