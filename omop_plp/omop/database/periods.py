"""Observation periods that overlap or adjoin are one period, as the CDM specifies."""

from omop_plp.omop.database.templates import template

START, END = "observation_period_start_date", "observation_period_end_date"
PERIOD_COLUMNS = ("person_id", START, END)
IS_SOUND = f"o.person_id IS NOT NULL AND DATEDIFF(day, o.{START}, o.{END}) >= 0"


def overlaps_sql(table: str) -> str:
    """Return a query for the `person_id` of periods that overlap or adjoin an earlier one."""
    return template("cdm/overlaps", observation_period=table, is_sound=IS_SOUND)


def merged_periods_sql(table: str, columns: list[str]) -> str:
    """Return a query for these columns of the merged periods. The earliest piece gives a period its id and type."""
    tie_breakers = [column for column in ("period_type_concept_id", "observation_period_id") if column in columns]
    return template(
        "cdm/merged_periods",
        observation_period=table,
        columns=", ".join(f"o.{column}" for column in columns),
        merged_columns=", ".join(f"o.merged_end AS {END}" if column == END else f"o.{column}" for column in columns),
        ordering=", ".join(f"o.{column}" for column in (START, END, *tie_breakers)),
        is_sound=IS_SOUND,
    )
