"""Runs a script of OHDSI SQL without letting it write.

Each temporary table that the script would fill becomes a derived table, and the rows that it would insert into the
cohort table become its result.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from duckcdm.sqlrender import render

from omop_plp._utils.errors import InputError
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.specification import COHORT_COLUMNS
from omop_plp.omop.database.statements import WITH, Sql, replace_unquoted, self_contained, unquoted, without_comments

_CDM, _COHORTS = "omop_plp_cdm", "omop_plp_cohorts"
USUAL_PARAMETERS = {
    **dict.fromkeys(("cdm_database_schema", "vocabulary_database_schema", "cdm_schema"), _CDM),
    **dict.fromkeys(("target_database_schema", "cohort_database_schema", "results_database_schema"), _COHORTS),
    **dict.fromkeys(("target_cohort_table", "cohort_table"), "cohort"),
    **dict.fromkeys(("target_cohort_id", "cohort_definition_id", "cohort_id"), 0),
}

_RESULT = "#omop_plp_result"
_TABLE = rf"#\w+|\b(?:{_CDM}|{_COHORTS})\.\w+"
# What may follow a table that has no alias.
_NO_ALIAS = (
    r"\s*(?:$|[,)]|(?:where|join|inner|left|right|full|cross|natural|on|using|group|having|order|limit|offset|fetch"
    r"|union|except|intersect|window|qualify)\b)"
)
_TWO_RESULTS = "it both inserts into the cohort table and selects rows. Keep the one that is the cohort"
_CONSTRAINT = r"(?:constraint|primary\s+key|foreign\s+key|unique|check)\b.*"
_TARGET = rf"(?:{_COHORTS}\.)?cohort"
_WRITES = r"\b(insert|update|delete|merge|drop|alter|create|truncate|grant|revoke|exec|execute|into)\b"
_INDEX_OR_ANALYZE = (
    r"(update\s+statistics\s+#\w+|analyze\s+#\w+"
    r"|create\s+(unique\s+|clustered\s+|nonclustered\s+)*index\s+\w+\s+on\s+#\w+\s*\(\s*\))"
)
# Circe's SQL also stores how many people each inclusion rule removes, which has no effect on the cohort.
_CIRCE_STATISTICS = (
    rf"(delete\s+from|insert\s+into)\s+{_COHORTS}\.cohort_(?:inclusion_result|(?:censor|inclusion|summary)_stats)\b"
    rf"(?:(?!{_WRITES}).)*"
)


@dataclass(frozen=True)
class Step:
    """One query, whose rows become the whole content of `table`."""

    table: str
    select: str
    prelude: str = ""  # The WITH clause, if there is one.
    # The columns that `select` fills, when it adds rows to a table whose other columns only the database knows.
    inserted: tuple[str, ...] = ()


@dataclass
class Script:
    """A script as a list of queries that only read."""

    steps: list[Step] = field(default_factory=list)
    # Whether every column that matters is named somewhere, even if the script also selects *.
    names_its_columns: bool = False
    _declared: dict[str, dict[str, str]] = field(default_factory=dict)  # For each table, the type of each column.
    _defaults: dict[str, dict[str, str]] = field(default_factory=dict)
    _filled: set[str] = field(default_factory=set)
    _ends_with_select: bool = False
    # The condition that the site's cohort table meets, once the script has deleted from it.
    _undeleted: list[str] = field(default_factory=list)
    # After a run, the database's table for each #table.
    tables: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, template: str, parameters: Mapping[str, Any]) -> "Script":
        """Return the script with its parameters filled in. Raise ValueError for a statement that cannot be run."""
        try:
            # Text that was pasted from a page often has no-break spaces.
            text = render(replace_unquoted("\xa0", lambda _: " ", without_comments(template)), **parameters)
        except (RuntimeError, IndexError) as error:
            raise ValueError(f"its {{condition}} ? {{text}} markup cannot be read ({error})") from None
        if unfilled := re.search(r"@\w+", unquoted(text)):
            raise ValueError(f"nothing fills {unfilled[0]}. Give it a value under 'parameters'")
        script = cls()
        for statement in Sql.of(text).split(";"):
            script._add(Sql.of(_with_cdm_schema(statement)))
        if _RESULT not in script._filled:
            raise ValueError("it gives no rows. End it with a SELECT, or an INSERT INTO the cohort table")
        return script

    def run(self, db: Database, **given: str) -> str:
        """Run the script, and return the table of its result. It may read the `given` tables as #name."""
        tables = self.tables = {f"#{name}": table for name, table in given.items()}
        text = " ".join(f"{step.prelude} {step.select}" for step in self.steps).lower()
        words = set(re.findall(r"\w+", text))
        wants_all = not self.names_its_columns and re.search(r"(select|distinct|top\s+\d+|[,.])\s*\*", text)

        def resolve(found: re.Match[str]) -> str:
            schema, _, name = found[0].lower().rpartition(".")
            if schema == _CDM:
                return db.table(name, *(column for column in db.columns(name) if wants_all or column in words))
            if schema == _COHORTS:
                return db.cohort_table(name)
            if name not in tables:
                raise InputError(f"The SQL reads {found[0]} before it is made. Fill it first.")
            return tables[name]

        for step in self.steps:
            select, prelude = (replace_unquoted(_TABLE, resolve, sql) for sql in (step.select, step.prelude))
            if step.inserted:
                select = _with_inserted(db, tables[step.table], step.inserted, select)
            tables[step.table] = db.derive(select, prelude)
        return tables[_RESULT]

    def _add(self, statement: Sql) -> None:
        if statement.match(_INDEX_OR_ANALYZE) or statement.match(_CIRCE_STATISTICS):
            return
        if emptied := statement.match(
            r"(?:if\s+object_id\s*\(\s*\)\s*is\s+not\s+null\s+)?(drop|truncate)\s+table\s+(?:if\s+exists\s+)?(#\w+)"
        ):
            if emptied[0].lower() == "drop":
                self._drop(emptied[1].lower())
            else:
                self._delete(emptied[1], "")
        elif deleted := statement.match(rf"delete\s+(?:from\s+)?(#\w+|{_TARGET}\b)\s*(?:where\b(.*))?"):
            self._delete(*deleted)
        elif created := statement.match(r"create\s+table\s+(#\w+)\s*\((\s*)\)"):
            self._declare(created[0].lower(), created[1])
        elif inserted := statement.match(rf"({WITH})?insert\s+into\s+(#\w+|{_TARGET}\b)(.+)"):
            self._insert(*inserted)
        elif stored := statement.match(rf"({WITH})?(select\b.*?)\binto\s+(#\w+)(.*)"):
            self._step(stored[2].lower(), f"{stored[1]} {stored[3]}", stored[0])
        elif selected := statement.match(rf"({WITH})?((?:select\b|\().*)"):
            follows_an_insert = _RESULT in self._filled and not self._ends_with_select
            self._step(_RESULT, selected[1], selected[0])
            if follows_an_insert:
                raise ValueError(_TWO_RESULTS)
            self._ends_with_select = True
        else:
            raise ValueError(_refusal(statement.text))

    def _drop(self, table: str) -> None:
        self._filled.discard(table)
        self._declared.pop(table, None)
        self._defaults.pop(table, None)
        # Nothing can read what the last step left in it, as when a table is truncated and then dropped.
        if self.steps and self.steps[-1].table == table:
            self.steps.pop()

    def _declare(self, table: str, definitions: str) -> None:
        types, defaults = dict[str, str](), dict[str, str]()
        for definition in map(Sql.of, Sql.of(definitions).split(",")):
            if definition.match(r".*\b(identity|serial|bigserial|generated|auto_?increment)\b.*"):
                raise ValueError(f"{table} has a column that numbers itself. Fill it with ROW_NUMBER() instead")
            column = definition.match(r"(\w+)\s+(\w+(?:\s+(?:precision|varying)\b)?(?:\s*\(\s*\))?).*")
            if column and definition.match(_CONSTRAINT) is None:
                types[column[0].lower()] = column[1]
                if default := definition.match(r".*\bdefault\b(.+?)(?:\s+(?:not\s+)?null|\s+primary\s+key|\s+unique)*"):
                    defaults[column[0].lower()] = default[0]
        self._declared[table], self._defaults[table] = types, defaults
        self._step(table, _no_rows(", ".join(f"CAST(NULL AS {kind}) AS {name}" for name, kind in types.items())))

    def _insert(self, prelude: str, target: str, source: str) -> None:
        table, listed = _table_of(target), ""
        if (parts := Sql.of(source).match(r"\((\s*)\)(.+)")) and not re.match(r"(?i)\s*(select\b|with\b|\()", parts[0]):
            listed, source = parts
        types = self._declared.get(table, {})
        names = [name.lower() for name in Sql.of(listed).split(",")] or list(types)
        if table == _RESULT:
            if self._ends_with_select:
                raise ValueError(_TWO_RESULTS)
            types = dict(zip(COHORT_COLUMNS, ("BIGINT", "BIGINT", "DATE", "DATE"), strict=True))
            names = names or list(types)
        if not (names and set(names) <= types.keys()) and (types or table not in self._filled):
            raise ValueError(
                f"it inserts into columns that {target} was not created with. Add them to its CREATE TABLE"
            )
        if values := Sql.of(source).match(r"values\s*(.*)"):
            source = " UNION ALL ".join(f"SELECT {row[1:-1]}" for row in Sql.of(values[0]).split(","))
        elif with_clause := Sql.of(source).match(rf"({WITH})(.+)"):
            prelude = f"{prelude}, {with_clause[0][len('with') :]}" if prelude else with_clause[0]
            source = with_clause[1]
        # In brackets, its own set operators, ORDER BY and TOP cannot affect the queries that it is joined to.
        source = self_contained(source)
        source = source if Sql.of(source).match(r"\(\s*\)") is not None else f"({source})"
        if not types:  # SELECT INTO made the table, so its columns are not known yet.
            whole = source if names else f"SELECT * FROM {table} earlier UNION ALL {source}"
            self._step(table, whole, prelude, tuple(names))
            return
        # The first branch of a union names its columns, on every engine.
        named = f"{_no_rows(', '.join(f'NULL AS {name}' for name in names))} UNION ALL {source}"
        cells = self._defaults.get(table, {}) | {name: name for name in names}
        casts = ", ".join(f"CAST({cells.get(name, 'NULL')} AS {kind}) AS {name}" for name, kind in types.items())
        earlier = f" UNION ALL SELECT {', '.join(types)} FROM {table} earlier" if table in self._filled else ""
        self._step(table, f"SELECT {casts} FROM ({named}) inserted{earlier}", prelude)

    def _delete(self, target: str, condition: str) -> None:
        _refuse_writes(condition)
        # A row whose condition is null is not deleted.
        is_kept = f"CASE WHEN {condition or '1 = 1'} THEN 0 ELSE 1 END = 1"
        if (table := _table_of(target)) == _RESULT:
            self._undeleted.append(_with_aliases(is_kept))
        if table in self._filled:
            self._step(table, f"SELECT * FROM {table} {'cohort' if table == _RESULT else ''} WHERE {is_kept}")

    def _step(self, table: str, select: str, prelude: str = "", inserted: tuple[str, ...] = ()) -> None:
        _refuse_writes(f"{prelude} {select}")
        select, prelude = (self._as_run(sql) for sql in (select, prelude))
        self.steps.append(Step(table, select, prelude, inserted))
        self._filled.add(table)

    def _as_run(self, sql: str) -> str:
        def stored_cohorts(found: re.Match[str]) -> str:
            if _RESULT in self._filled:
                raise ValueError(
                    "it reads the cohort table after inserting into it. Keep those rows in a #table instead"
                )
            if not self._undeleted:
                return found[0]
            return f"(SELECT * FROM {found[0]} cohort WHERE {' AND '.join(self._undeleted)})"

        return self_contained(replace_unquoted(rf"\b{_COHORTS}\.cohort\b", stored_cohorts, _with_aliases(sql)))


