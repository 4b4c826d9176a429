"""Reads a study's data from one database or table."""

from typing import TYPE_CHECKING

from omop_plp._utils.errors import InputError
from omop_plp.data.dataset import Dataset
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.site import FrameSite, Site
from omop_plp.study.document import Document
from omop_plp.study.settings import CohortStudy, Study, TableStudy
from omop_plp.study.table import TableColumns

if TYPE_CHECKING:
    import pandas as pd

from omop_plp._utils.cores import available_cores
from omop_plp.omop.database.site import Location, locate
from omop_plp.omop.extraction import read_dataset, target_rows
from omop_plp.workflows.load_study import StudyLike, load_study


def extract(study: StudyLike, database: Location) -> Dataset:
    """The target entries of one database, their covariates, and each outcome's population."""
    return extract_dataset(load_study(study), locate(database), available_cores())


def extract_dataset(study: Study, site: Site, threads: int) -> Dataset:
    if isinstance(study, TableStudy):
        from omop_plp.data.tabular.building import Notation, table_dataset

        return table_dataset(*_table_of(study, site), study, Notation(site.decimal_mark, site.date_format))
    assert isinstance(study, CohortStudy)
    with connect(site, threads) as db:
        return read_dataset(study, db, target_rows(study, db), threads)


def _table_of(study: TableStudy, site: Site) -> tuple["pd.DataFrame", str, TableColumns]:
    from omop_plp.data.tabular.files import read_delimited
    from omop_plp.omop.database.engines.duck import read_parquet

    rules = Document({}, "The site file").parse(TableColumns, study.table.model_dump() | site.table, ("table",))
    if isinstance(site, FrameSite):
        return site.frame.reset_index(drop=not any(site.frame.index.names)), site.location, rules
    if site.is_server:
        raise InputError("The study is on a plain table, and this location is a server. Give a CSV or Parquet file.")
    if site.path.suffix.lower() in (".parquet", ".pq"):
        return read_parquet(site.path), site.location, rules
    return read_delimited(site.path, [*rules.roles.values(), *(rules.predictors or ())]), site.location, rules
