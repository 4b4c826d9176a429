"""The type of a table that is held as one dictionary for each row."""

from typing import Any

Records = list[dict[str, Any]]
