"""Compiles a YAML cohort to one SELECT, with the semantics of OHDSI's Circe."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from omop_plp.omop.database import domains
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.periods import END, IS_SOUND, PERIOD_COLUMNS, START
from omop_plp.omop.database.templates import day_number_sql, template
from omop_plp.study.cohort import ConceptSet, Event, Requirement, RuleCohort

TABLES = {
    "condition": domains.CONDITION.table,
    "drug": domains.DRUG.table,
    "drug_era": domains.DRUG_ERA.table,
    "procedure": domains.PROCEDURE.table,
    "device": domains.DEVICE.table,
    "measurement": domains.MEASUREMENT.table,
    "observation": domains.OBSERVATION.table,
    "visit": domains.VISIT.table,
    "death": "death",
}
OBSERVED_VISITS = "observed_visits"


def periods_sql(db: Database) -> str:
    """Return a query for `person_id`, `first_day` and `last_day` of the valid observation periods, merged."""
    return template(
        "cohorts/periods",
        observation_period=db.table("observation_period", *PERIOD_COLUMNS),
        first_day=day_number_sql(START),
        last_day=day_number_sql(END),
        is_sound=IS_SOUND,
    )


@dataclass(frozen=True)
class RuleCompiler:
    db: Database
    cohort: RuleCohort
    # By name, derived tables to read in place of the CDM's. Their records are already limited to `db.persons`.
    narrowed: Mapping[str, str] = field(default_factory=dict)

    def sql(self) -> str:
        """Return a query for the cohort's `subject_id`, `start_day` and `end_day`."""
        spans = self.unmerged_sql()
        return template("cohorts/merged", spans=spans) if self.cohort.merge_overlaps else spans

    def unmerged_sql(self) -> str:
        """Return the same query as `sql`, without the step that merges a person's overlapping rows."""
        events = (self._events(event, self.cohort.until_event_end and event.has_end) for event in self.cohort.entry)
        entries = template(
            "cohorts/observed",
            events=" UNION ALL ".join(events),
            periods=self._periods(),
            days_before=self.cohort.observed_days_before,
            days_after=self.cohort.observed_days_after,
        )
        for requirement in self.cohort.require:
            entries = self._meeting(requirement, entries)
        return template("cohorts/exit", entries=entries, duration=self.cohort.duration_days)

    def _meeting(self, requirement: Requirement, entries: str) -> str:
        start, end = requirement.days
        return template(
            "cohorts/requirement",
            entries=entries,
            events=self._events(requirement),
            has_start=start is not None,
            start=start,
            has_end=end is not None,
            end=end,
            within_observation=not requirement.outside_observation,
            wants_any=requirement.at_least == 1 and requirement.at_most is None,
            wants_none=requirement.at_most == 0 and not requirement.at_least,
            at_least=requirement.at_least or 0,
            has_most=requirement.at_most is not None,
            at_most=requirement.at_most,
        )

    def _events(self, event: Event, until_end: bool = False) -> str:
        table = domains.DATED_TABLES[TABLES[event.domain]]
        reads_end = until_end or event.needs_end
        # The table of deaths has neither a concept nor an id.
        ordering = [table.start] if event.death else [table.start, f"{table.name}_id"]
        is_read = {
            **dict.fromkeys(ordering, event.first_ever),
            table.concept: not event.death,
            table.end or "": reads_end,
            "days_supply": reads_end and event.drug,
            "provider_id": event.provider_specialty,
            "value_as_number": event.value_between,
            "unit_concept_id": event.unit,
        }
        columns = dict.fromkeys([table.start, *(column for column, read in is_read.items() if column and read)])
        lowest, highest = event.value_between or (None, None)
        return template(
            "cohorts/events",
            records=self._table(table.name, "person_id", *columns),
            by_concept=event.concept_set is not None,
            concept_set=event.concept_set and self._concept_set(event.concept_set, table.name),
            concept_column=table.concept,
            ordering=", ".join(f"r.{column}" for column in ordering),
            start_day=day_number_sql(f"r.{table.start}"),
            end_day=_end_day_sql(table) if reads_end else None,
            reads_end=reads_end,
            at_end=event.at == "end",
            until_end=until_end,
            min_duration=event.min_duration_days,
            restricted=self.db.persons is not None and table.name not in self.narrowed,
            persons=self.db.persons,
            first_ever=event.first_ever,
            by_specialty=bool(event.provider_specialty),
            provider=event.provider_specialty and self.db.table("provider", "provider_id", "specialty_concept_id"),
            specialties=event.provider_specialty,
            by_value=event.value_between is not None,
            lowest=lowest,
            highest=highest,
            by_unit=bool(event.unit),
            units=event.unit,
            during_visit=event.during_visit is not None,
            covering_visit=event.during_visit and self._covering_visit(event.during_visit),
        )

    def _covering_visit(self, name: str) -> str:
        stored = self.narrowed.get(OBSERVED_VISITS)
        visits = f"SELECT * FROM {stored} s" if stored else self.observed_visits_sql()
        return template(
            "cohorts/covering_visit", visits=visits, concept_set=self._concept_set(name, domains.VISIT.table)
        )

    def observed_visits_sql(self) -> str:
        columns = ("person_id", "visit_concept_id", "visit_start_date", "visit_end_date")
        return template(
            "cohorts/observed_visits",
            visit_occurrence=self._table("visit_occurrence", *columns),
            periods=self._periods(),
            start_day=day_number_sql("v.visit_start_date"),
            end_day=day_number_sql("v.visit_end_date"),
        )

    def _concept_set(self, name: str, table: str) -> str:
        """Return a query for the `concept_id` of a set, and record that the set selects records of this table."""
        sql = concept_set_sql(self._table, self.cohort.concepts[name])
        record_concept_set(self.db, table, name, sql)
        return sql

    def _periods(self) -> str:
        narrowed = self.narrowed.get("observation_period")
        return f"SELECT person_id, first_day, last_day FROM {narrowed} o" if narrowed else periods_sql(self.db)

    def _table(self, name: str, *columns: str) -> str:
        return self.narrowed.get(name) or self.db.table(name, *columns)


