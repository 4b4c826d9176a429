"""The query for a cohort in a scoring script."""

from omop_plp.omop.cohorts.build import cohort_sql as spans_sql

__all__ = ["spans_sql"]
