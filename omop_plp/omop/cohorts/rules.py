"""Compiles a YAML cohort to one SELECT, with the semantics of OHDSI's Circe."""

from dataclasses import dataclass

from omop_plp.omop.database import domains
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.periods import END, IS_SOUND, PERIOD_COLUMNS, START
from omop_plp.omop.database.templates import day_number_sql, template
from omop_plp.study.cohort import Event, Requirement, RuleCohort

_DOMAINS = {
    "condition": domains.CONDITION,
    "drug": domains.DRUG,
    "measurement": domains.MEASUREMENT,
    "observation": domains.OBSERVATION,
}


def periods_sql(db: Database) -> str:
    """Return a query for `person_id`, `first_day` and `last_day` of the sound observation periods, merged."""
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
    persons: str | None

    def sql(self) -> str:
        entries = template(
            "cohorts/observed",
            events=" UNION ALL ".join(self._events(event) for event in self.cohort.entry),
            periods=periods_sql(self.db),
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
            at_least=requirement.at_least or 0,
            has_most=requirement.at_most is not None,
            at_most=requirement.at_most,
        )

    def _events(self, event: Event) -> str:
        domain = _DOMAINS[event.domain]
        id_column = f"{domain.table}_id"
        filters = {
            id_column: event.first_ever,
            "provider_id": event.provider_specialty,
            "value_as_number": event.value_between,
            "unit_concept_id": event.unit,
        }
        filtered = [column for column, used in filters.items() if used]
        lowest, highest = event.value_between or (None, None)
        return template(
            "cohorts/events",
            records=self.db.table(domain.table, "person_id", domain.concept, domain.start, *filtered),
            concept_set=self._concept_set(event.concept_set, domain),
            concept_column=domain.concept,
            date_column=domain.start,
            id_column=id_column,
            event_day=day_number_sql(f"r.{domain.start}"),
            restricted=self.persons is not None,
            persons=self.persons,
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

    def _covering_visit(self, visits: str) -> str:
        columns = ("person_id", "visit_concept_id", "visit_start_date", "visit_end_date")
        return template(
            "cohorts/covering_visit",
            visit_occurrence=self.db.table("visit_occurrence", *columns),
            concept_set=self._concept_set(visits, domains.VISIT),
            periods=periods_sql(self.db),
            start_day=day_number_sql("v.visit_start_date"),
            end_day=day_number_sql("v.visit_end_date"),
        )

    def _concept_set(self, name: str, domain: domains.Domain) -> str:
        concepts = self.cohort.concepts[name]
        has_exclusions = bool(concepts.exclude + concepts.exclude_exactly)
        sql = template(
            "cohorts/concept_set",
            included=self._concepts(concepts.include, concepts.include_exactly),
            has_exclusions=has_exclusions,
            excluded=has_exclusions and self._concepts(concepts.exclude, concepts.exclude_exactly),
        )
        self.db.reads.concept_sets[domain.table][name] = sql
        return sql

    def _concepts(self, ancestors: tuple[int, ...], exactly: tuple[int, ...]) -> str:
        return template(
            "cohorts/concepts",
            concept=self.db.table("concept", "concept_id", *["invalid_reason"] * bool(ancestors)),
            concept_ancestor=ancestors
            and self.db.table("concept_ancestor", "ancestor_concept_id", "descendant_concept_id"),
            listed=ancestors + exactly,
            has_ancestors=bool(ancestors),
            ancestors=ancestors,
        )
