"""Reads a report in either browser as its reader would, and says whether a shown figure is true of a number."""

import re

import pandas as pd
import pypdfium2

_NUMBER = r"[-+]?\d[\d,]*(?:\.\d+)?%?"
_FIGURE = re.compile(rf"(≈?)({_NUMBER})(?:(?: to |\N{{EN DASH}})({_NUMBER}))?(?: \(({_NUMBER}) to ({_NUMBER})\))?")
_TABLE = """selector => [...document.querySelector(selector).querySelectorAll("tr:not([hidden])")].map((row) =>
    [...row.cells].map((cell) => cell.textContent.replace(/\\s+/g, " ").trim()))"""


def shown_table(page, selector):
    """The text of the first table that matches, without the rows that a filter hides."""
    head, *rows = page.evaluate(_TABLE, selector)
    return pd.DataFrame(rows, columns=head)


def text_of(page, selector):
    return page.evaluate("selector => document.querySelector(selector).innerText", selector)


def follow(page, link, awaited="#one-model h1"):
    page.evaluate("link => { location.hash = link }", link)
    page.wait_for_selector(awaited)


def _span(text):
    """The numbers that would be rounded to this text."""
    digits, scale = text.rstrip("%").replace(",", ""), 0.01 if text.endswith("%") else 1
    half = 0.5001 * 10.0 ** -len(digits.partition(".")[2]) + 1e-6 * abs(float(digits))
    return scale * (float(digits) - half), scale * (float(digits) + half)


def assert_true_of(text, value, lower=None, upper=None, *, is_exact):
    """An exact figure is the number, rounded. A shared one is a range or digits that hold it, and its interval."""
    match = _FIGURE.match(text.replace("\N{MINUS SIGN}", "-"))
    assert match, f"{text!r} is no figure, and {value} was expected"
    is_rough, first, last, shown_lower, shown_upper = match.groups()
    assert not is_rough and not (is_exact and last), text
    assert _span(first)[0] <= value <= _span(last or first)[1], (text, value)
    assert (shown_lower is None) == pd.isna(lower), (text, lower)
    if shown_lower:
        assert _span(shown_lower)[0] <= lower and upper <= _span(shown_upper)[1], (text, lower, upper)
        assert not is_exact or (lower <= _span(shown_lower)[1] and _span(shown_upper)[0] <= upper), (text, lower, upper)


def printed_pages(page):
    """The text of each page of the browser's own print, with single spaces."""
    return [" ".join(sheet.get_textpage().get_text_bounded().split()) for sheet in pypdfium2.PdfDocument(page.pdf())]
