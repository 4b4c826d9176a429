"""The type of a table that is held as one dictionary for each row."""

from typing import Any

Row = dict[str, Any]
Records = list[Row]
