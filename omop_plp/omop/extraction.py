"""Reads the datasets of a study's problems from a database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

import numpy as np

from omop_plp._utils.arrays import changes, sorted_distinct
from omop_plp._utils.errors import InputError
from omop_plp._utils.grouping import grouped
from omop_plp._utils.hashing import digest
from omop_plp.data.characteristics import among_covariates
from omop_plp.data.dataset import CohortDataset
from omop_plp.data.entries import AttritionStep, OutcomeDays, TargetEntries
from omop_plp.data.leaving import Capture
from omop_plp.data.row_values import RowValues
from omop_plp.omop.characteristics import is_of_the_entries, read_characteristic
from omop_plp.omop.cohorts.build import build_together, cohort_rows, competing_rows
from omop_plp.omop.cohorts.capture import read_capture
from omop_plp.omop.cohorts.entries import NoEntries, outcome_days, select_entries
from omop_plp.omop.cohorts.spans import Spans
from omop_plp.omop.covariates.assembly import side_by_side
from omop_plp.omop.covariates.blocks import Block
from omop_plp.omop.covariates.custom import Custom
from omop_plp.omop.covariates.settings import Covariates
from omop_plp.omop.covariates.source import Source
from omop_plp.omop.database.base import Database, QueryFailed
from omop_plp.omop.database.broken_rows import counting_broken_rows, require_accepted
from omop_plp.study.characteristics import Characteristic
from omop_plp.study.model_key import DEFAULT_NAME, ProblemKey
from omop_plp.study.problem import CohortProblem


def target_rows(db: Database, problems: Sequence[CohortProblem], seed: int) -> Spans:
    """Return the rows of the target cohort that these problems share."""
    first = problems[0]
    if db.snapshot_of is not None and persons_digest(first, seed) not in db.snapshot_of.split(","):
        raise InputError(
            "This snapshot holds only the persons of another target cohort or entries. Make one for this study."
        )
    needs_end = any(
        "cohort_end" in (problem.rules.start_anchor, problem.rules.end_anchor)
        or any(chosen.name == "time_in_cohort" for chosen in problem.covariates)
        for problem in problems
    )
    purpose = "the target cohort" if first.target == DEFAULT_NAME else f"the target '{first.target}'"
    with reading(purpose), counting_broken_rows(db, purpose, needs_end):
        return cohort_rows(db, first.target_cohort)


def outcome_rows(db: Database, problem: CohortProblem) -> Spans:
    assert problem.outcome_cohort
    with counting_broken_rows(db, f"the outcome '{problem.outcome}'"):
        return cohort_rows(db, problem.outcome_cohort)


def competing_days(db: Database, problem: CohortProblem, entries: TargetEntries) -> OutcomeDays | None:
    if not (problem.survival and problem.survival.competing):
        return None
    with counting_broken_rows(db, "the competing event"):
        return outcome_days(entries, competing_rows(db, problem.survival.competing))


def capture_of(db: Database, problem: CohortProblem, entries: TargetEntries) -> Capture:
    if not problem.outcome_cohort:
        return Capture(False, np.full(len(entries), np.inf))
    with counting_broken_rows(db, "the ends of the observation periods", only=["death"]):
        return read_capture(db, entries, problem.rules)


def covariate_block(chosen: Covariates, source: Source) -> Block:
    needs_end = bool(getattr(chosen, "cohort", None) and chosen.window and chosen.window[0] is not None)
    # Not the label, whose window would put digits in a cause.
    purpose = f"the covariate '{chosen.called}'" if isinstance(chosen, Custom) else "the covariates"
    with counting_broken_rows(source.db, purpose, needs_end):
        return chosen.build(source)


def by_target(problems: Sequence[CohortProblem]) -> list[list[CohortProblem]]:
    """Return the problems in groups that have the same entries."""
    return list(grouped(problems, lambda one: (one.target, one.entries)).values())


def population_key(problem: CohortProblem) -> str:
    """Return what is equal for the problems of one target whose entries are followed in the same way."""
    return problem.model_dump_json(include={"population", "survival"})


def read_datasets(
    db: Database,
    problems: Sequence[CohortProblem],
    seed: int,
    threads: int = 1,
    targets: Sequence[Spans] = (),
    characteristics: Sequence[Characteristic] = (),
) -> dict[ProblemKey, CohortDataset]:
    """Return each problem's dataset. Each cohort is read once, and each covariate family once for each target.

    A problem whose target has no entries is left out, unless that is so for all of them.
    `targets` are the rows of each group of `by_target`, if they have been read already.
    """
    groups = by_target(problems)
    targets = targets or [target_rows(db, group, seed) for group in groups]
    selected, empty = [], []
    for group, rows in zip(groups, targets, strict=True):
        try:
            with reading(None if group[0].target == DEFAULT_NAME else f"the target '{group[0].target}'"):
                selected.append((group, *select_entries(db, rows, group[0].entries, seed)))
        except NoEntries as error:
            empty.append(error)
    if not selected:
        raise empty[0]
    with reading(None):
        db.persons = db.upload(
            person_id=sorted_distinct(np.concatenate([entries.subject_id for _, entries, _ in selected]))
        )
    build_together(db, [one.outcome_cohort for one in problems])
    outcomes = {}
    for name, problem in {one.outcome: one for one in problems if one.outcome_cohort}.items():
        with reading(f"the outcome '{name}'"):
            outcomes[name] = outcome_rows(db, problem)
    datasets: dict[ProblemKey, CohortDataset] = {}
    for group, entries, attrition in selected:
        days = {
            one.outcome: outcome_days(entries, outcomes[one.outcome])
            for one in one_for_each(group, "outcome")
            if one.outcome_cohort
        }
        datasets |= _datasets_of_a_target(db, group, entries, attrition, days, threads, characteristics)
    require_accepted(db)
    return datasets


def _datasets_of_a_target(
    db: Database,
    problems: list[CohortProblem],
    entries: TargetEntries,
    attrition: list[AttritionStep],
    outcomes: dict[str, OutcomeDays],
    threads: int,
    characteristics: Sequence[Characteristic],
) -> dict[ProblemKey, CohortDataset]:
    populations: dict[str, dict[str, Any]] = {}
    for key, (problem, *_) in grouped(problems, population_key).items():
        with reading("the competing event"):
            competing = competing_days(db, problem, entries)
        with reading("the ends of the observation periods"):
            capture = capture_of(db, problem, entries)
        populations[key] = {
            "rules": problem.rules,
            "capture": capture,
            "competing": competing,
            "is_survival": bool(problem.survival),
        }
    source, built, by_set = Source(db, entries), list[tuple[Covariates, Block]](), dict[str, CohortDataset]()
    for problem in one_for_each(problems, "covariate_set"):
        blocks = {}
        for chosen in covariates_of(problem):
            if not (found := [block for other, block in built if other == chosen]):
                with reading(f"the covariates '{chosen.label}'"):
                    built.append((chosen, covariate_block(chosen, source)))
            blocks[chosen.label] = found[0] if found else built[-1][1]
        if empty := [label for label, block in blocks.items() if not (len(block.ids) or block.fault)]:
            db.note(f"No entry has any of these covariates: {'; '.join(empty)}. Check that their tables are filled.")
        by_set[problem.covariate_set] = CohortDataset(
            cells=side_by_side([block.cells for block in blocks.values()], threads),
            entries=entries,
            covariate_ids=distinct_ids(blocks),
            covariate_names=[name for block in blocks.values() for name in block.names],
            absent_is_missing=np.concatenate([np.full(len(one.ids), one.absent_is_missing) for one in blocks.values()]),
            definitions=[chosen.stored() for chosen in problem.covariates],
            origins=np.repeat(np.arange(len(blocks)), [len(block.ids) for block in blocks.values()]),
            outcomes=outcomes,
            entry_attrition=attrition,
            term_faults=[block.fault for block in blocks.values() if block.fault],
            notes=db.notes,
            broken_rows=db.broken_rows,
            **populations[population_key(problem)],
        )

    def build(chosen: Covariates) -> Block:
        return next((block for other, block in built if other == chosen), None) or covariate_block(chosen, source)

    def among_extracted(name: str) -> RowValues | None:
        return next(filter(None, (among_covariates(data, name) for data in by_set.values())), None)

    described = {}
    for wanted in (one for one in characteristics if not is_of_the_entries(one)):
        with reading(f"'{wanted.name}' in the study's evaluation"):
            described[wanted] = read_characteristic(wanted, [one for one, _ in built], build, among_extracted)
    by_set = {name: replace(data, characteristics=described) for name, data in by_set.items()}
    datasets: dict[ProblemKey, CohortDataset] = {}
    for (name, key), own in grouped(problems, lambda one: (one.covariate_set, population_key(one))).items():
        datasets |= dict.fromkeys((one.key for one in own), replace(by_set[name], **populations[key]))
    return datasets


def one_for_each(problems: Sequence[CohortProblem], part: str) -> list[CohortProblem]:
    """Return one problem for each name that this part has."""
    return list({getattr(one, part): one for one in problems}.values())


def covariates_of(problem: CohortProblem) -> tuple[Covariates, ...]:
    return cast(tuple[Covariates, ...], problem.covariates)


def persons_digest(problem: CohortProblem, seed: int) -> str:
    """Return a digest of the settings that decide whose records a problem reads."""
    rules = problem.entries.model_dump(mode="json", exclude_defaults=True)
    sample = (rules, problem.entries.sample_persons and seed) if rules else None
    return digest(problem.target_cohort.model_dump(mode="json", exclude_defaults=True), sample)


@contextmanager
def reading(what: str | None) -> Iterator[None]:
    """Name this part of the study in any error that the block raises."""
    try:
        yield
    except QueryFailed as error:
        advice = "Check its SQL, if it has any, and that the tables have the CDM's columns and types."
        raise InputError(f"A query{f' for {what}' if what else ''} failed ({error}). {advice}") from None
    except InputError as error:
        error.args = (f"For {what}: {error}" if what else str(error),)
        raise


def distinct_ids(blocks: dict[str, Block]) -> np.ndarray:
    ids = np.concatenate([block.ids for block in blocks.values()])
    ordered = np.sort(ids)
    if len(repeated := ordered[~changes(ordered)]):
        shared = repeated[0]
        one, other, *_ = (label for label, block in blocks.items() if shared in block.ids)
        raise InputError(f"The covariate id {shared} comes from both {one} and {other}. Give one of them another id.")
    return ids
