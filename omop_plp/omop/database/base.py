"""The interface to a database, which is the same for every engine."""

import csv
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from numbers import Number
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.data.entries import BrokenRows
from omop_plp.omop.database.eras import ERA_SOURCES, era_sql
from omop_plp.omop.database.periods import PERIOD_COLUMNS, merged_periods_sql, overlaps_sql
from omop_plp.omop.database.reads import Reads
from omop_plp.omop.database.site import Site
from omop_plp.omop.database.specification import COHORT_COLUMNS, VOCABULARY_TABLES, column_type, is_cdm_column
from omop_plp.omop.database.templates import in_dialect

log = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]
Rows = list[tuple[Any, ...]]

_FLAG = "LTRIM(CAST(invalid_reason AS VARCHAR(10)))"
_DATE_DIFFERENCE = re.compile(r"DATEDIFF\(day, (CAST\('\d+' AS DATE\)|[\w.]+), [\w.]+\)")
_in_dialect_once = cache(in_dialect)
_SQL_TYPES = {"int32": "INT", "int64": "BIGINT", "float64": "FLOAT"}


class QueryFailed(InputError):
    """The engine refused a statement. The message is the engine's whole error, without the SQL."""


class MissingTable(InputError):
    pass


@dataclass
class Table:
    sql: str  # The placeholder that stands for the table in SQL.
    columns: list[str]
    used: set[str] = field(default_factory=set)


