"""Reads a study's data from one database or table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from omop_plp._utils.cores import available_cores
from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.grouping import grouped
from omop_plp.data.characteristics import require_characteristics
from omop_plp.data.dataset import Dataset, Extraction
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.site import FrameSite, Location, Site, locate
from omop_plp.omop.extraction import read_datasets
from omop_plp.study.document import Document
from omop_plp.study.model_key import ProblemKey
from omop_plp.study.problem import TableProblem, with_those_of_existing
from omop_plp.study.study import SHARED_BY_PROBLEMS, Study
from omop_plp.study.table import TableColumns
from omop_plp.workflows.existing import with_existing
from omop_plp.workflows.extracted import ExtractedSite
from omop_plp.workflows.load_study import StudyLike, load_study

if TYPE_CHECKING:
    import pandas as pd


def extract(
    study: StudyLike,
    database: Location,
    *,
    target: str | None = None,
    population: str | None = None,
    covariate_set: str | None = None,
    outcome: str | None = None,
) -> Dataset:
    """Read the target entries of one database, their covariates, and each outcome's population.

    Parameters
    ----------
    study : path, str, dict or Study
        The study, in any form that `load_study` takes.
    database : path, str, Site or DataFrame
        A DuckDB file, a folder or zip of OMOP tables, a database URL, a site file, or a plain table.
    target, population, covariate_set : str, optional
        Which one to extract. Each is needed only if the study has several.
    outcome : str, optional
        The only outcome to extract. It is needed if the outcomes have different `entries`, `survival` or `table`.

    Returns
    -------
    Dataset
        The data, in memory. They are patient data.

    Examples
    --------
    >>> data = plp.extract("study.yaml", "north.duckdb")
    >>> data.matrix.shape == (len(data.rows), len(data.covariates))
    True
    """
    loaded = with_existing(load_study(study))[0]
    problems = loaded.problems
    wanted = {"target": target, "population": population, "covariate_set": covariate_set, "outcome": outcome}
    for part, name in wanted.items():
        names = list(dict.fromkeys(getattr(one, part) for one in problems))
        are_alike = len({one.model_dump_json(include=set(SHARED_BY_PROBLEMS)) for one in problems}) == 1
        if name is None and len(names) > 1 and not (part == "outcome" and are_alike):
            raise InputError(f"The study has the {part}s {', '.join(names)}. Pick one, as in {part}={names[0]!r}.")
        if name not in (None, *names):
            raise InputError(f"The study has no problem with the {part} '{name}'. {suggest(name, names)}")
        problems = [one for one in problems if name in (None, getattr(one, part))]
    site = locate(database)
    datasets = extract_datasets(loaded.of_problems(problems), site, available_cores())
    # One dataset serves every outcome, and each outcome may have its own existing models.
    existing = {name: one for data in datasets.values() for name, one in data.existing.items()}
    extraction = Extraction(problems, loaded.seed, site.min_cell_count, loaded.evaluation.characteristics)
    return replace(datasets[problems[0].key], existing=existing, extraction=extraction)


def extract_datasets(study: Study, site: Site, threads: int) -> Mapping[ProblemKey, Dataset]:
    datasets = site.datasets_for(study) if isinstance(site, ExtractedSite) else _with_existing(study, site, threads)
    for data in {id(one.cells): one for one in datasets.values()}.values():
        require_characteristics(data, study.evaluation)
    return datasets


def _with_existing(study: Study, site: Site, threads: int) -> Mapping[ProblemKey, Dataset]:
    found = _read(study.of_problems(with_those_of_existing(study.problems)), site, threads)
    datasets = {one.key: found[one.key] for one in study.problems if one.key in found}
    for problem in (one for one in study.problems if one.existing and one.key in found):
        existing = {name: found[one.key] for name, one in problem.of_existing().items()}
        datasets[problem.key] = replace(found[problem.key], existing=existing)
    return datasets


def _read(study: Study, site: Site, threads: int) -> Mapping[ProblemKey, Dataset]:
    wanted = study.evaluation.characteristics
    if study.cohort_problems:
        with connect(site, threads) as db:
            return read_datasets(db, study.cohort_problems, study.seed, threads, characteristics=wanted)
    from omop_plp.data.tabular.building import Notation, table_dataset

    datasets: dict[ProblemKey, Dataset] = {}
    problems = [one for one in study.problems if isinstance(one, TableProblem)]
    for own in grouped(problems, lambda one: one.model_dump_json(exclude={"covariate_set", "columns"})).values():
        whole = table_dataset(*_table_of(own[0], site), own[0], Notation(site.decimal_mark, site.date_format), wanted)
        datasets |= {one.key: whole.only_columns(one.columns) for one in own}
    return datasets


def _table_of(problem: TableProblem, site: Site) -> tuple["pd.DataFrame", str, TableColumns]:
    from omop_plp.data.tabular.files import FileOptions, read_table_file
    from omop_plp.omop.database.engines.duck import read_parquet

    rules = Document({}, "The site file").parse(TableColumns, problem.table.model_dump() | site.table, ("table",))
    if isinstance(site, FrameSite):
        return site.frame.reset_index(drop=not any(site.frame.index.names)), site.location, rules
    if site.is_server:
        raise InputError("The study is on a plain table, and this location is a server. Give a file, such as a CSV.")
    if site.path.suffix.lower() in (".parquet", ".pq"):
        return read_parquet(site.path), site.location, rules
    options = FileOptions(site.encoding, site.sheet, site.ignore_labels, site.catalog_path)
    return read_table_file(site.path, rules, options), site.location, rules
