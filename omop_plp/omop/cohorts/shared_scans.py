"""Narrows the tables that YAML cohorts read several times, so that the database scans each of them once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from omop_plp.omop.cohorts.rules import TABLES, RuleCompiler, concept_set_sql
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.domains import DATED_TABLES, VISIT
from omop_plp.omop.database.templates import template
from omop_plp.study.cohort import ConceptSet, RuleCohort


def narrowed_tables(db: Database, cohorts: Sequence[RuleCohort]) -> dict[str, str]:
    """Return, by the name of a CDM table, a derived table that has every row of it that these cohorts can select."""
    # Compiling the cohorts checks the tables, and records which columns are read.
    for cohort in cohorts:
        RuleCompiler(db, cohort).sql()

    def narrowed(table: str, column: str, concepts: str, persons: str | None = None) -> str:
        columns = sorted(db.reads.columns[table])
        return db.derive(
            template(
                "cohorts/narrowed",
                columns=", ".join(f"r.{name}" for name in columns),
                records=db.table(table, *columns),
                concept_column=column,
                concepts=concepts,
                restricted=persons is not None,
                persons=persons,
            )
        )

    by_table = _concept_sets(cohorts)
    tables = {
        table: narrowed(table, DATED_TABLES[table].concept, concept_set_sql(db.table, _included(sets)), db.persons)
        for table, sets in by_table.items()
        if len(sets) > 1
    }
    every = list(chain(*by_table.values()))
    ancestors = _distinct(one.include + one.exclude for one in every)
    if len(every) > 1 and ancestors:
        exactly = _distinct(one.include_exactly + one.exclude_exactly for one in every)
        named = concept_set_sql(db.table, ConceptSet(include=ancestors, include_exactly=exactly))
        tables["concept"] = narrowed("concept", "concept_id", named)
        tables["concept_ancestor"] = narrowed("concept_ancestor", "ancestor_concept_id", ", ".join(map(str, ancestors)))
    return tables


def _concept_sets(cohorts: Sequence[RuleCohort]) -> dict[str, list[ConceptSet]]:
    """Return, by table, the concept set of each scan that the cohorts would make."""
    by_table = defaultdict(list)
    for cohort in cohorts:
        for event in (*cohort.entry, *cohort.require):
            for table, name in ((TABLES[event.domain], event.concept_set), (VISIT.table, event.during_visit)):
                if name is not None:
                    by_table[table].append(cohort.concepts[name])
    return by_table


def _included(sets: list[ConceptSet]) -> ConceptSet:
    """Return a set with all that any of these sets includes, and with no exclusion."""
    return ConceptSet.model_construct(
        include=_distinct(one.include for one in sets),
        include_exactly=_distinct(one.include_exactly for one in sets),
        ids=_distinct(one.ids for one in sets),
    )


def _distinct(lists: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    return tuple(sorted(set(chain(*lists))))
