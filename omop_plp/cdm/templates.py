"""OHDSI SQL templates, and their translation to a dialect."""

from functools import cache

from duckcdm.sqlrender import render, translate

from omop_plp import bundled


@cache
def _text(name: str) -> str:
    lines = (bundled.SQL / f"{name}.sql").read_text(encoding="utf-8").splitlines()
    return "\n".join(line for line in lines if not line.lstrip().startswith("--"))


def template(name: str, /, **parameters: object) -> str:
    """Fill a template of `sql/`. Parameters are numbers or our own SQL, never a user's text."""
    return render(_text(name), **parameters)


def in_dialect(sql: str, dialect: str) -> str:
    return translate(sql, dialect)


def day_number(column: str) -> str:
    """Dates cross the connection as days since 1970, which every engine and numpy agree on."""
    return f"DATEDIFF(day, CAST('19700101' AS DATE), {column})"
