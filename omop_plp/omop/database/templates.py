"""OHDSI SQL templates, and their translation to a dialect."""

from functools import cache

from duckcdm.sqlrender import render, translate

from omop_plp._utils import bundled
from omop_plp.omop.database.statements import replace_unquoted

_GROUP_BY, _COALESCE = "omop_plp_group_by", "omop_plp_first_known"
_EPOCH = "CAST('19700101' AS DATE)"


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
    # It also turns COALESCE(x, 0) into a whole number, which would round a measured value.
    hidden = replace_unquoted(r"\b(?:coalesce|isnull)(?=\s*\()", lambda _: _COALESCE, hidden)
    # A cast of text to a date becomes a long expression, which each use of it repeats.
    hidden = hidden.replace(_EPOCH, "DATEFROMPARTS(1970, 1, 1)")
    translated = translate(hidden, dialect).replace(_GROUP_BY, "group by").replace(_COALESCE, "coalesce")
    # BigQuery has no bare set operators, and the translator completes only some.
    return replace_unquoted(
        r"\b(?:union|except)\b(?!\s+(?:all|distinct)\b)", lambda found: f"{found[0]} distinct", translated
    )


def day_number_sql(column: str) -> str:
    """Return an expression for a date as days since 1970, which every engine and NumPy read alike."""
    return f"DATEDIFF(day, {_EPOCH}, {column})"
