"""Just enough of SQL's grammar to split a script and find the outermost parts of each statement."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

_LEXEME = re.compile(r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"[^"]*"|['"]|/\*""", re.DOTALL)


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
