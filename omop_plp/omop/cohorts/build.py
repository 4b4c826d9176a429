"""Builds the rows of a cohort from any kind of definition."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from omop_plp._utils.errors import InputError
from omop_plp.omop.cohorts.rules import RuleCompiler, record_concept_set
from omop_plp.omop.cohorts.shared_scans import narrowed_tables
from omop_plp.omop.cohorts.spans import Spans
from omop_plp.omop.cohorts.subsets import subset_sql
from omop_plp.omop.database.base import Database, MissingTable
from omop_plp.omop.database.domains import DATED_TABLES
from omop_plp.omop.database.engines.transcript import Transcript
from omop_plp.omop.database.reads import CohortRead, Reads
from omop_plp.omop.database.scripts import USUAL_PARAMETERS, Script
from omop_plp.omop.database.site import Site
from omop_plp.omop.database.templates import day_number_sql, template
from omop_plp.study.cohort import (
    AtlasCohort,
    Cohort,
    FileCohort,
    RuleCohort,
    SqlCohort,
    SubsetCohort,
    TableCohort,
    base_cohorts,
    json_values,
)

# A server holds the working memory of all the cohorts in a statement until it ends.
_COHORTS_AT_ONCE = 25


def cohort_rows(db: Database, cohort: Cohort) -> Spans:
    """Return a cohort's rows. Once `db.persons` is set, the rows of other persons may be left out."""
    if isinstance(cohort, FileCohort):
        return _file_rows(cohort, db.site)
    # One cohort can be the target or a covariate of many problems, and ATLAS's scripts are slow.
    if isinstance(cohort, AtlasCohort) and _key(db, cohort) in db.built_cohorts:
        return db.built_cohorts[_key(db, cohort)]
    with db.deep_queries():
        # Compiling records what the cohort reads, so a YAML cohort is compiled even if it has been built.
        sql = cohort_sql(db, cohort)
    if isinstance(cohort, RuleCohort):
        build_together(db, [cohort])
        if _key(db, cohort) in db.built_cohorts:
            return db.built_cohorts[_key(db, cohort)]
    with db.deep_queries():
        rows = _fetch(db, sql)
    if isinstance(cohort, AtlasCohort):
        db.built_cohorts[_key(db, cohort)] = rows
    return rows


def build_together(db: Database, cohorts: Iterable[Cohort | None]) -> None:
    """Build the YAML cohorts among these with one scan of each table, and keep their rows for `cohort_rows`.

    If that fails, nothing is kept. `cohort_rows` then builds each alone, and the error names the one at fault.
    """
    by_key = {_key(db, one): one for one in cohorts if isinstance(one, RuleCohort)}
    unbuilt = [cohort for key, cohort in by_key.items() if key not in db.built_cohorts]
    # A warehouse reads only the columns that it needs, and may have nowhere to keep a derived table.
    if db.is_distant:
        return
    reads = db.reads
    for first in range(0, len(unbuilt), _COHORTS_AT_ONCE):
        db.reads = Reads()
        with suppress(InputError), db.deep_queries():
            _build_in_one_statement(db, unbuilt[first : first + _COHORTS_AT_ONCE])
    db.reads = reads


def _build_in_one_statement(db: Database, cohorts: list[RuleCohort]) -> None:
    narrowed = narrowed_tables(db, cohorts)
    queries = [db.translated(RuleCompiler(db, cohort, narrowed).unmerged_sql()) for cohort in cohorts]
    sql = " UNION ALL ".join(f"SELECT {place} AS place, c.* FROM ({query}) c" for place, query in enumerate(queries))
    places, *columns = db.arrays(sql, place="int32", subject_id="int64", start_day="int32", end_day="int32").values()
    for place, cohort in enumerate(cohorts):
        rows = Spans.sorted(*(column[places == place] for column in columns))
        db.built_cohorts[_key(db, cohort)] = rows.merged() if cohort.merge_overlaps else rows


