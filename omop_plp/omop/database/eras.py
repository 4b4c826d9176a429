"""Derives eras by the rules of OHDSI's scripts, for a site that has only the occurrence tables."""

from collections.abc import Callable

from omop_plp.omop.database import domains
from omop_plp.omop.database.templates import template

ERA_SOURCES = {"condition_era": domains.CONDITION, "drug_era": domains.DRUG}


def era_sql(name: str, table: Callable[..., str], persons: str | None) -> str:
    """Return a query for the named era table, limited to an uploaded table of persons if one is given."""
    source = ERA_SOURCES[name]
    columns = ("person_id", source.concept, source.start)
    if name == "condition_era":
        spans = template("cdm/condition_spans", records=table(source.table, *columns, "condition_end_date"))
    else:
        spans = template(
            "cdm/drug_spans",
            records=table(source.table, *columns, "drug_exposure_end_date", "days_supply"),
            concept_ancestor=table("concept_ancestor", "ancestor_concept_id", "descendant_concept_id"),
            concept=table("concept", "concept_id", "vocabulary_id", "concept_class_id"),
        )
    return template(
        "cdm/eras",
        spans=spans,
        era=name,
        concept_column=source.concept,
        source=source.table,
        restricted=persons is not None,
        persons=persons,
    )
