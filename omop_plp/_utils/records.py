"""A table as plain data, which is how work gives its results."""

from typing import Any

Records = list[dict[str, Any]]
