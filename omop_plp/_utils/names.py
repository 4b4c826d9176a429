"""Compares names as users write them."""

import unicodedata


def key_of(name: object) -> str:
    """Return the form in which names and categories are compared, which ignores case, padding and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", str(name)).replace("\0", " ").split()).casefold()
