"""From a study and a database to a dataset."""

from typing import cast

import numpy as np

from omop_plp.cdm.connect import connect
from omop_plp.cdm.database import QueryFailed
from omop_plp.cdm.site import Site
from omop_plp.cohorts.build import cohort_rows
from omop_plp.cohorts.entries import outcome_days, select_entries
from omop_plp.cohorts.spans import changes
from omop_plp.covariates.assembly import side_by_side
from omop_plp.covariates.settings import CovariateSet
from omop_plp.covariates.source import Source
from omop_plp.dataset.dataset import Dataset
from omop_plp.errors import InputError
from omop_plp.study.settings import Study


def extract_dataset(study: Study, site: Site, threads: int) -> Dataset:
    covariate_sets = cast(tuple[CovariateSet, ...], study.covariates)
    try:
        with connect(site, threads) as db:
            entries, attrition = select_entries(db, cohort_rows(db, study.target), study.entries, study.seed)
            persons = db.upload(person_id=entries.subject_id[changes(entries.subject_id)])
            outcomes = {
                name: outcome_days(entries, cohort_rows(db, cohort, persons)) for name, cohort in study.outcomes.items()
            }
            entries_table = db.upload(
                row_id=np.arange(len(entries), dtype=np.int32),
                person_id=entries.subject_id,
                index_day=entries.index_day,
            )
            source = Source(db, entries, entries_table)
            blocks = [chosen.family.build(source, chosen.request) for chosen in covariate_sets]
    except QueryFailed as error:
        raise InputError(f"A query failed: {error}. Check that the tables have the CDM's column types.") from None
    return Dataset(
        cells=side_by_side([block.cells for block in blocks]),
        entries=entries,
        covariate_ids=np.concatenate([block.ids for block in blocks]),
        covariate_names=[name for block in blocks for name in block.names],
        covariate_definitions=[chosen.as_entry() for chosen in covariate_sets],
        outcomes=outcomes,
        rules=study.population,
        entry_attrition=attrition,
    )
