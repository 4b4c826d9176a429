"""Words a database's own error for the user."""

import re

# Engines repeat our statement, which may list person ids, and some add its plan or their own call stack.
_NOT_THE_REASON = re.compile(
    r"""
      ^LINE\ \d+:.*?^\ *\^+\ *$                # PostgreSQL, Redshift and DuckDB
    | ^==\ SQL\b.*                             # Spark and Databricks
    | (?<=;)\n'?[A-Z]\w*\ [^\n]*(?:\n[:+]-.*|\Z)  # Spark's plan
    | ^(?:JVM|Driver)\ stacktrace:.*
    | ^\t(?:at\ |\.\.\.\ \d+\ more)[^\n]*
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)


def whole_message(error: BaseException | str) -> str:
    """Return every line of an error that gives its reason, details or hints, joined into one."""
    return " ".join(_NOT_THE_REASON.sub("", str(error)).split())
