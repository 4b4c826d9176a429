"""Which tasks a study needs, and the key of each."""

import logging
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import digest
from omop_plp.models.training.recipe import Recipe, check_recipes, recipes_of
from omop_plp.omop.covariates.custom import FunctionCovariates
from omop_plp.omop.database.site import Site
from omop_plp.omop.extraction import covariates_of
from omop_plp.study.cohort import json_values
from omop_plp.study.model_key import USUAL_STEPS, described
from omop_plp.study.settings import STEPS, CohortStudy, Study
from omop_plp.study.skipping import Skip, too_few_external_events
from omop_plp.workflows.extract import extract_dataset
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
    def site_tasks(self) -> SiteTasks:
        log.info(status := f"Extracting from {self.name}", extra={"status": status})
        started = time.monotonic()
        try:
            data = extract_dataset(self.study, self.site, self._threads)
        except InputError as error:
            raise InputError(f"Database '{self.name}': {error}") from None
        if self.site.file_identity() != self._files:
            raise InputError(f"Database '{self.name}' changed while it was read. Run again once nothing writes to it.")
        size = f"{len(data.entries):,} entries and {data.cells.width:,} covariates"
        log.info(f"Extracted {size} from {self.name} in {time.monotonic() - started:.1f} s")
        return SiteTasks(self.study, self.name, data)

    def key(self, outcome: str) -> str:
        """Of the data and of every setting but the lists that recipes are made from."""
        data: object = self._files
        # A function may read anything, so like a server it is known only by what comes back.
        if data is None or any(isinstance(chosen, FunctionCovariates) for chosen in covariates_of(self.study)):
            extracted = self.site_tasks.data
            data = extracted.content_hash(outcome), extracted.select(outcome).attrition, extracted.notes
        settings = self.study.model_dump(mode="json", exclude={"name", "outcomes", *STEPS})
        site = self.site.model_dump(exclude={"location", "password_env", "min_cell_count"})
        definition = self.study.model_dump(mode="json", include={"outcomes": {outcome}})
        return digest(code_identity(), self.name, data, site, settings, outcome, definition)


@dataclass(frozen=True)
class PopulationSummary:
    """An outcome's population in one database."""

    source: SiteData
    outcome: str
    key: str
    product: Product

    @property
    def record(self) -> dict[str, Any]:
        return self.product.record

    @property
    def counts(self) -> dict[str, int]:
        return self.record["counts"]

    @property
    def reason_not_to_develop(self) -> Skip | None:
        return Skip(*skip) if (skip := self.record["reason_to_skip"]) else None

    @property
    def reason_not_to_validate(self) -> Skip | None:
        return too_few_external_events(self.counts["events"], self.source.study.minimum_events.external)


@dataclass(frozen=True)
class Task:
    """One model. A task whose sampler or remedy changes nothing shares the key, and so the fit, of the one without."""

    survey: PopulationSummary
    recipe: Recipe
    # The same outcome in every other database.
    elsewhere: list[PopulationSummary] = field(repr=False)

    @cached_property
    def effective(self) -> Recipe:
        return self.recipe.effective(self.survey.counts["training_events"], self.survey.counts["training_rows"])

    @cached_property
    def key(self) -> str:
        return digest(self.survey.key, self.effective.entries)

    def validation_key(self, other: PopulationSummary) -> str:
        return digest(self.key, other.key)

    @property
    def names(self) -> dict[str, str]:
        return {"developed_on": self.survey.source.name, "outcome": self.survey.outcome, **self.recipe.labels}

    @property
    def description(self) -> str:
        return described(self.names | self.effective.labels)

    @property
    def file(self) -> str:
        return model_file_name(self.names)


def model_file_name(names: Mapping[str, str], *updated_on: str) -> str:
    """Readable, and distinct even where names differ only in case or punctuation."""
    steps = [names["sampler"], *(names[key] for key, usual in USUAL_STEPS.items() if names[key] != usual)]
    given = [names["developed_on"], names["outcome"], names["learner"], *updated_on]
    given += [step.translate(str.maketrans(":.", "-_", "=")) for step in steps]
    plain = [re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:40].strip("-") or "x" for name in given]
    return f"models/{'.'.join(plain)}{'' if plain == given else f'.{digest(given)[:8]}'}.zip"


def check_trainable(study: Study, database_count: int) -> None:
    """What can be known to be wrong before any database is opened."""
    check_recipes(study)
    if not isinstance(study, CohortStudy):
        return
    risk_start = study.population.risk_window[0]
    for chosen in covariates_of(study):
        if chosen.window and chosen.window[1] >= risk_start:
            raise InputError(
                f"The covariates '{chosen.label}' reach into the risk window, which starts on day {risk_start}, so a "
                f"model could see its outcome. End their window by day {risk_start - 1}, or start the risk one later."
            )
    if database_count > 1 and (files := json_values(study.resolved(), "file")):
        raise InputError(
            f"The rows of {files[0]} name the persons of one database, and this run has {database_count}. "
            "Load each database's rows into a cohort table there, and name that table in the study."
        )


def survey_all(study: Study, sources: list[SiteData], store: Store) -> list[PopulationSummary]:
    surveys = []
    for source, outcome in product(sources, study.outcomes):
        key = source.key(outcome)
        record = store.has(key) and store.record(key)
        surveys.append(
            PopulationSummary(source, outcome, key, Product(record) if record else source.site_tasks.survey(outcome))
        )
    return surveys


def require_a_trainable(surveys: list[PopulationSummary]) -> None:
    first = surveys[0]
    if (skip := first.reason_not_to_develop) and all(survey.reason_not_to_develop for survey in surveys):
        raise InputError(
            f"No model can be developed: for '{first.outcome}' in '{first.source.name}', "
            f"{skip.reason} (the population has {first.counts['rows']} rows and "
            f"{first.counts['events']} events). Check the outcome's definition and the population's settings."
        )


def list_tasks(study: Study, surveys: list[PopulationSummary]) -> list[Task]:
    return [
        Task(survey, recipe, [one for one in surveys if one.outcome == survey.outcome and one is not survey])
        for survey, recipe in product(surveys, recipes_of(study))
    ]
