"""Which tasks a study needs, and the key of each."""

import logging
import re
import time
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, cast

from omop_plp.cdm.site import Site
from omop_plp.covariates.custom import FunctionCovariates
from omop_plp.errors import InputError
from omop_plp.extraction import covariates_of, extract_dataset
from omop_plp.hashing import digest
from omop_plp.modelling.learners.base import Learner
from omop_plp.modelling.samplers import NO_SAMPLING, Sampler
from omop_plp.runner.provenance import code_identity
from omop_plp.runner.store import Store
from omop_plp.runner.workbench import Workbench
from omop_plp.study.cohort import json_values
from omop_plp.study.settings import Study

log = logging.getLogger(__name__)


class Source:
    """One database of a run. It is extracted at most once, and only if something needs its data."""

    def __init__(self, study: Study, name: str, site: Site, threads: int) -> None:
        self.study, self.name, self.site, self._threads = study, name, site, threads
        self._files = site.file_identity()

    @cached_property
    def workbench(self) -> Workbench:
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
        return Workbench(self.study, self.name, data)

    def key(self, outcome: str) -> str:
        """Of the data and of every setting but the lists of learners and samplers."""
        data: object = self._files
        # A function may read anything, so like a server it is known only by what comes back.
        if data is None or any(isinstance(chosen, FunctionCovariates) for chosen in self.study.covariates):
            extracted = self.workbench.data
            data = extracted.content_hash(outcome), extracted.entry_attrition, extracted.notes
        settings = self.study.model_dump(mode="json", exclude={"name", "outcomes", "learners", "samplers"})
        site = self.site.model_dump(exclude={"location", "password_env", "min_cell_count"})
        definition = self.study.outcomes[outcome].model_dump(mode="json")
        return digest(code_identity(), self.name, data, site, settings, outcome, definition)


@dataclass(frozen=True)
class Survey:
    """An outcome's population in one database."""

    source: Source
    outcome: str
    key: str
    record: dict[str, Any]

    @property
    def counts(self) -> dict[str, int]:
        return self.record["counts"]

    @property
    def reason_not_to_validate(self) -> str | None:
        events, least = self.counts["events"], self.source.study.minimum_events.external
        return f"it has {events} events, and minimum_events.external is {least}" if events < least else None


@dataclass(frozen=True)
class Task:
    """One model. Tasks whose sampler changes nothing share the key, and so the fit, of the unsampled one."""

    survey: Survey
    learner: Learner
    sampler: Sampler
    # The same outcome in every other database.
    elsewhere: list[Survey] = field(repr=False)

    @property
    def effective_sampler(self) -> Sampler:
        counts = self.survey.counts
        return (
            self.sampler if self.sampler.is_needed(counts["training_events"], counts["training_rows"]) else NO_SAMPLING
        )

    @cached_property
    def key(self) -> str:
        return digest(self.survey.key, self.learner.as_entry(), self.effective_sampler.as_entry())

    def validation_key(self, other: Survey) -> str:
        return digest(self.key, other.key)

    @property
    def names(self) -> dict[str, str]:
        return {
            "developed_on": self.survey.source.name,
            "outcome": self.survey.outcome,
            "learner": self.learner.label,
            "sampler": self.sampler.label,
        }

    @property
    def description(self) -> str:
        return ", ".join((self.names | {"sampler": self.effective_sampler.label}).values())

    @property
    def file(self) -> str:
        *names, sampler = self.names.values()
        return model_file_name(names, sampler)


def model_file_name(names: list[str], sampler: str) -> str:
    """Readable, and distinct even where names differ only in case or punctuation."""
    given = [*names, sampler.replace(":", "-").replace(".", "_")]
    plain = [re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:40].strip("-") or "x" for name in given]
    return f"models/{'.'.join(plain)}{'' if plain == given else f'.{digest(given)[:8]}'}.zip"


def check_trainable(study: Study, database_count: int) -> None:
    """What can be known to be wrong before any database is opened."""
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
    for learner in cast(tuple[Learner, ...], study.learners):
        learner.check_installed()


def survey_all(study: Study, sources: list[Source], store: Store) -> list[Survey]:
    surveys = []
    for source, outcome in product(sources, study.outcomes):
        key = source.key(outcome)
        surveys.append(Survey(source, outcome, key, store.record(key) or source.workbench.survey(outcome).record))
    return surveys


def require_a_trainable(surveys: list[Survey]) -> None:
    if all(survey.record["reason_to_skip"] for survey in surveys):
        first = surveys[0]
        raise InputError(
            f"No model can be developed: for '{first.outcome}' in '{first.source.name}', "
            f"{first.record['reason_to_skip']} (the population has {first.counts['rows']} rows and "
            f"{first.counts['events']} events). Check the outcome's definition and the population's settings."
        )


def list_tasks(study: Study, surveys: list[Survey]) -> list[Task]:
    learners, samplers = cast(tuple[Learner, ...], study.learners), cast(tuple[Sampler, ...], study.samplers)
    return [
        Task(survey, learner, sampler, [one for one in surveys if one.outcome == survey.outcome and one is not survey])
        for survey, learner, sampler in product(surveys, learners, samplers)
    ]