def _with_cdm_schema(statement: str) -> str:
    """Return the statement with the CDM's schema before a bare `observation_period`, so that its periods are merged.

    A statement whose WITH clause defines that name is left as it is.
    """
    if re.search(r"(?i)\bobservation_period\s*(\([\w\s,]*\))?\s*as\s*\(", unquoted(statement)):
        return statement
    bare = r"\b(from|join)\s+observation_period\b(?!\.)"
    return replace_unquoted(bare, lambda found: f"{found[1]} {_CDM}.observation_period", statement)


def _with_aliases(sql: str) -> str:
    """Return SQL in which every table has an alias, so that its columns can be qualified whatever stands in for it."""

    def alias(table: str) -> str:
        return table.rpartition(".")[2].replace("#", "omop_plp_temporary_")

    sql = replace_unquoted(rf"(?:{_TABLE})(?=\.)", lambda found: alias(found[0]), sql)
    return replace_unquoted(rf"(?:{_TABLE})\b(?={_NO_ALIAS})", lambda found: f"{found[0]} {alias(found[0])}", sql)


def _with_inserted(db: Database, table: str, names: tuple[str, ...], source: str) -> str:
    """Return a query for a table's rows, and for those of `source`, which fills only the named columns."""
    columns = db.column_names(table)
    if unknown := [name for name in names if name not in columns]:
        raise InputError(f"The SQL inserts into the column '{unknown[0]}', which its #table lacks. Add it.")
    cells = ", ".join(column if column in names else "NULL" for column in columns)
    named = f"SELECT {', '.join(names)} FROM {table} earlier WHERE 1 = 0 UNION ALL {source}"
    return f"SELECT * FROM {table} earlier UNION ALL SELECT {cells} FROM ({named}) inserted"


def _table_of(target: str) -> str:
    return target.lower() if target.startswith("#") else _RESULT


def _refuse_writes(sql: str) -> None:
    """Raise ValueError if the SQL has a keyword that writes, wherever it stands.

    SQL Server needs no semicolon between statements, and PostgreSQL can write from within a WITH clause.
    """
    if write := re.search(_WRITES + r".{0,40}", unquoted(sql), re.IGNORECASE | re.DOTALL):
        raise ValueError(_refusal(write[0]))


def _no_rows(columns: str) -> str:
    return f"SELECT {columns} FROM (SELECT 1 AS one) one_row WHERE 1 = 0"


def _refusal(statement: str) -> str:
    shown = (
        " ".join(statement.split())[:60]
        .replace(_CDM, "@cdm_database_schema")
        .replace(_COHORTS, "@target_database_schema")
    )
    return (
        f"'{shown}' cannot be run, since the database is never written to. Use only SELECT, SELECT INTO #table, "
        "CREATE TABLE #table and INSERT INTO a #table or the cohort table, each ending with ';'"
    )
