"""Just enough of SQL's grammar to split a script and find the outermost parts of each statement."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

_LEXEME = re.compile(r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"[^"]*"|['"]|/\*""", re.DOTALL)
# These patterns are for outlines.
WITH = r"with\s+(?:recursive\s+)?(?:[\w\"~]+\s*(?:\(\s*\))?\s*\bas\s*(?:(?:not\s+)?materialized\s*)?\(\s*\)\s*,?\s*)+"
_SET_OPERATOR = r"(?i)\b(?:union|except|intersect)\b(?:\s+(?:all|distinct)\b)?"
_TOP = r"select\s+(?:distinct\s+)?top\s+\d.*"


@dataclass(frozen=True)
class Sql:
    """`outline` is as long as `text`, but blank within quotes and brackets, so a match in it is an outermost one."""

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
        """The text of each group, if the whole outline matches."""
        found = re.fullmatch(rf"\s*{pattern}\s*", self.outline, re.IGNORECASE | re.DOTALL)
        return found and [self.text[slice(*found.span(group + 1))] for group in range(found.re.groups)]

    def split(self, separator: str) -> list[str]:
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
        if Sql.of(ending).match(r".*\b(?:limit|offset|fetch)\b.*") is None and not (is_nested or _picks_first(query)):
            ending = ""
    cuts = [0, *(edge for operator in operators for edge in operator.span()), len(query)]
    pieces = (query[start:end] for start, end in pairwise(cuts))
    return prelude + "".join(one if Sql.of(one).match(_TOP) is None else f" ({one}) " for one in pieces) + ending


def _picks_first(query: str) -> bool:
    return Sql.of(query).match(r"select\s+distinct\s+on\b.*") is not None


def without_comments(text: str) -> str:
    def keep(found: re.Match[str]) -> str:
        if found[0] in ("'", '"', "/*"):
            raise ValueError(f"the {found[0]} on line {text.count(chr(10), 0, found.start()) + 1} is never closed")
        return found[0] if found[0][0] in "'\"" else " "

    return _LEXEME.sub(keep, text)


def unquoted(text: str) -> str:
    """Text without comments, with a filler in place of whatever is quoted."""
    return _LEXEME.sub(lambda found: found[0][0] + "~" * (len(found[0]) - 2) + found[0][0], text)


def replace_unquoted(pattern: str, replacement: Callable[[re.Match[str]], str], text: str) -> str:
    pieces, done = [], 0
    for found in re.finditer(pattern, unquoted(text), re.IGNORECASE):
        pieces += [text[done : found.start()], replacement(found)]
        done = found.end()
    return "".join([*pieces, text[done:]])
