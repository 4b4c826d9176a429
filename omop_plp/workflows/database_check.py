"""The steps by which `check` examines one OMOP database."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from omop_plp._utils.arrays import sorted_distinct
from omop_plp._utils.errors import InputError
from omop_plp._utils.grouping import grouped
from omop_plp.data.entries import AttritionStep, TargetEntries
from omop_plp.data.leaving import Capture, followed_population
from omop_plp.data.population import Population
from omop_plp.evaluation.sample_size import ENOUGH_EVENTS
from omop_plp.models.training.split import Split
from omop_plp.omop.characteristics import definition_of, is_of_the_entries
from omop_plp.omop.cohorts.build import build_together
from omop_plp.omop.cohorts.entries import NoEntries, outcome_days, select_entries
from omop_plp.omop.cohorts.spans import Spans
from omop_plp.omop.covariates.source import Source
from omop_plp.omop.database import broken_rows, inspection
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.domains import DOMAINS
from omop_plp.omop.extraction import (
    by_target,
    capture_of,
    competing_days,
    covariate_block,
    covariates_of,
    distinct_ids,
    one_for_each,
    outcome_rows,
    population_key,
    reading,
    target_rows,
)
from omop_plp.study.cohort import json_values
from omop_plp.study.model_key import DEFAULT_NAME, ProblemKey
from omop_plp.study.problem import CohortProblem, with_those_of_existing
from omop_plp.study.skipping import Skip, too_few_external_events
from omop_plp.study.study import Study
from omop_plp.workflows.protocol import Protocol

# Covariates are tried on this many entries: enough to run every query, few enough to be quick.
_TRIAL_ENTRIES = 200
_MANY_UNMAPPED = 0.05
NO_MODEL = "No model can be developed here. Check the outcomes and the population."
_CONCEPT_KEYS = ("CONCEPT_ID", "include", "include_exactly", "exclude", "exclude_exactly")

Level = Literal["ok", "warning", "error"]


class Finding(NamedTuple):
    database: str
    level: Level  # an error would stop `run`
    topic: str
    text: str  # with the remedy, unless all is well


def topic_of(kind: str, name: str) -> str:
    return kind if name == DEFAULT_NAME else f"{kind} {name}"


def reason_to_skip(key: ProblemKey, population: Population, study: Study) -> Skip | None:
    if study.approaches_to(key):
        return Split(population, study.method_of(key)).reason_to_skip()
    return too_few_external_events(int(population.labels.sum()), study.minimum_events.external)


def population_findings(
    database: str, key: ProblemKey, population: Population, study: Study, protocol: Protocol | None
) -> list[Finding]:
    found = _size_finding(database, key, population, study)
    if not (protocol and study.approaches_to(key) and len(population.rows)):
        return [found]
    is_enough, text = protocol.judge(Split(population, study.method_of(key)))
    # The protocol's own figure takes the place of the general verdict.
    found = found._replace(text=found.text.replace(", which is enough to develop a model", ""))
    return [found, Finding(database, "ok" if is_enough else "warning", f"sample size for {found.topic}", text)]


def _size_finding(database: str, key: ProblemKey, population: Population, study: Study) -> Finding:
    events, rows = int(population.labels.sum()), len(population.rows)
    counts = f"{events:,} events in a population of {rows:,}"
    names = (("outcome", key.outcome), ("target", key.target), ("population", key.population))
    topic = ", ".join(f"{part} {name}" for part, name in names if part == "outcome" or name != DEFAULT_NAME)
    if skip := reason_to_skip(key, population, study):
        advice = f"It would be skipped: {skip.reason}. Check its definition."
        return Finding(database, "warning", topic, f"{counts}. {advice}")
    if not study.approaches_to(key):
        return Finding(database, "ok", topic, f"{counts}, on which models are validated.")
    if min(events, rows - events) < ENOUGH_EVENTS:
        remedy = f"Under {ENOUGH_EVENTS} give an unstable model. If you can, widen the population or the risk window."
        return Finding(database, "warning", topic, f"{counts}. {remedy}")
    return Finding(database, "ok", topic, f"{counts}, which is enough to develop a model.")


@dataclass
class DatabaseCheck:
    study: Study
    name: str
    db: Database
    protocol: Protocol | None = None
    findings: list[Finding] = field(default_factory=list)

    def run(self) -> list[Finding]:
        """Return the findings. Each step runs even if another failed, so that one check shows every fault."""
        self._add("ok", "rights", self.db.rights())
        with self._step("versions"):
            self._versions()
        with self._step("observation"):
            self._periods()
        groups = by_target(self.study.cohort_problems)
        targets = [self._target(group, may_be_empty=len(groups) > 1) for group in groups]
        if not any(attrition for _, attrition in targets) and len(groups) > 1:
            self._add("error", "targets", "No target has an entry here. Check the cohorts against this database.")
        self.db.persons = self.db.upload(
            person_id=sorted_distinct(np.concatenate([one.subject_id for one, _ in targets]))
        )
        build_together(self.db, [one.outcome_cohort for one in self.study.cohort_problems])
        outcomes = {}
        for problem in one_for_each(self.study.cohort_problems, "outcome"):
            with self._step(f"outcome {problem.outcome}"):
                outcomes[problem.outcome] = outcome_rows(self.db, problem)
        trainable = []
        for group, (entries, attrition) in zip(groups, targets, strict=True):
            for own in grouped(group, population_key).values():
                trainable += self._populations(own, entries, attrition, outcomes)
            self._covariates(group, entries[np.arange(min(len(entries), _TRIAL_ENTRIES))])
        if set(trainable) == {False}:
            self._add(
                "error", "outcomes", NO_MODEL if self.study.approaches else NO_MODEL.replace("developed", "validated")
            )
        with self._step("concepts"):
            self._concepts()
        with self._step("records"):
            self._records()
        self._broken_rows()
        for note in self.db.notes:
            self._add("warning", "data", note)
        return self.findings

    def _add(self, level: Level, topic: str, text: str) -> None:
        if not any(one.text == text and (level == "error" or one.topic == topic) for one in self.findings):
            self.findings.append(Finding(self.name, level, topic, text))

    @contextmanager
    def _step(self, topic: str, may_be_empty: bool = False) -> Iterator[None]:
        try:
            with reading(None):
                yield
        except InputError as error:
            if may_be_empty and isinstance(error, NoEntries):
                self._add("warning", topic, f"{error} Its problems would be skipped.")
            else:
                self._add("error", topic, str(error))

    def _versions(self) -> None:
        cdm, vocabulary = inspection.cdm_version(self.db), inspection.vocabulary_version(self.db)
        found = f"The columns are those of CDM {cdm or '5.3 or 5.4'}. The vocabulary is {vocabulary or 'not stated'}."
        self._add("ok", "versions", found)

    def _periods(self) -> None:
        if persons := inspection.persons_with_overlapping_periods(self.db):
            remedy = "They are read as one period."
            if not self.db.site.merge_periods:
                remedy = "Adjoining ones cut follow-up short. Remove 'merge_periods: false' from the site file."
            found = f"{persons:,} persons have adjoining or overlapping observation periods."
            return self._add("warning", "observation", f"{found} {remedy}")
        return self._add("ok", "observation", "No observation periods overlap or adjoin.")

    def _target(self, problems: list[CohortProblem], may_be_empty: bool) -> tuple[TargetEntries, list[AttritionStep]]:
        """Return the entries and their attrition. After a fault, one made-up entry lets the other steps go on."""
        topic = topic_of("target", problems[0].target)
        if len({one.entries for one in self.study.cohort_problems}) > 1:
            topic += f", population {problems[0].population}"
        with self._step(topic, may_be_empty):
            rows = target_rows(self.db, problems, self.study.seed)
            entries, attrition = select_entries(self.db, rows, problems[0].entries, self.study.seed)
            extracted = f"{len(entries):,} entries of {attrition[-1].persons:,} persons are extracted"
            self._add("ok", topic, f"{len(rows):,} rows, of which {extracted}.")
            if repeats := len(rows) - len(rows.one_per_start()):
                remedy = "Each set counts once. Check that the cohort was not generated twice."
                self._add("warning", topic, f"{repeats:,} duplicate rows repeat a person and a start date. {remedy}")
            return entries, attrition
        return TargetEntries(**{key: np.ones(1, np.int64) for key in TargetEntries.__dataclass_fields__}), []

    def _populations(
        self,
        problems: list[CohortProblem],
        entries: TargetEntries,
        attrition: list[AttritionStep],
        outcomes: Mapping[str, Spans],
    ) -> list[bool | None]:
        """Return whether a model can be developed for each outcome of one population, or None if that is unknown."""
        first, competing, capture = problems[0], None, Capture(False, np.full(len(entries), np.inf))
        with self._step("competing event"):
            competing = competing_days(self.db, first, entries)
        if not attrition:
            return []
        with self._step("follow-up"):
            capture = capture_of(self.db, first, entries)
        trainable: list[bool | None] = []
        for problem in one_for_each(problems, "outcome"):
            if problem.outcome not in outcomes:
                trainable.append(None)
                continue
            days, is_survival = outcome_days(entries, outcomes[problem.outcome]), bool(first.survival)
            population = followed_population(entries, days, first.rules, attrition, capture, is_survival, competing)
            self.findings += population_findings(self.name, problem.key, population, self.study, self.protocol)
            trainable.append(not reason_to_skip(problem.key, population, self.study))
        return trainable

    def _covariates(self, problems: list[CohortProblem], entries: TargetEntries) -> None:
        source = Source(self.db, entries)
        for problem in one_for_each(with_those_of_existing(problems), "covariate_set"):
            topic, blocks = topic_of("covariates", problem.covariate_set), {}
            for chosen in covariates_of(problem):
                with self._step(f"covariates {chosen.label}"):
                    if (block := covariate_block(chosen, source)).fault:
                        raise InputError(block.fault)
                    blocks[chosen.label] = block
            if len(blocks) == len(problem.covariates):
                with self._step(topic):
                    distinct_ids(blocks)
                    self._add("ok", topic, "Every table and column that they need can be read.")
        in_study = [chosen for problem in problems for chosen in covariates_of(problem)]
        for wanted in (one for one in self.study.evaluation.characteristics if not is_of_the_entries(one)):
            with self._step(topic := f"evaluation {wanted.name}"):
                if needed := definition_of(wanted, in_study):
                    covariate_block(needed, source)
                    self._add("ok", topic, "Every table and column that it needs can be read.")
                else:
                    unsure = "It is no cohort, family or standard id, so a covariate must have this name."
                    self._add("warning", topic, f"{unsure} Check it, or give the covariate's id.")

    def _broken_rows(self) -> None:
        for broken in self.db.broken_rows:
            if broken_rows.is_accepted(self.db, broken):
                self._add("warning", "broken rows", f"{broken_rows.described(broken)} The study goes on despite them.")
        if reason := broken_rows.refusal(self.db):
            self._add("error", "broken rows", reason)
        elif not self.db.broken_rows:
            self._add("ok", "broken rows", "None were found among the rows that the study reads.")

    def _concepts(self) -> None:
        resolved = self.study.resolved()
        listed = [value for key in _CONCEPT_KEYS for value in json_values(resolved, key)]
        if not (wanted := {int(concept) for value in listed for concept in np.ravel(value)}):
            return None
        if absent := inspection.absent_concepts(self.db, wanted):
            shown = ", ".join(map(str, absent[:20])) + (" and more" if len(absent) > 20 else "")
            found = f"{len(absent)} of the study's {len(wanted)} are absent: {shown}. Records of them cannot be found."
            remedy = "Update the vocabulary, or check that the study can do without them."
            return self._add("warning", "concepts", f"{found} {remedy}")
        return self._add("ok", "concepts", f"The vocabulary has all {len(wanted)} of the study's concepts.")

    def _records(self) -> None:
        for domain in DOMAINS:
            if domain.table in self.db.tables and domain.concept in self.db.tables[domain.table].used:
                unmapped, total = inspection.unmapped_records(self.db, domain)
                share = f"{unmapped / max(total, 1):.1%} of {total:,} records are unmapped (concept 0)."
                if not total:
                    self._add("warning", domain.table, "It is empty. Fill it, or take it out of the study.")
                elif unmapped > _MANY_UNMAPPED * total:
                    self._add("warning", domain.table, f"{share} The study cannot see them: map their source codes.")
                else:
                    self._add("ok", domain.table, share)