def _key(db: Database, cohort: Cohort) -> tuple[str, str | None]:
    return cohort.model_dump_json(), db.persons


def competing_rows(db: Database, cohort: Cohort | Literal["death"]) -> Spans:
    """Return the rows of a competing event. "death" gives every recorded death, even one outside observation."""
    if not isinstance(cohort, str):
        return cohort_rows(db, cohort)
    deaths = (
        f"(SELECT person_id, death_date AS cohort_start_date FROM {db.table('death', 'person_id', 'death_date')} d)"
    )
    return _fetch(db, _stored_rows(db, deaths, None, "person_id", None))


def cohort_sql(db: Database, cohort: Cohort) -> str:
    """Return a query for the `subject_id`, `start_day` and `end_day` of a cohort's rows."""
    if isinstance(cohort, RuleCohort):
        return RuleCompiler(db, cohort).sql()
    if isinstance(cohort, SubsetCohort):
        return subset_sql(db, cohort, cohort_sql(db, cohort.cohort), lambda other: _other_cohort_sql(db, other))
    if isinstance(cohort, FileCohort):
        if isinstance(db, Transcript):
            raise InputError(
                "A file of cohort rows cannot go into the script. Load it into a cohort table, and name that."
            )
        return uploaded_sql(db, _file_rows(cohort, db.site))
    if isinstance(cohort, TableCohort):
        table = db.cohort_table(cohort.table)
        db.reads.cohorts.append(CohortRead(cohort.table, table, cohort.id, "subject_id", "cohort_end_date"))
        return _stored_rows(db, table, cohort.id)
    script = _script(cohort, db.text)
    result = script.run(db)
    if isinstance(cohort, AtlasCohort):
        _record_concept_sets(db, cohort, script.tables.get("#codesets"))
        return _stored_rows(db, result, None)
    given = _given_rows(db, result, db.column_names(result), cohort.id, "The cohort's SQL")
    db.reads.cohorts.append(given)
    return _stored_rows(db, given.sql, given.cohort_id, given.person, given.end)


def uploaded_sql(db: Database, spans: Spans) -> str:
    """Upload some rows, and return a query for their `subject_id`, `start_day` and `end_day`."""
    if not len(spans):
        return "SELECT 0 AS subject_id, 0 AS start_day, 0 AS end_day FROM (SELECT 1 AS one) no_rows WHERE 1 = 0"
    table = db.upload(subject_id=spans.person, start_day=spans.start, end_day=spans.end)
    return f"SELECT subject_id, start_day, end_day FROM {table} u"


def require_generated(db: Database, cohort: Cohort, needed_by: str) -> None:
    """Raise InputError if the cohort reads a stored cohort that has no rows and that the site does not list."""
    for stored in base_cohorts(cohort):
        if not isinstance(stored, TableCohort):
            continue
        tables = [db.cohort_table(stored.table)]
        with suppress(MissingTable):
            tables.append(db.cohort_table("cohort_definition", ("cohort_definition_id",)))
        searches = (f"(SELECT 1 AS one FROM {table} c WHERE cohort_definition_id = {stored.id})" for table in tables)
        if db.snapshot_of is None and all(map(db.is_empty, searches)):
            raise InputError(
                f"{needed_by} needs cohort {stored.id}, which has no row in '{stored.table}'. Generate it, or correct "
                "its id. If it is truly empty here, list it in a table 'cohort_definition' beside that one."
            )


def _other_cohort_sql(db: Database, cohort: Cohort) -> str:
    # If the cohort had never been generated, `not_in_cohort` would silently exclude nobody.
    require_generated(db, cohort, "A subset")
    return cohort_sql(db, cohort)


def _record_concept_sets(db: Database, cohort: AtlasCohort, codesets: str | None) -> None:
    """Record which rows of each table the criteria select. ATLAS names a criterion after its table."""
    for table in DATED_TABLES:
        for criterion in json_values(cohort.atlas, table.title().replace("_", "")):
            number = criterion.get("CodesetId") if codesets else None
            sql = None if number is None else f"SELECT concept_id FROM {codesets} s WHERE codeset_id = {int(number)}"
            record_concept_set(db, table, str(number), sql)