class Database(ABC):
    """A connection that takes OHDSI SQL.

    Table names, uploads and users' text appear in the SQL as placeholders. They are filled in only after translation,
    so that neither the renderer nor the translator can change them.
    """

    dialect: ClassVar[str]
    quote_mark: ClassVar[str] = '"'
    backslash_escapes: ClassVar[bool] = False
    # Whether fetching a row costs more than having the engine remove its duplicates.
    is_distant: ClassVar[bool] = False
    # Whether a table may be read several times over in order to save memory.
    scans_cheaply: ClassVar[bool] = False
    may_hold_blank_flags: ClassVar[bool] = True
    page_rows = 100_000

    def __init__(self, site: Site) -> None:
        self.site = site
        self.tables: dict[str, Table] = {}  # The tables opened so far, by the study's name for them.
        self.notes: list[str] = []
        # Once it is set, this is an uploaded table of the only persons whose records are wanted.
        self.persons: str | None = None
        # For a snapshot, a digest of the rules that chose its persons.
        self.snapshot_of: str | None = None
        # Whether only the tables that are open already can be read.
        self.hides_own_tables = False
        self.derived_eras: set[str] = set()
        self.reads = Reads()
        self.broken_rows: list[BrokenRows] = []
        # The rows of the ATLAS and YAML cohorts that were built, by their definition and the persons that were wanted.
        self.built_cohorts: dict[tuple[str, str | None], Any] = {}
        self._placeholder_values: list[str] = []
        self._found: dict[str, bool] = {}
        self._merged_periods: dict[tuple[str, ...], str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def table(self, name: str, *columns: str) -> str:
        """Return a CDM table for use in SQL, after checking that it has these columns. Periods come merged."""
        self.reads.columns[name].update(columns)
        if name == "observation_period":
            return self._periods(columns)
        return self.stored_table(name, *columns)

    def stored_table(self, name: str, *columns: str) -> str:
        """Return a table as `table` does, but without merging periods or recording that the study reads it."""
        return self._use(name, self._cdm_table(name), columns)

    def cohort_table(self, name: str, columns: tuple[str, ...] = COHORT_COLUMNS) -> str:
        schema_key = "cohort_schema" if self.site.cohort_schema else "cdm_schema"
        if name not in self.tables:
            self.tables[name] = self._open(schema_key, self.site.cohort_tables.get(name, name))
        return self._use(name, self.tables[name], columns)

    def columns(self, name: str) -> list[str]:
        return self._cdm_table(name).columns

    def has_table(self, name: str) -> bool:
        try:
            return bool(self.columns(name))
        except MissingTable:
            return False

    def upload(self, **columns: np.ndarray) -> str:
        """Return a table of these integer arrays for use in SQL. It is private to this connection."""
        return self._placeholder(self._upload(f"omop_plp_upload_{len(self._placeholder_values)}", columns))

    def derive(self, select: str, prelude: str = "") -> str:
        """Return a private table of a query's rows, for use in SQL. `prelude` is the query's WITH clause."""
        with self._naming_text_columns():
            return self._placeholder(self._derive(f"omop_plp_step_{len(self._placeholder_values)}", select, prelude))

    def translated(self, sql: str) -> str:
        """Return a placeholder for part of a long statement, which must hold none of a user's SQL.

        The translator reads a whole statement again after each change, so the date differences go through it alone.
        """
        short = _DATE_DIFFERENCE.sub(lambda found: self._placeholder(_in_dialect_once(found[0], self.dialect)), sql)
        return self._placeholder(self._prepare(short))

    def listed(self, ids: np.ndarray) -> str:
        """Return what goes between the parentheses of IN, for one or more distinct ids."""
        return f"SELECT u.listed_id FROM {self.upload(listed_id=ids)} u"

    def text(self, text: str) -> str:
        """Return a placeholder for a user's text, to go between the quotes of a string literal."""
        return self._placeholder(
            re.sub(r"['\\]", r"\\\g<0>", text) if self.backslash_escapes else text.replace("'", "''")
        )

    def arrays(self, sql: str, **types: str) -> Arrays:
        """Return the named numeric columns of a query, in no particular row order. They must hold no null."""
        casts = ", ".join(f"CAST({name} AS {_SQL_TYPES[kind]}) AS {name}" for name, kind in types.items())
        with self._naming_text_columns():
            return self._arrays(self._prepare(f"SELECT {casts} FROM ({sql}) wanted"), types)

    def rows(self, sql: str) -> Rows:
        with self._naming_text_columns():
            return list(chain.from_iterable(self._batches(self._prepare(sql))))

    def few_rows(self, sql: str) -> Rows:
        """Return a result that is known to be small, such as a count. It need not be read in pages."""
        return self.rows(sql)

    def export(self, sql: str, file: Path) -> None:
        """Write a query's rows to a CSV file without a header."""
        with file.open("w", encoding="utf-8", newline="") as text:
            for batch in self._batches(self._prepare(sql)):
                csv.writer(text, lineterminator="\n").writerows(batch)

    def is_empty(self, table: str) -> bool:
        return not self.few_rows(f"SELECT present FROM (SELECT TOP 1 1 AS present FROM {table} t) first_row")

    def finds_any(self, select: str) -> bool:
        """Return whether a query gives a row. The database is asked only once."""
        if select not in self._found:
            self._found[select] = not self.is_empty(f"({select})")
        return self._found[select]

    def column_names(self, table: str) -> list[str]:
        return [name.lower() for name in self._column_names(self._prepare(f"SELECT * FROM {table} t WHERE 1 = 0"))]

    def note(self, text: str) -> None:
        """Record and log something about these data that the reader of the results should know."""
        if text not in self.notes:
            self.notes.append(text)
            log.warning(text)

    @contextmanager
    def deep_queries(self) -> Iterator[None]:
        """Mark a block whose queries are so deeply nested that an engine cannot estimate their row counts."""
        yield

    def rights(self) -> str:
        """Return a description of the account's rights, for `check` to show."""
        return "The data are only read."

    def _periods(self, wanted: tuple[str, ...]) -> str:
        stored = self.stored_table("observation_period", *PERIOD_COLUMNS, *wanted)
        if not (self.site.merge_periods and self.finds_any(overlaps_sql(stored))):
            return stored
        # `wanted` keeps its order, which matters to a script that selects *.
        columns = (*wanted, *(column for column in PERIOD_COLUMNS if column not in wanted))
        if columns not in self._merged_periods:
            self._merged_periods[columns] = self.derive(merged_periods_sql(stored, list(columns)))
            self.note("Some observation periods overlap or adjoin. They were merged, as the CDM specifies.")
        return self._merged_periods[columns]

    @contextmanager
    def _naming_text_columns(self) -> Iterator[None]:
        """If a query fails and a column of ids or numbers holds text, give that as the cause."""
        try:
            yield
        except QueryFailed:
            found = [
                f"{name}.{column}"
                for name, table in self.tables.items()
                for column in sorted(table.used)
                if column_type(column) in ("BIGINT", "DOUBLE") and self._holds_text(table, column)
            ]
            if not found:
                raise
            raise InputError(
                f"These columns hold text, where the CDM has numbers: {', '.join(found)}. Store ids as whole numbers, "
                "or give views that convert them. An id with letters belongs in a column such as person_source_value."
            ) from None

    def _holds_text(self, table: Table, column: str) -> bool:
        first = f"SELECT * FROM (SELECT TOP 1 t.{column} FROM {table.sql} t WHERE t.{column} IS NOT NULL) first_row"
        try:
            return any(not isinstance(row[0], Number) for batch in self._batches(self._prepare(first)) for row in batch)
        except QueryFailed:
            return False

    def _cdm_table(self, name: str) -> Table:
        if name not in self.tables:
            schema_key = (
                "vocabulary_schema" if name in VOCABULARY_TABLES and self.site.vocabulary_schema else "cdm_schema"
            )
            if name in ERA_SOURCES and self.snapshot_of is None:
                table = self._eras(name)
            else:
                table = self._open(schema_key, name)
            if name == "concept_ancestor" and self.is_empty(table.sql):
                raise MissingTable("The study needs the table 'concept_ancestor', which is empty. Load the vocabulary.")
            self.tables[name] = table
        return self.tables[name]

    def _eras(self, name: str) -> Table:
        try:
            table, state = self._open("cdm_schema", name), "is empty"
            if not self.is_empty(table.sql):
                return table
        except MissingTable:
            state = "is absent or cannot be read"
        try:
            derived = self.derive(era_sql(name, self.table, self.persons))
        except MissingTable as error:
            raise MissingTable(f"The table '{name}' {state}, and its eras cannot be derived. {error}") from None
        self.note(f"The table '{name}' {state}, so its eras were derived from '{ERA_SOURCES[name].table}'.")
        self.derived_eras.add(name)
        return Table(derived, self.column_names(derived))

    def _open(self, schema_key: str, name: str) -> Table:
        if self.hides_own_tables:
            raise MissingTable(f"The table '{name}' is not among those that were given.")
        schema = getattr(self.site, schema_key)
        try:
            sql = self._placeholder(self._relation(schema, name))
            return Table(sql, self.column_names(sql))
        except QueryFailed as error:
            raise MissingTable(
                f"The study needs the table '{f'{schema}.' if schema else ''}{name}', which cannot be read ({error}). "
                f"Add it, grant SELECT on it, or give its schema as '{schema_key}' in a site file."
            ) from None

    def _use(self, name: str, table: Table, columns: tuple[str, ...]) -> str:
        if missing := [f"'{column}'" for column in dict.fromkeys(columns) if column not in table.columns]:
            raise InputError(f"The table '{name}' has no column {' or '.join(missing)}, which the study needs. Add it.")
        is_newly_flagged = "invalid_reason" in columns and "invalid_reason" not in table.used
        table.used.update(columns)
        if is_newly_flagged and self.may_hold_blank_flags:
            self._null_blank_flags(table)
        return table.sql

    def _null_blank_flags(self, table: Table) -> None:
        """Read a blank invalid_reason as null. Some loaders leave blanks, which would make every concept invalid."""
        if not self.is_empty(f"(SELECT 1 AS one FROM {table.sql} v WHERE {_FLAG} = '')"):
            table.sql = self.derive(without_blank_flags(table.sql, filter(is_cdm_column, table.columns)))

    def _relation(self, schema: str | None, name: str) -> str:
        return ".".join(quoted(part, self.quote_mark) for part in (schema, name) if part)

    def _placeholder(self, value: str) -> str:
        self._placeholder_values.append(value)
        return f"omop_plp_place_{len(self._placeholder_values) - 1}"

    def _prepare(self, sql: str) -> str:
        return self._filled(in_dialect(sql, self.dialect))

    def _filled(self, sql: str) -> str:
        return re.sub(r"\bomop_plp_place_(\d+)\b", lambda found: self._placeholder_values[int(found[1])], sql)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _upload(self, name: str, columns: Arrays) -> str: ...

    @abstractmethod
    def _derive(self, name: str, select: str, prelude: str) -> str: ...

    # These take SQL in the engine's own dialect.

    @abstractmethod
    def _column_names(self, sql: str) -> list[str]: ...

    @abstractmethod
    def _arrays(self, sql: str, types: Mapping[str, str]) -> Arrays: ...

    @abstractmethod
    def _batches(self, sql: str) -> Iterator[Rows]: ...


def without_blank_flags(table: str, columns: Iterable[str]) -> str:
    selected = (f"NULLIF({_FLAG}, '') AS {column}" if column == "invalid_reason" else column for column in columns)
    return f"SELECT {', '.join(selected)} FROM {table} v"


def quoted(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, mark * 2) + mark
