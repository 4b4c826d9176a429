"""Turns the typed values of Excel, SAS, Stata and SPSS files into the cells that a CSV file would give."""


class Label(str):
    """A value label that has taken the place of its code."""


class Inexact(float):
    """A whole number that is too large for its file to have kept every digit.

    It is written with an exponent, as a spreadsheet writes it, so it serves as a measurement and is refused as an id.
    """

    def __str__(self) -> str:
        return f"{self:.16e}"


def cell_of(value: object, exact_below: float) -> object:
    """Return the value as text, unless it is a date or a fraction, whose text would depend on a notation."""
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, int | float) and float(value).is_integer():
        return str(int(value)) if abs(value) < exact_below else Inexact(value)
    return value
