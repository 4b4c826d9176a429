"""Turns the output of PostgreSQL's binary COPY into arrays, a page at a time."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from omop_plp.omop.database.base import Arrays, QueryFailed

_HEADER_BYTES, _TRAILER_BYTES = 19, 2


class CopiedColumns(io.RawIOBase):
    """A file that keeps only the values of what is written to it. The rest is over half of the bytes."""

    def __init__(self, types: Mapping[str, str]) -> None:
        # Each row is a field count, then a length and a big-endian value for each field.
        fields: list[tuple[str, Any]] = [("", ">i2")]
        for name, kind in types.items():
            fields += [("", ">i4"), (name, np.dtype(kind).newbyteorder(">"))]
        self.layout, self._types = np.dtype(fields), types
        self._pages = {name: [np.empty(0, kind)] for name, kind in types.items()}
        self._written, self._unread = 0, b""

    def writable(self) -> bool:
        return True

    def write(self, page: Any) -> int:
        body = self._unread + page[max(_HEADER_BYTES - self._written, 0) :]
        rows = np.frombuffer(body, self.layout, len(body) // self.layout.itemsize)
        for name, kind in self._types.items():
            self._pages[name].append(rows[name].astype(kind))
        self._written, self._unread = self._written + len(page), body[rows.nbytes :]
        return len(page)

    def arrays(self, rows: int) -> Arrays:
        """Return the columns, given how many rows the server says that it sent."""
        if self._written != _HEADER_BYTES + rows * self.layout.itemsize + _TRAILER_BYTES:
            raise QueryFailed(f"one of {', '.join(self._types)} has empty values")
        return {name: np.concatenate(self._pages.pop(name)) for name in self._types}
