"""Compares names as users write them."""

import unicodedata


def key_of(name: object) -> str:
    """Return the form in which names and categories are compared, which ignores case, padding and Unicode form."""
    if (text := str(name)).isascii() and text.isalnum():  # Most ids are, and there may be millions of them.
        return text.lower()
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split()).casefold()


def printable(text: str) -> str:
    """Return the text with a space for each control character, which could break a line or move the cursor."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
