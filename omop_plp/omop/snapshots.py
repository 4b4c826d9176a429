"""A DuckDB file with only what a study needs."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp._utils.files import scratch_in
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.copying import copy_used
from omop_plp.omop.database.engines.duck import NO_SPACE
from omop_plp.omop.database.site import Site
from omop_plp.omop.extraction import persons_digest, read_dataset, reading, target_rows
from omop_plp.study.settings import CohortStudy, Study

log = logging.getLogger(__name__)


def write_snapshot(study: Study, site: Site, file: Path, threads: int) -> None:
    """The file appears only once the study is known to extract the same data from it."""
    if not isinstance(study, CohortStudy):
        raise InputError(
            "A snapshot is of an OMOP database, and this study is on a plain table. Copy the table itself."
        )
    if file.exists():
        raise InputError(f"{file} exists. Remove it, or give another name.")
    with _naming_a_full_disk(file), scratch_in(file.parent) as scratch, connect(site, threads) as db:
        partial = Path(scratch) / "snapshot.duckdb"
        log.info("Extracting, to learn what the study reads")
        rows = target_rows(study, db)
        original = read_dataset(study, db, rows)
        # Without a sample, those who fall out early come too, so that the attrition is the same.
        persons = np.unique(original.entries.subject_id if study.entries.sample_persons else rows.person)
        log.info(f"Copying the records of {len(persons):,} persons")
        with reading("the copy"):
            copy_used(db, db.upload(person_id=persons), persons_digest(study), partial, threads)
        with connect(Site(location=str(partial)), threads) as copied:
            copy = read_dataset(study, copied, target_rows(study, copied), threads)
        if any(copy.content_hash(name) != original.content_hash(name) for name in study.outcomes):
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
