"""What the rest of the package may ask of a database, whatever its engine."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from omop_plp.cdm.site import Site
from omop_plp.cdm.templates import in_dialect
from omop_plp.errors import InputError

Arrays = dict[str, np.ndarray]

VOCABULARY_TABLES = frozenset({"concept", "concept_ancestor", "concept_relationship", "vocabulary"})
_SQL_TYPES = {"int32": "INT", "int64": "BIGINT", "float64": "FLOAT"}


class QueryFailed(InputError):
    """The engine refused a statement. The message is the first line of its own, without the SQL."""


class Database(ABC):
    """Takes OHDSI SQL. Names and uploads stand in it as placeholders, filled only after translation, so that
    neither the renderer nor the translator ever sees a user's text."""

    dialect: ClassVar[str]

    def __init__(self, site: Site) -> None:
        self.site = site
        self._relations: list[str] = []
        self._columns: dict[str, list[str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def table(self, name: str, *columns: str) -> str:
        """A CDM table for use in SQL, checked to have these columns."""
        if name in VOCABULARY_TABLES and self.site.vocabulary_schema:
            return self._checked("vocabulary_schema", name, columns)
        return self._checked("cdm_schema", name, columns)

    def cohort_table(self, name: str) -> str:
        columns = ("cohort_definition_id", "subject_id", "cohort_start_date", "cohort_end_date")
        schema_key = "cohort_schema" if self.site.cohort_schema else "cdm_schema"
        return self._checked(schema_key, self.site.cohort_tables.get(name, name), columns)

    def upload(self, **columns: np.ndarray) -> str:
        """Integer arrays as a table for use in SQL. It is private to this connection."""
        return self._placeholder(self._upload(columns))

    def arrays(self, sql: str, **types: str) -> Arrays:
        """The named numeric columns of a query, in no particular row order. They must hold no null."""
        casts = ", ".join(f"CAST({name} AS {_SQL_TYPES[kind]}) AS {name}" for name, kind in types.items())
        return self._arrays(self._prepare(f"SELECT {casts} FROM ({sql}) wanted"), types)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._rows(self._prepare(sql))

    def _checked(self, schema_key: str, name: str, columns: tuple[str, ...]) -> str:
        schema = getattr(self.site, schema_key)
        described = f"{schema}.{name}" if schema else name
        relation = self._relation(schema, name)
        if relation not in self._columns:
            try:
                self._columns[relation] = [column.lower() for column in self._column_names(relation)]
            except QueryFailed as error:
                raise InputError(
                    f"The study needs the table '{described}', which cannot be read ({error}). "
                    f"Add it, grant SELECT on it, or give its schema as '{schema_key}' in a site file."
                ) from None
        if missing := [column for column in columns if column not in self._columns[relation]]:
            raise InputError(f"The table '{described}' has no column '{missing[0]}', which the study needs. Add it.")
        return self._placeholder(relation)

    def _relation(self, schema: str | None, name: str) -> str:
        return ".".join(quoted(part) for part in (schema, name) if part)

    def _placeholder(self, relation: str) -> str:
        self._relations.append(relation)
        return f"omop_plp_relation_{len(self._relations) - 1}"

    def _prepare(self, sql: str) -> str:
        translated = in_dialect(sql, self.dialect)
        return re.sub(r"\bomop_plp_relation_(\d+)\b", lambda found: self._relations[int(found[1])], translated)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _column_names(self, relation: str) -> list[str]: ...

    @abstractmethod
    def _upload(self, columns: Arrays) -> str: ...

    @abstractmethod
    def _arrays(self, sql: str, types: Mapping[str, str]) -> Arrays: ...

    @abstractmethod
    def _rows(self, sql: str) -> list[tuple[Any, ...]]: ...


def quoted(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, mark * 2) + mark


def first_line(error: BaseException) -> str:
    """Later lines of a driver's message quote the statement, which may hold person ids."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0]