def concept_set_sql(table: Callable[..., str], concepts: ConceptSet) -> str:
    """Return a query for the `concept_id` of a set. `table` works as `Database.table` does."""

    def listed(ancestors: tuple[int, ...], exactly: tuple[int, ...]) -> str:
        columns = ("concept_id", "invalid_reason") if ancestors else ("concept_id",)
        return template(
            "cohorts/concepts",
            concept=table("concept", *columns),
            concept_ancestor=ancestors and table("concept_ancestor", "ancestor_concept_id", "descendant_concept_id"),
            listed=ancestors + exactly,
            has_ancestors=bool(ancestors),
            ancestors=ancestors,
        )

    included = [f"SELECT {concept} AS concept_id" for concept in concepts.ids]
    if concepts.include or concepts.include_exactly:
        included.append(listed(concepts.include, concepts.include_exactly))
    has_exclusions = bool(concepts.exclude + concepts.exclude_exactly)
    return template(
        "cohorts/concept_set",
        included=" UNION ".join(included),
        has_exclusions=has_exclusions,
        excluded=has_exclusions and listed(concepts.exclude, concepts.exclude_exactly),
    )


def record_concept_set(db: Database, table: str, name: str, sql: str | None) -> None:
    """Record which concepts select records of a table, so that the broken rows among those records are counted."""
    known = db.reads.concept_sets[table].get(name)
    # The cohorts in one subset may each have a set of this name.
    if known and sql and sql not in known:
        sql = f"{known} UNION {sql}"
    elif known:
        return
    db.reads.concept_sets[table][name] = sql


def _end_day_sql(table: domains.DatedTable) -> str:
    """Return SQL for a record's last day. As in Circe, a record without one lasts for its days' supply, or one day."""
    start, end = day_number_sql(f"r.{table.start}"), day_number_sql(f"r.{table.end}")
    if not table.may_lack_end:
        return end
    length = "COALESCE(r.days_supply, 1)" if table.name == domains.DRUG.table else "1"
    return f"COALESCE({end}, {start} + {length})"
