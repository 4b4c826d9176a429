"""Narrows the tables that YAML cohorts read several times, so that the database scans each of them once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from omop_plp.omop.cohorts.rules import OBSERVED_VISITS, TABLES, RuleCompiler, concept_set_sql, periods_sql
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.domains import DATED_TABLES, VISIT
from omop_plp.omop.database.templates import template
from omop_plp.study.cohort import ConceptSet, RuleCohort


def narrowed_tables(db: Database, cohorts: Sequence[RuleCohort]) -> dict[str, str]:
    """Return, by the name of a CDM table, a derived table that has every row of it that these cohorts can select."""
    # Compiling the cohorts checks the tables, and records which columns are read.
    for cohort in cohorts:
        RuleCompiler(db, cohort).unmerged_sql()

    by_table = _concept_sets(cohorts)
    tables = _vocabulary(db, list(chain(*by_table.values())))
    for table, sets in by_table.items():
        if len(sets) > 1:
            included = concept_set_sql(lambda name, *columns: tables.get(name) or db.table(name, *columns), _any(sets))
            # An empty list is not valid SQL, and one more concept does no harm.
            ids = np.union1d(db.arrays(included, concept_id="int64")["concept_id"], [-1])
            tables[table] = _narrowed(db, table, DATED_TABLES[table].concept, db.listed(ids), db.persons)
    if db.persons and len(cohorts) > 1:
        periods = f"SELECT o.* FROM ({periods_sql(db)}) o WHERE o.person_id IN (SELECT p.person_id FROM {db.persons} p)"
        tables["observation_period"] = db.derive(periods)
    if sum(event.during_visit is not None for one in cohorts for event in (*one.entry, *one.require)) > 1:
        tables[OBSERVED_VISITS] = db.derive(RuleCompiler(db, cohorts[0], tables).observed_visits_sql())
    return tables


def _vocabulary(db: Database, sets: list[ConceptSet]) -> dict[str, str]:
    ancestors = _distinct(one.include + one.exclude for one in sets)
    if len(sets) < 2 or not ancestors:
        return {}
    named = _distinct(one.include_exactly + one.exclude_exactly for one in sets) + ancestors
    hierarchy = _narrowed(db, "concept_ancestor", "ancestor_concept_id", db.listed(np.array(ancestors)))
    below = db.arrays(f"SELECT descendant_concept_id AS concept_id FROM {hierarchy} a", concept_id="int64")
    concepts = db.listed(np.union1d(below["concept_id"], named))
    return {"concept_ancestor": hierarchy, "concept": _narrowed(db, "concept", "concept_id", concepts)}


def _narrowed(db: Database, table: str, column: str, concepts: str, persons: str | None = None) -> str:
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


def _concept_sets(cohorts: Sequence[RuleCohort]) -> dict[str, list[ConceptSet]]:
    """Return, by table, the concept set of each scan that the cohorts would make."""
    by_table = defaultdict(list)
    for cohort in cohorts:
        for event in (*cohort.entry, *cohort.require):
            for table, name in ((TABLES[event.domain], event.concept_set), (VISIT.table, event.during_visit)):
                if name is not None:
                    by_table[table].append(cohort.concepts[name])
    return by_table


def _any(sets: list[ConceptSet]) -> ConceptSet:
    """Return a set with all that any of these sets includes, and with no exclusion."""
    return ConceptSet.model_construct(
        include=_distinct(one.include for one in sets),
        include_exactly=_distinct(one.include_exactly for one in sets),
        ids=_distinct(one.ids for one in sets),
    )


def _distinct(lists: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    return tuple(sorted(set(chain(*lists))))
