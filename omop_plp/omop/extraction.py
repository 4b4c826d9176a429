"""From a study and a database to a dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import digest
from omop_plp.data.dataset import CohortDataset
from omop_plp.data.entries import OutcomeDays, TargetEntries
from omop_plp.data.leaving import Capture
from omop_plp.omop.cohorts.build import cohort_rows, competing_rows
from omop_plp.omop.cohorts.capture import read_capture
from omop_plp.omop.cohorts.entries import outcome_days, select_entries
from omop_plp.omop.cohorts.spans import Spans
from omop_plp.omop.covariates.assembly import side_by_side
from omop_plp.omop.covariates.blocks import Block
from omop_plp.omop.covariates.custom import CohortCovariate, Custom
from omop_plp.omop.covariates.settings import Covariates
from omop_plp.omop.covariates.source import Source
from omop_plp.omop.database.base import Database, QueryFailed
from omop_plp.omop.database.broken_rows import counting_broken_rows, require_accepted
from omop_plp.study.settings import CohortStudy, Study


def target_rows(study: CohortStudy, db: Database) -> Spans:
    if db.snapshot_of not in (None, persons_digest(study)):
        raise InputError(
            "This snapshot holds only the persons of another target cohort or entries. Make one for this study."
        )
    needs_end = "cohort_end" in (study.population.start_anchor, study.population.end_anchor) or any(
        chosen.name == "time_in_cohort" for chosen in covariates_of(study)
    )
    with reading("the target cohort"), counting_broken_rows(db, "the target cohort", needs_end):
        return cohort_rows(db, study.target)


def outcome_rows(study: CohortStudy, db: Database, name: str) -> Spans:
    with counting_broken_rows(db, f"the outcome '{name}'"):
        return cohort_rows(db, study.outcomes[name])


def competing_days(study: CohortStudy, db: Database, entries: TargetEntries) -> OutcomeDays | None:
    if not (study.survival and study.survival.competing):
        return None
    with counting_broken_rows(db, "the competing event"):
        return outcome_days(entries, competing_rows(db, study.survival.competing))


def capture_of(study: CohortStudy, db: Database, entries: TargetEntries) -> Capture:
    if not study.outcomes:
        return Capture(False, np.full(len(entries), np.inf))
    with counting_broken_rows(db, "the ends of the observation periods", only=["death"]):
        return read_capture(db, entries, study.population)


def covariate_block(chosen: Covariates, source: Source) -> Block:
    needs_end = isinstance(chosen, CohortCovariate) and chosen.window[0] is not None
    # Not the label, whose window would put digits in a cause.
    purpose = f"the covariate '{chosen.called}'" if isinstance(chosen, Custom) else "the covariates"
    with counting_broken_rows(source.db, purpose, needs_end):
        return chosen.build(source)


def read_dataset(study: CohortStudy, db: Database, target: Spans, threads: int = 1) -> CohortDataset:
    with reading(None):
        entries, attrition = select_entries(db, target, study.entries, study.seed)
        db.persons = db.upload(person_id=entries.subject_id[changes(entries.subject_id)])
    outcomes = {}
    for name in study.outcomes:
        with reading(f"the outcome '{name}'"):
            outcomes[name] = outcome_days(entries, outcome_rows(study, db, name))
    with reading("the competing event"):
        competing = competing_days(study, db, entries)
    with reading("the ends of the observation periods"):
        capture = capture_of(study, db, entries)
    source, blocks = Source(db, entries), {}
    for chosen in covariates_of(study):
        with reading(f"the covariates '{chosen.label}'"):
            blocks[chosen.label] = covariate_block(chosen, source)
    require_accepted(db)
    if empty := [label for label, block in blocks.items() if not len(block.ids)]:
        db.note(f"No entry has any of these covariates: {'; '.join(empty)}. Check that their tables are filled.")
    return CohortDataset(
        cells=side_by_side([block.cells for block in blocks.values()], threads),
        entries=entries,
        covariate_ids=distinct_ids(blocks),
        covariate_names=[name for block in blocks.values() for name in block.names],
        absent_is_missing=np.concatenate(
            [np.full(len(block.ids), block.absent_is_missing) for block in blocks.values()]
        ),
        covariate_definitions=[chosen.as_entry() for chosen in covariates_of(study)],
        outcomes=outcomes,
        rules=study.population,
        entry_attrition=attrition,
        notes=db.notes,
        broken_rows=db.broken_rows,
        capture=capture,
        is_survival=bool(study.survival),
        competing=competing,
    )


def covariates_of(study: Study) -> tuple[Covariates, ...]:
    return cast(tuple[Covariates, ...], study.covariates) if isinstance(study, CohortStudy) else ()


def persons_digest(study: CohortStudy) -> str:
    """Of the settings that decide whose records a study reads."""
    rules = study.entries.model_dump(mode="json", exclude_defaults=True)
    sample = (rules, study.entries.sample_persons and study.seed) if rules else None
    return digest(study.target.model_dump(mode="json", exclude_defaults=True), sample)


@contextmanager
def reading(what: str | None) -> Iterator[None]:
    """Says which part of the study a fault belongs to."""
    try:
        yield
    except QueryFailed as error:
        advice = "Check its SQL, if it has any, and that the tables have the CDM's columns and types."
        raise InputError(f"A query{f' for {what}' if what else ''} failed ({error}). {advice}") from None
    except InputError as error:
        raise InputError(f"For {what}: {error}" if what else str(error)) from None


def distinct_ids(blocks: dict[str, Block]) -> np.ndarray:
    ids = np.concatenate([block.ids for block in blocks.values()])
    ordered = np.sort(ids)
    if len(repeated := ordered[~changes(ordered)]):
        shared = repeated[0]
        one, other, *_ = (label for label, block in blocks.items() if shared in block.ids)
        raise InputError(f"The covariate id {shared} comes from both {one} and {other}. Give one of them another id.")
    return ids
