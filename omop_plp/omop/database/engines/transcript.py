"""A stand-in for a database, which collects its queries into one SQL statement and runs none of them."""

from collections.abc import Iterator, Mapping

from omop_plp._utils.errors import InputError
from omop_plp.omop.database.base import Arrays, Database, Rows, Table, without_blank_flags
from omop_plp.omop.database.site import Site


class Transcript(Database):
    def __init__(self, site: Site, dialect: str) -> None:
        super().__init__(site)
        self.dialect = dialect  # type: ignore[misc]
        self._queries: list[str] = []

    def statement(self, select: str) -> str:
        """Return one statement that has every derived table in its WITH clause, and ends with this query."""
        steps = ",\n".join(self._queries)
        lines = f"WITH\n{steps}\n{self._prepare(select)};".splitlines()
        return "".join(f"{line}\n" for line in lines if line.strip())

    def verbatim(self, sql: str) -> str:
        """Return a placeholder for SQL that must not be translated."""
        return self._placeholder(sql)

    def close(self) -> None:
        """There is nothing to close."""

    def is_empty(self, table: str) -> bool:
        return False

    def note(self, text: str) -> None:
        """There are no data to say anything about."""

    def _open(self, schema_key: str, name: str) -> Table:
        return Table(self._placeholder(self._relation(getattr(self.site, schema_key), name)), [])

    def _use(self, name: str, table: Table, columns: tuple[str, ...]) -> str:
        return f"({without_blank_flags(table.sql, columns)})" if "invalid_reason" in columns else table.sql

    def _derive(self, name: str, select: str, prelude: str) -> str:
        self._queries.append(f"{name} AS MATERIALIZED (\n{self._prepare(f'{prelude} {select}')}\n)")
        return name

    def _upload(self, name: str, columns: Arrays) -> str:
        raise _no_data()

    def _column_names(self, sql: str) -> list[str]:
        raise _no_data()

    def _arrays(self, sql: str, types: Mapping[str, str]) -> Arrays:
        raise _no_data()

    def _batches(self, sql: str) -> Iterator[Rows]:
        raise _no_data()


def _no_data() -> InputError:
    return InputError(
        "A cohort from your own SQL cannot go into the script. Store it in a cohort table, and name that."
    )
