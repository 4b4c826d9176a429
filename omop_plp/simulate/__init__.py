"""Synthetic OMOP CDM sites whose true risks are known."""

from omop_plp.simulate.writer import simulate

__all__ = ["simulate"]
