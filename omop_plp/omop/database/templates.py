"""OHDSI SQL templates, and their translation to a dialect."""

from functools import cache

from duckcdm.sqlrender import render, translate

from omop_plp._utils import bundled
from omop_plp.omop.database.statements import replace_unquoted

_GROUP_BY = "omop_plp_group_by"


@cache
def _text(name: str) -> str:
    lines = (bundled.SQL / f"{name}.sql").read_text(encoding="utf-8").splitlines()
    return "\n".join(line for line in lines if not line.lstrip().startswith("--"))


def template(name: str, /, **parameters: object) -> str:
    """Return a template from `sql/`, filled in. Parameters are numbers or our own SQL, and never a user's text."""
    return render(_text(name), **parameters)


def in_dialect(sql: str, dialect: str) -> str:
    if dialect != "bigquery":
        return translate(sql, dialect)
    # For BigQuery the translator numbers a GROUP BY's columns, and can run on past a UNION into the next SELECT, where
    # it puts a number in place of a person's id. BigQuery needs no such numbers.
    hidden = replace_unquoted(r"\bgroup\s+by\b", lambda _: _GROUP_BY, sql)
    return translate(hidden, dialect).replace(_GROUP_BY, "group by")


def day_number_sql(column: str) -> str:
    """Return an expression for a date as days since 1970, which every engine and NumPy read alike."""
    return f"DATEDIFF(day, CAST('19700101' AS DATE), {column})"
