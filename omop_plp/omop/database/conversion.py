"""DuckDB expressions that convert text to the CDM's types. Each gives NULL for unreadable or ambiguous text."""

from omop_plp._utils.delimited import AMBIGUOUS_NUMBER, GROUPED_NUMBER, OTHER_MARK, SPACING_MARKS
from omop_plp.omop.database.engines.duck import literal
from omop_plp.omop.database.site import Site
from omop_plp.omop.database.specification import FLAG_COLUMNS, column_type

_NULL_WORDS = r"'', 'NULL', 'null', 'NA', 'N/A', 'n/a', 'NaN', 'nan', 'None', '\N'"
_PLAIN_DATES = "['%Y%m%d', '%d-%b-%Y', '%d %b %Y', '%d%b%Y', '%b %d, %Y', '%B %d, %Y', '%d %B %Y']"

ADVICE = {
    "BIGINT": "is not a whole number. Write it in full digits; a spreadsheet rounds long ids, as does any file "
    "that stores them as floating-point numbers, so export it again as text. "
    "An id with letters belongs in a column such as person_source_value",
    "DOUBLE": 'is not a plain number. Write it as 1234.5, or give its decimal_mark in a site file, as "." or ","',
    "DATE": "is not a date that can be read one way only. Write it as 2020-12-31, or give its 'date_format' "
    "in a site file, such as '%d/%m/%Y'",
}
ADVICE["TIMESTAMP"] = ADVICE["DATE"]


def has_value(text: str) -> str:
    return f"trim({text}) NOT IN ({_NULL_WORDS})"


def may_have_thousands(text: str) -> str:
    """Return a condition for text such as 4.297, whose point may be a decimal mark or may separate thousands."""
    return f"(contains({text}, '.') AND regexp_full_match(trim({text}), {literal(AMBIGUOUS_NUMBER)}))"


def converted(column: str, text: str, site: Site, exact_digits: int = 15) -> str:
    """Return an expression that converts the text to the column's type.

    If the text was once a float, `exact_digits` is how many digits of a whole number can be trusted.
    """
    kind = column_type(column)
    if kind in ("BIGINT", "DOUBLE") and site.decimal_mark:
        text = _without_thousands(text, site.decimal_mark, site.thousands_mark)
    trimmed = f"trim({text})"
    if kind == "VARCHAR":
        return f"CASE WHEN {has_value(text)} THEN {trimmed} END" if column in FLAG_COLUMNS else f"nullif({text}, '')"
    if kind == "BIGINT":
        # DuckDB would round 1.5, and expand an id that a spreadsheet has cut to 1.23457E+18.
        whole = rf"regexp_full_match({trimmed}, '[-+]?(\d+|\d{{1,{exact_digits}}}\.0+|\de\+0\d)')"
        plain = f"CAST(TRY_CAST({text} AS BIGINT) AS VARCHAR) = {text}"
        return f"CASE WHEN {plain} THEN TRY_CAST({text} AS BIGINT) WHEN {whole} THEN TRY_CAST({trimmed} AS BIGINT) END"
    if kind == "DOUBLE":
        if site.decimal_mark == ",":
            return f"CASE WHEN NOT contains({text}, '.') THEN TRY_CAST(replace({text}, ',', '.') AS DOUBLE) END"
        return f"CASE WHEN {has_value(text)} THEN TRY_CAST({text} AS DOUBLE) END"
    # The cast alone would take 01-02-03 for the year 1. A time zone is dropped: the day is the one that is written.
    year_first = f"TRY_CAST(regexp_replace({trimmed}, '(:\\d\\d(\\.\\d+)?) ?(Z|UTC|[-+][\\d:]+)$', '\\1') AS {kind})"
    parsed = f"try_strptime({trimmed}, {literal(site.date_format)})" if site.date_format else "NULL::DATE"
    own = f"CASE WHEN year({parsed}) >= 1000 THEN {parsed} END"  # %Y would read "15" as the year 15.
    return (
        f"CASE WHEN length({text}) = 10 AND {text} LIKE '____-__-__' THEN TRY_CAST({text} AS {kind}) "
        f"ELSE CAST(coalesce({own}, CASE WHEN regexp_matches({trimmed}, '^\\d{{4}}[-/]') THEN {year_first} "
        f"WHEN regexp_matches({trimmed}, '^\\d{{8}}$|[A-Za-z].*\\d{{4}}$') "
        f"THEN try_strptime({trimmed}, {_PLAIN_DATES}) END) AS {kind}) END"
    )


def _without_thousands(text: str, decimal_mark: str, thousands_mark: str | None) -> str:
    other = OTHER_MARK[decimal_mark]
    marks = literal(f"[{other}{SPACING_MARKS}]")
    # This test is quicker than the whole pattern, and rules out most values.
    has_mark = f"contains({text}, '{other}')" if thousands_mark in (None, other) else f"regexp_matches({text}, {marks})"
    is_grouped = f"{has_mark} AND regexp_full_match(trim({text}), {literal(GROUPED_NUMBER[decimal_mark])})"
    return f"(CASE WHEN {is_grouped} THEN regexp_replace({text}, {marks}, '', 'g') ELSE {text} END)"
