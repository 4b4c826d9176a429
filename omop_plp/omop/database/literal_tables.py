"""Puts a few literal rows in place of a site's CDM."""

from collections.abc import Mapping, Sequence
from datetime import date

from omop_plp.omop.database.base import Database, Table
from omop_plp.omop.database.specification import column_type

_TYPES = {"BIGINT": "BIGINT", "DOUBLE": "FLOAT", "DATE": "DATE", "TIMESTAMP": "DATETIME", "VARCHAR": "VARCHAR(255)"}

# The names of the columns with spaces between them, and then the rows. Dates and times are ISO text.
LiteralTable = tuple[str, Sequence[Sequence[object]]]


def use_literal_tables(db: Database, tables: Mapping[str, LiteralTable]) -> None:
    """Make these the only tables that the connection can read. They are temporary."""
    db.hides_own_tables = True
    for name, (header, rows) in tables.items():
        columns = header.split()
        selects = (
            ", ".join(f"{_literal(db, value, column)} AS {column}" for column, value in zip(columns, row, strict=True))
            for row in rows
        )
        db.tables[name] = Table(db.derive(" UNION ALL ".join(f"SELECT {one}" for one in selects)), columns)


def _literal(db: Database, value: object, column: str) -> str:
    kind = column_type(column)
    if isinstance(value, str) and kind == "DATE":
        day = date.fromisoformat(value)
        return f"DATEFROMPARTS({day.year}, {day.month}, {day.day})"
    text = "NULL" if value is None else f"'{db.text(value)}'" if isinstance(value, str) else repr(value)
    return f"CAST({text} AS {_TYPES[kind]})"
