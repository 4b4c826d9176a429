"""Splits a script of SQL, and finds the outermost parts of each statement.

The text is cut and never parsed, because the translator must get it as it was written. A parser such as sqlglot cannot
read OHDSI's `{condition} ? {text}` markup, and changes expressions when it writes them out again.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

_COMMENT_OR_QUOTE = re.compile(r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"[^"]*"|['"]|/\*""", re.DOTALL)
# These patterns are matched against `Sql.outline`, in which quoted text and the insides of brackets are hidden.
WITH = r"with\s+(?:recursive\s+)?(?:[\w\"~]+\s*(?:\(\s*\))?\s*\bas\s*(?:(?:not\s+)?materialized\s*)?\(\s*\)\s*,?\s*)+"
_SET_OPERATOR = r"(?i)\b(?:union|except|intersect)\b(?:\s+(?:all|distinct)\b)?"
_TOP = r"select\s+(?:distinct\s+)?top\s+\d.*"


@dataclass(frozen=True)
class Sql:
    """A piece of SQL and its outline.

    The outline is as long as the text, but hides whatever is quoted or in brackets. A pattern that is matched against
    it therefore sees only the outermost level of the SQL.
    """

    text: str
    outline: str

    @classmethod
    def of(cls, text: str) -> "Sql":
        pieces, depth = [], 0
        for piece in re.split(r"([()])", unquoted(text)):
            depth -= piece == ")"
            if depth < 0:
                raise ValueError("a ')' closes nothing. Check the brackets")
            pieces.append(" " * len(piece) if depth else piece)
            depth += piece == "("
        if depth:
            raise ValueError("a '(' is never closed. Check the brackets")
        return cls(text, "".join(pieces))

    def match(self, pattern: str) -> list[str] | None:
        """Return the original text of each group if the pattern matches the whole outline, and otherwise None."""
        found = re.fullmatch(rf"\s*{pattern}\s*", self.outline, re.IGNORECASE | re.DOTALL)
        return found and [self.text[slice(*found.span(group + 1))] for group in range(found.re.groups)]

    def split(self, separator: str) -> list[str]:
        """Return the pieces between the separators that are outside all quotes and brackets."""
        cuts = [-1, *(found.start() for found in re.finditer(separator, self.outline)), len(self.text)]
        pieces = (self.text[after + 1 : before].strip() for after, before in pairwise(cuts))
        return [piece for piece in pieces if piece]


def self_contained(sql: str, is_nested: bool = False) -> str:
    """Return SQL that means the same inside another query, and on engines that have LIMIT in place of TOP.

    Each SELECT TOP gets brackets of its own, since the translator ends its LIMIT at the next closing bracket. A final
    ORDER BY that limits nothing is removed, since SQL Server refuses it in a subquery.
    """
    if not re.search(r"(?i)\btop\b|\border\s+by\b", unquoted(sql)):
        return sql
    sql = replace_unquoted(r"\btop\s*\(\s*(\d+)\s*\)", lambda found: f"TOP {found[1]} ", sql)
    for group in reversed(list(re.finditer(r"\((\s*)\)", Sql.of(sql).outline))):
        given = sql[slice(*group.span(1))]
        inner = self_contained(given, is_nested=True)
        is_bracketed = Sql.of(given).match(_TOP) is not None and Sql.of(inner).match(r"\(\s*\)") is not None
        sql = sql[: group.start()] + (inner if is_bracketed else f"({inner})") + sql[group.end() :]
    if not (parts := Sql.of(sql).match(rf"({WITH})?((?:select\b|\(\s*\)\s*(?:union|except|intersect)\b).*)")):
        return sql
    prelude, query = parts
    operators = list(re.finditer(_SET_OPERATOR, Sql.of(query).outline))
    if not operators and Sql.of(query).match(_TOP) is not None:
        return f"{prelude}({query})"
    ending = ""
    # An ORDER BY ahead of a set operator is an error, which the engine is left to report.
    ordered = Sql.of(query).match(r"(.*?)(\border\s+by\b.*)")
    if ordered and all(operator.end() <= len(ordered[0]) for operator in operators):
        query, ending = ordered
        if Sql.of(ending).match(r".*\b(?:limit|offset|fetch)\b.*") is None and not (
            is_nested or _has_distinct_on(query)
        ):
            ending = ""
    cuts = [0, *(edge for operator in operators for edge in operator.span()), len(query)]
    pieces = (query[start:end] for start, end in pairwise(cuts))
    return prelude + "".join(one if Sql.of(one).match(_TOP) is None else f" ({one}) " for one in pieces) + ending


def _has_distinct_on(query: str) -> bool:
    """Return whether the query uses DISTINCT ON, whose result depends on its ORDER BY."""
    return Sql.of(query).match(r"select\s+distinct\s+on\b.*") is not None


def without_comments(text: str) -> str:
    """Return the SQL with a space for each comment. Raise ValueError if a quote or a comment is never closed."""

    def keep(found: re.Match[str]) -> str:
        if found[0] in ("'", '"', "/*"):
            raise ValueError(f"the {found[0]} on line {text.count(chr(10), 0, found.start()) + 1} is never closed")
        return found[0] if found[0][0] in "'\"" else " "

    return _COMMENT_OR_QUOTE.sub(keep, text)


def unquoted(text: str) -> str:
    """Return SQL of the same length, with tildes in place of whatever is quoted. It must have no comments."""
    return _COMMENT_OR_QUOTE.sub(lambda found: found[0][0] + "~" * (len(found[0]) - 2) + found[0][0], text)


def replace_unquoted(pattern: str, replacement: Callable[[re.Match[str]], str], text: str) -> str:
    """Return the SQL with each match of the pattern replaced, except within quotes."""
    pieces, done = [], 0
    for found in re.finditer(pattern, unquoted(text), re.IGNORECASE):
        pieces += [text[done : found.start()], replacement(found)]
        done = found.end()
    return "".join([*pieces, text[done:]])
