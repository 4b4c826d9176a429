"""An elastic-net path solver for sparse columns."""