def check_definition(cohort: Cohort) -> None:
    """Raise ValueError if the definition has a fault that would stop it from running on every database."""
    for base in base_cohorts(cohort):
        if isinstance(base, AtlasCohort | SqlCohort):
            _script(base, lambda text: "text")


def _script(cohort: AtlasCohort | SqlCohort, protect: Callable[[str], str]) -> Script:
    if isinstance(cohort, SqlCohort):
        ids = {name: cohort.id or 0 for name in USUAL_PARAMETERS if name.endswith("_id")}
        return Script.read(cohort.sql, USUAL_PARAMETERS | ids | cohort.parameters)
    from omop_plp.omop.cohorts.atlas import atlas_sql

    return replace(Script.read(atlas_sql(cohort.atlas, protect), USUAL_PARAMETERS), names_its_columns=True)


def _file_rows(cohort: FileCohort, site: Site) -> Spans:
    from omop_plp.omop.database.engines.folder import Folder

    with Folder(site.model_copy(update={"location": str(cohort.folder)}), threads=1) as files:
        table = files.open_files("cohort", [cohort.folder / cohort.file], cohort.sheet)
        table.used.update(
            column for column in table.columns if column.startswith(("cohort_", "subject_id", "person_id"))
        )
        if cohort.id is not None and "cohort_definition_id" not in table.columns:
            raise InputError(
                f"{cohort.file} has no cohort_definition_id to find {cohort.id} by. Add it, or remove 'id'."
            )
        _, sql, cohort_id, person, end = _given_rows(files, table.sql, table.columns, cohort.id, cohort.file)
        if files.finds_any(f"SELECT 1 AS one FROM {sql} c WHERE {person} IS NULL OR cohort_start_date IS NULL"):
            raise InputError(
                f"{cohort.file} has rows without a {person} or a cohort_start_date. Fill them in, or remove them."
            )
        spans = _fetch(files, _stored_rows(files, sql, cohort_id, person, end))
    if (spans.end < spans.start).any():
        raise InputError(f"{cohort.file} has rows whose cohort_end_date is before their start. Correct them.")
    return spans


def _given_rows(db: Database, table: str, columns: list[str], cohort_id: int | None, source: str) -> CohortRead:
    """Return how to read rows that a user supplies, which need only a person and a start date."""
    person = next((name for name in ("subject_id", "person_id") if name in columns), None)
    if person is None or "cohort_start_date" not in columns:
        raise InputError(f"{source} needs the columns subject_id and cohort_start_date, and has: {', '.join(columns)}.")
    if "cohort_definition_id" not in columns:
        cohort_id = None
    elif cohort_id is None and len(ids := db.rows(f"SELECT DISTINCT cohort_definition_id FROM {table} c")) > 1:
        listed = ", ".join(sorted(str(number) for (number,) in ids)[:10])
        raise InputError(f"{source} holds several cohorts ({listed}). Pick one, as in {{file: NAME, id: N}}.")
    return CohortRead("cohort", table, cohort_id, person, "cohort_end_date" if "cohort_end_date" in columns else None)


def _stored_rows(
    db: Database, table: str, cohort_id: int | None, person: str = "subject_id", end: str | None = "cohort_end_date"
) -> str:
    return template(
        "cohorts/table",
        cohort_table=table,
        has_id=cohort_id is not None,
        cohort_id=cohort_id,
        subject=person,
        start_day=day_number_sql("cohort_start_date"),
        end_day=day_number_sql(end or "cohort_start_date"),
        restricted=db.persons is not None,
        persons=db.persons,
    )


def _fetch(db: Database, sql: str) -> Spans:
    return Spans.sorted(*db.arrays(sql, subject_id="int64", start_day="int32", end_day="int32").values())
