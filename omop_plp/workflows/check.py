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
    population_findings,
    reason_to_skip,
    topic_of,
)
from omop_plp.workflows.designs import work_of
from omop_plp.workflows.engine_check import check_engine
from omop_plp.workflows.existing import with_existing
from omop_plp.workflows.extract import extract_datasets
from omop_plp.workflows.load_study import StudyLike, load_study
from omop_plp.workflows.protocol import Protocol, checked_protocol
from omop_plp.workflows.runner.plan import check_trainable


def check(
    study: StudyLike | None = None,
    databases: Mapping[str, Location] | None = None,
    *,
    engine: bool = False,
    parameters: int | None = None,
    auroc: float | None = None,
    event_rate: float | None = None,
) -> list[Finding]:
    """Find what would stop or weaken a study on each database. No matrix is extracted, and nothing is written.

    Parameters
    ----------
    study : path, str, dict or Study, optional
        The study, in any form that `load_study` takes. It may be left out if `engine` is set.
    databases : dict
        The location of each database, by the name that the results give it. `extract` lists the kinds of location.
        It may be left out if `event_rate` is given.
    engine : bool, default False
        Whether to run cases with known answers on each database's engine. They read none of its tables.
    parameters : int, optional
        The number of candidate parameters. With `auroc`, it adds the sample size that each population needs.
    auroc : float, optional
        The AUROC that the model is expected to have in new people.
    event_rate : float, optional
        The expected share of people with the outcome. It adds a sample size that depends on no database.

    Returns
    -------
    list of Finding
        Each has a `database`, a `topic`, a `text` and a `level`: `ok`, `warning`, or `error` if it would stop `run`.

    Examples
    --------
    >>> findings = plp.check("study.yaml", {"north": "north.duckdb"})
    >>> [finding.text for finding in findings if finding.level == "error"]
    []
    >>> {finding.level for finding in plp.check(databases={"north": "north.duckdb"}, engine=True)}
    {'ok'}
    >>> print(plp.check("study.yaml", parameters=24, auroc=0.89, event_rate=0.174)[-1].text)
    660 rows with 115 events are needed for 24 candidate parameters, ...
    """
    protocol = checked_protocol(parameters, auroc, event_rate)
    if study is None and (protocol or not engine):
        raise InputError("There is no study to check. Give one, or check only the engine with --engine.")
    loaded = None if study is None else load_study(study)
    if engine and not databases:
        raise InputError("There is no engine to check. Name a database, as in --db hospital=site.yaml.")
    if not databases and event_rate is None:
        raise InputError("There is nothing to check. Name a database or, for a sample size alone, give the event rate.")
    sites = named_sites(databases) if databases else {}
    findings = _check_study(loaded, sites, protocol) if loaded else []
    if engine:
        with silenced():
            findings += [finding for name, site in sites.items() for finding in check_engine(name, site)]
    return list(dict.fromkeys(findings))


def _check_study(loaded: Study, sites: Mapping[str, Site], protocol: Protocol | None) -> list[Finding]:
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
    if protocol and protocol.event_rate:
        of_study.append(Finding("The study", "ok", "sample size", protocol.needs(protocol.event_rate)[1]))
    check_site = _check_database if loaded.cohort_problems else _check_table
    with silenced():
        return of_study + [
            finding for name, site in sites.items() for finding in check_site(loaded, name, site, protocol)
        ]


def _check_database(study: Study, name: str, site: Site, protocol: Protocol | None) -> list[Finding]:
    try:
        db = connect(site, available_cores())
    except InputError as error:
        return [Finding(name, "error", "connection", str(error))]
    with db:
        return DatabaseCheck(study, name, db, protocol).run()


def _check_table(study: Study, name: str, site: Site, protocol: Protocol | None) -> list[Finding]:
    try:
        datasets = extract_datasets(study, site, threads=1)
    except InputError as error:
        return [Finding(name, "error", "table", str(error))]
    found, is_trainable = [], False
    for key, data in datasets.items():
        population, size = data.select(key.outcome), f"{len(data.entries):,} rows and {data.cells.width:,} covariates"
        unlabelled = f"Rows without an outcome: {len(data.entries) - len(population.rows):,}."
        found.append(Finding(name, "ok", topic_of("table", key.covariate_set), f"{size}. {unlabelled}"))
        found += population_findings(name, key, population, study, protocol)
        found += [Finding(name, "warning", "data", note) for note in data.notes]
        is_trainable |= not reason_to_skip(key, population, study)
    for one in with_existing(study)[1]:
        data = datasets[one.problem.key]
        if reason := one.model.reason_not_to_score(data, data.select(one.problem.outcome).rows):
            found.append(Finding(name, "error", f"existing model {one.asked.called}", reason))
    return list(dict.fromkeys(found if is_trainable else [*found, Finding(name, "error", "outcomes", NO_MODEL)]))
