"""Finds out whether a study can run on a database, before any long work."""

from collections.abc import Mapping

from omop_plp._utils.cores import available_cores
from omop_plp._utils.errors import InputError
from omop_plp._utils.progress import silenced
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.site import Location, Site
from omop_plp.study.study import Study
from omop_plp.workflows.arguments import named_sites
from omop_plp.workflows.database_check import (
    NO_MODEL,
    DatabaseCheck,
    Finding,
    population_finding,
    reason_to_skip,
    topic_of,
)
from omop_plp.workflows.designs import work_of
from omop_plp.workflows.existing import with_existing
from omop_plp.workflows.extract import extract_datasets
from omop_plp.workflows.load_study import StudyLike, load_study
from omop_plp.workflows.runner.plan import check_trainable


def check(study: StudyLike, databases: Mapping[str, Location]) -> list[Finding]:
    """Find what would stop or weaken a study on each database. No matrix is extracted, and nothing is written.

    Parameters
    ----------
    study : path, str, dict or Study
        The study, in any form that `load_study` takes.
    databases : dict
        The location of each database, by the name that the results give it. `extract` lists the kinds of location.

    Returns
    -------
    list of Finding
        Each has a `database`, a `topic`, a `text` and a `level`: `ok`, `warning`, or `error` if it would stop `run`.

    Examples
    --------
    >>> findings = plp.check("study.yaml", {"north": "north.duckdb"})
    >>> [finding.text for finding in findings if finding.level == "error"]
    []
    """
    loaded, sites = load_study(study), named_sites(databases)
    work = work_of(loaded)
    if work.development:
        check_trainable(work.development, len(sites))
    wanted = {one.key for part in (work.development, work.validation) if part for one in part.problems}
    loaded = loaded.of_problems([one for one in loaded.problems if one.key in wanted])
    loaded = with_existing(loaded)[0]
    of_study = [
        Finding("The study", "warning" if topic == "skipped" else "ok", topic, text)
        for topic, text in work.origin.account()
    ]
    check_site = _check_database if loaded.cohort_problems else _check_table
    with silenced():
        return of_study + [finding for name, site in sites.items() for finding in check_site(loaded, name, site)]


def _check_database(study: Study, name: str, site: Site) -> list[Finding]:
    try:
        db = connect(site, available_cores())
    except InputError as error:
        return [Finding(name, "error", "connection", str(error))]
    with db:
        return DatabaseCheck(study, name, db).run()


def _check_table(study: Study, name: str, site: Site) -> list[Finding]:
    try:
        datasets = extract_datasets(study, site, threads=1)
    except InputError as error:
        return [Finding(name, "error", "table", str(error))]
    found, is_trainable = [], False
    for key, data in datasets.items():
        population, size = data.select(key.outcome), f"{len(data.entries):,} rows and {data.cells.width:,} covariates"
        unlabelled = f"Rows without an outcome: {len(data.entries) - len(population.rows):,}."
        found.append(Finding(name, "ok", topic_of("table", key.covariate_set), f"{size}. {unlabelled}"))
        found.append(population_finding(name, key, population, study))
        found += [Finding(name, "warning", "data", note) for note in data.notes]
        is_trainable |= not reason_to_skip(key, population, study)
    return list(dict.fromkeys(found if is_trainable else [*found, Finding(name, "error", "outcomes", NO_MODEL)]))
