"""A DuckDB file with only what a study needs."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from omop_plp._utils.arrays import sorted_distinct
from omop_plp._utils.errors import InputError
from omop_plp._utils.files import scratch_in
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.copying import copy_used
from omop_plp.omop.database.engines.duck import NO_SPACE
from omop_plp.omop.database.site import Site
from omop_plp.omop.extraction import by_target, persons_digest, read_datasets, reading, target_rows
from omop_plp.study.study import Study

log = logging.getLogger(__name__)


def write_snapshot(study: Study, site: Site, file: Path, threads: int) -> None:
    """Write the snapshot. The file appears only once the study is known to extract the same data from it."""
    if not (problems := study.cohort_problems):
        raise InputError(
            "A snapshot is of an OMOP database, and this study is on a plain table. Copy the table itself."
        )
    if file.exists():
        raise InputError(f"{file} exists. Remove it, or give another name.")
    with _naming_a_full_disk(file), scratch_in(file.parent) as scratch, connect(site, threads) as db:
        partial = Path(scratch) / "snapshot.duckdb"
        log.info("Extracting, to learn what the study reads")
        groups = by_target(problems)
        targets = [target_rows(db, group, study.seed) for group in groups]
        original = read_datasets(db, problems, study.seed, threads, targets, study.evaluation.characteristics)
        for fault in (fault for data in original.values() for fault in data.term_faults):
            raise InputError(fault)
        # Without a sample, those who fall out early come too, so that the attrition is the same.
        wanted = [
            original[first.key].entries.subject_id
            if first.entries.sample_persons and first.key in original
            else rows.person
            for (first, *_), rows in zip(groups, targets, strict=True)
        ]
        persons, digests = (
            sorted_distinct(np.concatenate(wanted)),
            [persons_digest(one[0], study.seed) for one in groups],
        )
        log.info(f"Copying the records of {len(persons):,} persons")
        with reading("the copy"):
            copy_used(db, db.upload(person_id=persons), ",".join(digests), partial, threads)
        with connect(Site(location=str(partial)), threads) as copied:
            copy = read_datasets(copied, problems, study.seed, threads, (), study.evaluation.characteristics)
        for fault in (fault for data in copy.values() for fault in data.term_faults):
            raise InputError(f"A snapshot holds only the persons of the target cohort. {fault}")
        if any(data.content_hash(key.outcome) != original[key].content_hash(key.outcome) for key, data in copy.items()):
            raise InputError(
                "The study gives other data on the copy, so no snapshot was written. Check that nothing is writing to "
                "the database, and that the study's own SQL reads no persons beyond the target cohort."
            )
        partial.replace(file)


@contextmanager
def _naming_a_full_disk(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in NO_SPACE:
            raise
        raise OSError(
            f"No snapshot was written to {file}, because the disk is full or a quota was reached "
            f"({os.strerror(error.errno)}). Free some space there and in {tempfile.gettempdir()}, or give another place"
        ) from None
