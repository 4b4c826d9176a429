"""Lists the tasks that a study needs, and gives each its cache key."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat

from threadpoolctl import threadpool_limits

from omop_plp._utils.cores import Cores
from omop_plp._utils.errors import InputError
from omop_plp._utils.grouping import grouped
from omop_plp._utils.hashing import digest
from omop_plp._utils.records import Row
from omop_plp.models.assessment.results import PopulationResult
from omop_plp.models.training.recipe import Recipe, check_recipes, recipes_of
from omop_plp.omop.database.site import Site
from omop_plp.omop.extraction import covariates_of
from omop_plp.study.cohort import json_values
from omop_plp.study.model_key import ModelKey, ProblemKey
from omop_plp.study.problem import CohortProblem, Problem
from omop_plp.study.settings import Method
from omop_plp.study.skipping import Skip, too_few_external_events
from omop_plp.study.study import Study
from omop_plp.workflows.extract import extract_datasets
from omop_plp.workflows.runner.provenance import code_identity
from omop_plp.workflows.runner.site_tasks import SiteTasks
from omop_plp.workflows.runner.store import Product, Store

log = logging.getLogger(__name__)


class SiteData:
    """One database of a run. It is extracted at most once, and only if something needs its data."""

    def __init__(self, study: Study, name: str, site: Site, threads: int) -> None:
        self.study, self.name, self.site, self._threads = study, name, site, threads
        self._files = site.file_identity()

    @cached_property
    def tasks(self) -> SiteTasks:
        log.info(status := f"Extracting from {self.name}", extra={"status": status})
        started = time.monotonic()
        try:
            datasets = extract_datasets(self.study, self.site, self._threads)
        except InputError as error:
            raise InputError(f"Database '{self.name}': {error}") from None
        if self.site.file_identity() != self._files:
            raise InputError(f"Database '{self.name}' changed while it was read. Run again once nothing writes to it.")
        largest = max(datasets.values(), key=lambda one: (len(one.entries), one.cells.width))
        size = f"{len(largest.entries):,} entries and {largest.cells.width:,} covariates"
        log.info(f"Extracted {size} from {self.name} in {time.monotonic() - started:.1f} s")
        return SiteTasks(self.study, self.name, datasets)

    def cache_key(self, problem: Problem) -> str:
        """Return the key for this database and problem. It ignores other problems, and the lists of steps."""
        data: object = self._files
        # A user's function may read anything, so the key comes from the extracted data, as it does for a server.
        if data is None or any(one.name == "function" for one in problem.families):
            found, outcome = self.tasks.datasets.get(problem.key), problem.outcome
            data = (
                None
                if found is None
                else (found.content_hash(outcome), found.select(outcome).attrition, found.notes, found.broken_rows)
            )
        site = self.site.model_dump(exclude={"location", "password_env", "connection", "min_cell_count"})
        settings = [one.model_dump_json() for one in (self.study.method_of(problem.key), problem)]
        return digest(code_identity(), self.name, data, site, settings, self.study.seed)


@dataclass(frozen=True)
class SiteProblem:
    """One problem in one database."""

    source: SiteData
    problem: ProblemKey
    cache_key: str
    product: Product

    @cached_property
    def summary(self) -> PopulationResult:
        return self.product.result(PopulationResult)

    @property
    def reason_not_to_validate(self) -> Skip | None:
        return too_few_external_events(self.summary.events, self.source.study.minimum_events.external)


@dataclass(frozen=True)
class Task:
    """One model. A task whose sampler or remedy changes nothing shares the fit of the one without."""

    here: SiteProblem
    recipe: Recipe
    elsewhere: list[SiteProblem] = field(repr=False)  # the same problem in every other database

    @cached_property
    def effective(self) -> Recipe:
        sizes = self.here.summary.split_sizes
        return self.recipe.effective(sizes["training_events"], sizes["training_rows"])

    @cached_property
    def cache_key(self) -> str:
        return digest(self.here.cache_key, self.effective.entries, self.method.model_dump_json())

    @cached_property
    def method(self) -> Method:
        return self.here.source.study.method_of(self.here.problem, self.recipe.learner.label)

    def validation_key(self, other: SiteProblem) -> str:
        return digest(self.cache_key, other.cache_key)

    @cached_property
    def key(self) -> ModelKey:
        return ModelKey(self.here.source.name, **self.here.problem._asdict(), **self.recipe.labels)

    @property
    def description(self) -> str:
        return str(self.key._replace(**self.effective.labels))


def reason_not_to_train(problem: Problem) -> str | None:
    if not isinstance(problem, CohortProblem):
        return None
    risk_start = problem.rules.risk_window[0]
    for chosen in (one for one in covariates_of(problem) if one.window and one.window[1] >= risk_start):
        return (
            f"The covariates '{chosen.label}' reach into the risk window, which starts on day {risk_start}, so a "
            f"model could see its outcome. End their window by day {risk_start - 1}, or start the risk one later"
        )
    return None


def check_trainable(study: Study, database_count: int) -> None:
    """Raise InputError for what is known to be wrong before any database is opened."""
    check_recipes(study)
    for reason in filter(None, map(reason_not_to_train, study.problems)):
        raise InputError(f"{reason}.")
    if database_count > 1 and (files := json_values(study.resolved(), "file")):
        raise InputError(
            f"The rows of {files[0]} name the persons of one database, and this run has {database_count}. "
            "Load each database's rows into a cohort table there, and name that table in the study."
        )


def site_problems(study: Study, sites: Mapping[str, Site], cores: int, store: Store) -> list[SiteProblem]:
    """Return each problem in each database where its target has entries, with its population.

    A database is read only if the store lacks one of its problems.
    """

    threads = Cores(cores)

    def one(source: SiteData, problem: Problem, key: str, record: Row | None) -> SiteProblem:
        product = Product(record) if record else source.tasks.summarise(problem.key, threads)
        return SiteProblem(source, problem.key, key, product)

    found = []
    for source in [SiteData(study, name, site, cores) for name, site in sites.items()]:
        keys = list(map(source.cache_key, study.problems))
        records = [store.record(key) if store.has(key) else None for key in keys]
        if not all(records):
            _ = source.tasks  # Extract now, so that the threads do not each start an extraction.
        listed = zip(repeat(source), study.problems, keys, records)
        present = [given for given in listed if given[3] or given[1].key in source.tasks.datasets]
        if absent := len(study.problems) - len(present):
            log.warning(f"Problems that are skipped in {source.name}, where their target has no entry: {absent:,}.")
        with threadpool_limits(1, user_api="blas"):
            found += threads.map(lambda given: one(*given), present)
    return found


def require_a_trainable(problems: list[SiteProblem]) -> None:
    first = problems[0]
    if (skip := first.summary.skip) and all(one.summary.skip for one in problems):
        raise InputError(
            f"No model can be developed: for '{first.problem}' in '{first.source.name}', {skip.reason} "
            f"(the population has {first.summary.sizes['rows']} rows and {first.summary.events} events). "
            "Check the outcome's definition and the population's settings."
        )


def list_tasks(study: Study, problems: list[SiteProblem]) -> list[Task]:
    in_every_database = grouped(problems, lambda one: one.problem)
    return [
        Task(here, recipe, [one for one in in_every_database[here.problem] if one is not here])
        for here in problems
        for approach in study.approaches_to(here.problem)
        for recipe in recipes_of(approach)
    ]
