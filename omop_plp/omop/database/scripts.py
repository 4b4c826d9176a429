"""Runs a script of OHDSI SQL without letting it write. Each temporary table that it would fill becomes a derived
table, and what it would insert into the cohort table becomes its result."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from duckcdm.sqlrender import render

from omop_plp._utils.errors import InputError
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.specification import COHORT_COLUMNS
from omop_plp.omop.database.statements import Sql, replace_unquoted, unquoted, without_comments

_CDM, _COHORTS = "omop_plp_cdm", "omop_plp_cohorts"
USUAL_PARAMETERS = {
    **dict.fromkeys(("cdm_database_schema", "vocabulary_database_schema", "cdm_schema"), _CDM),
    **dict.fromkeys(("target_database_schema", "cohort_database_schema", "results_database_schema"), _COHORTS),
    **dict.fromkeys(("target_cohort_table", "cohort_table"), "cohort"),
    **dict.fromkeys(("target_cohort_id", "cohort_definition_id", "cohort_id"), 0),
}

_RESULT = "#omop_plp_result"
_TARGET = rf"(?:{_COHORTS}\.)?cohort"
_WRITES = r"\b(insert|update|delete|merge|drop|alter|create|truncate|grant|revoke|exec|execute|into)\b"
_HOUSEKEEPING = (
    r"(update\s+statistics\s+#\w+|analyze\s+#\w+"
    r"|create\s+(unique\s+|clustered\s+|nonclustered\s+)*index\s+\w+\s+on\s+#\w+\s*\(\s*\))"
)


@dataclass(frozen=True)
class Step:
    table: str
    select: str
    prelude: str = ""  # a WITH clause


@dataclass
class Script:
    """Reading one raises ValueError for a statement that is not understood."""

    steps: list[Step] = field(default_factory=list)
    # Whether every column that matters is named somewhere, even if the script also selects *.
    names_its_columns: bool = False
    _declared: dict[str, dict[str, str]] = field(default_factory=dict)  # each column's type, by table
    _filled: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, template: str, parameters: Mapping[str, Any]) -> "Script":
        try:
            # Text that was pasted from a page often has no-break spaces.
            text = render(replace_unquoted("\xa0", lambda _: " ", without_comments(template)), **parameters)
        except (RuntimeError, IndexError) as error:
            raise ValueError(f"its {{condition}} ? {{text}} markup cannot be read ({error})") from None
        if unfilled := re.search(r"@\w+", unquoted(text)):
            raise ValueError(f"nothing fills {unfilled[0]}. Give it a value under 'parameters'")
        script = cls()
        for statement in Sql.of(text).split(";"):
            script._add(Sql.of(statement))
        if _RESULT not in script._filled:
            raise ValueError("it gives no rows. End it with a SELECT, or an INSERT INTO the cohort table")
        return script

    def run(self, db: Database, **given: str) -> str:
        """Gives the result as a table. `given` are tables that the script may read as #name."""
        tables = {f"#{name}": table for name, table in given.items()}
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
            pattern = rf"#\w+|\b({_CDM}|{_COHORTS})\.\w+"
            tables[step.table] = db.derive(
                *(replace_unquoted(pattern, resolve, sql) for sql in (step.select, step.prelude))
            )
        return tables[_RESULT]

    def _add(self, statement: Sql) -> None:
        if statement.match(_HOUSEKEEPING):
            return
        if dropped := statement.match(
            r"(?:if\s+object_id\s*\(\s*\)\s*is\s+not\s+null\s+)?(?:drop|truncate)\s+table\s+(?:if\s+exists\s+)?(#\w+)"
        ):
            self._filled.discard(dropped[0].lower())
        elif deleted := statement.match(rf"delete\s+(?:from\s+)?(#\w+|{_TARGET}\b)\s*(?:where\b(.*))?"):
            self._delete(*deleted)
        elif created := statement.match(r"create\s+table\s+(#\w+)\s*\((\s*)\)"):
            self._declare(created[0].lower(), created[1])
        elif inserted := statement.match(rf"(with\s.*?)?insert\s+into\s+(#\w+|{_TARGET}\b)\s*(?:\((\s*)\))?(.+)"):
            self._insert(*inserted)
        elif stored := statement.match(r"(with\s.*?)?(select\b.*?)\binto\s+(#\w+)(.*)"):
            self._step(stored[2].lower(), f"{stored[1]} {stored[3]}", stored[0])
        elif selected := statement.match(r"(with\s.*?)?(select\b.*)"):
            self._step(_RESULT, selected[1], selected[0])
        else:
            raise ValueError(_refusal(statement.text))

    def _declare(self, table: str, definitions: str) -> None:
        columns = [re.match(r"(\w+)\s+(\w+(?:\s*\([^)]*\))?)", column) for column in Sql.of(definitions).split(",")]
        self._declared[table] = {column[1].lower(): column[2] for column in columns if column}
        casts = ", ".join(f"CAST(NULL AS {kind}) AS {name}" for name, kind in self._declared[table].items())
        self._step(table, _no_rows(casts))

    def _insert(self, prelude: str, target: str, listed: str, source: str) -> None:
        table = _table_of(target)
        types = self._declared.get(table, {})
        names = [name.lower() for name in Sql.of(listed).split(",")] or list(types)
        if table == _RESULT:
            types = dict(zip(COHORT_COLUMNS, ("BIGINT", "BIGINT", "DATE", "DATE"), strict=True))
            names = names or list(types)
        if not (names and set(names) <= types.keys()) and (types or table not in self._filled):
            raise ValueError(
                f"it inserts into columns that {target} was not created with. Add them to its CREATE TABLE"
            )
        if values := Sql.of(source).match(r"values\s*(.*)"):
            source = " UNION ALL ".join(f"SELECT {row[1:-1]}" for row in Sql.of(values[0]).split(","))
        elif with_clause := Sql.of(source).match(r"(with\s.*?)(select\b.*)"):
            prelude, source = with_clause
        source = f"({source})" if Sql.of(source).match(r"select\s+(distinct\s+)?top\b.*") is not None else source
        if not types:  # SELECT INTO made it, so only the columns that are listed here are known
            self._step(table, f"SELECT {', '.join(names) or '*'} FROM {table} earlier UNION ALL {source}", prelude)
            return
        # The first branch of a union names its columns, on every engine.
        named = f"{_no_rows(', '.join(f'NULL AS {name}' for name in names))} UNION ALL {source}"
        casts = ", ".join(
            f"CAST({name if name in names else 'NULL'} AS {kind}) AS {name}" for name, kind in types.items()
        )
        earlier = f" UNION ALL SELECT {', '.join(types)} FROM {table} earlier" if table in self._filled else ""
        self._step(table, f"SELECT {casts} FROM ({named}) inserted{earlier}", prelude)

    def _delete(self, target: str, condition: str) -> None:
        _refuse_writes(condition)
        if (table := _table_of(target)) in self._filled:
            self._step(
                table, f"SELECT * FROM {table} cohort WHERE CASE WHEN {condition or '1 = 1'} THEN 0 ELSE 1 END = 1"
            )

    def _step(self, table: str, select: str, prelude: str = "") -> None:
        _refuse_writes(sql := f"{prelude} {select}")
        if _RESULT in self._filled and re.search(rf"\b{_COHORTS}\.cohort\b", unquoted(sql), re.IGNORECASE):
            raise ValueError("it reads the cohort table after inserting into it. Keep those rows in a #table instead")
        self.steps.append(Step(table, select, prelude))
        self._filled.add(table)


def _table_of(target: str) -> str:
    return target.lower() if target.startswith("#") else _RESULT


def _refuse_writes(sql: str) -> None:
    """SQL Server needs no semicolon between statements, and PostgreSQL can write from within a WITH clause."""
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
