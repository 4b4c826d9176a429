"""From a study and a database to a dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import digest
from omop_plp.data.dataset import CohortDataset
from omop_plp.data.leaving import Capture
from omop_plp.omop.cohorts.build import cohort_rows, competing_rows
from omop_plp.omop.cohorts.capture import read_capture
from omop_plp.omop.cohorts.entries import outcome_days, select_entries
from omop_plp.omop.cohorts.spans import Spans
from omop_plp.omop.covariates.assembly import side_by_side
from omop_plp.omop.covariates.blocks import Block
from omop_plp.omop.covariates.settings import Covariates
from omop_plp.omop.covariates.source import Source
from omop_plp.omop.database.base import Database, QueryFailed
from omop_plp.study.settings import CohortStudy, Study

if TYPE_CHECKING:
    pass


def target_rows(study: CohortStudy, db: Database) -> Spans:
    if db.snapshot_of not in (None, persons_digest(study)):
        raise InputError(
            "This snapshot holds only the persons of another target cohort or entries. Make one for this study."
        )
    with reading("the target cohort"):
        return cohort_rows(db, study.target)


def read_dataset(study: CohortStudy, db: Database, target: Spans, threads: int = 1) -> CohortDataset:
    with reading(None):
        entries, attrition = select_entries(db, target, study.entries, study.seed)
        db.persons = db.upload(person_id=entries.subject_id[changes(entries.subject_id)])
    outcomes = {}
    for name, cohort in study.outcomes.items():
        with reading(f"the outcome '{name}'"):
            outcomes[name] = outcome_days(entries, cohort_rows(db, cohort))
    competing = None
    if study.survival and (definition := study.survival.competing):
        with reading("the competing event"):
            competing = outcome_days(entries, competing_rows(db, definition))
    capture = Capture(False, np.full(len(entries), np.inf))
    if study.outcomes:
        with reading("the ends of the observation periods"):
            capture = read_capture(db, entries, study.population)
    source, blocks = Source(db, entries), {}
    for chosen in covariates_of(study):
        with reading(f"the covariates '{chosen.label}'"):
            blocks[chosen.label] = chosen.build(source)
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
