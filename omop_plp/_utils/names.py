"""Compares names as users write them."""

import unicodedata


def key_of(name: object) -> str:
    """Return the form in which names and categories are compared, which ignores case, padding and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", str(name)).replace("\0", " ").split()).casefold()


def printable(text: str) -> str:
    """Return the text with a space for each control character, which could break a line or move the cursor."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
