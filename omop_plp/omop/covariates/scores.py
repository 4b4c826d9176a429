"""Clinical risk scores, which are computed from the condition eras that start by the end of the window."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from omop_plp.data.entries import FEMALE, TargetEntries
from omop_plp.omop.covariates.blocks import Block, column_block, flags_of_batches
from omop_plp.omop.covariates.builder import Builder
from omop_plp.omop.covariates.score_points import CHARLSON, Points
from omop_plp.omop.covariates.source import ConceptFilter, Request, Source
from omop_plp.omop.covariates.sql_source import SqlSource
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.domains import CONDITION_ERA
from omop_plp.omop.database.templates import template

_MILDER_FORMS = {
    "diabetes with chronic complications": "diabetes (mild to moderate)",
    "moderate to severe liver disease": "mild liver disease",
    "metastatic solid tumor": "any malignancy",
}
CHARLSON_HIERARCHY = tuple(one._replace(category=_MILDER_FORMS.get(one.category, one.category)) for one in CHARLSON)


@dataclass(frozen=True)
class Score(Builder):
    """A sum of points for conditions, and in some scores also for age and sex."""

    name: str
    points: Sequence[Points]
    vocabulary: str | None = None  # the ICD vocabulary of the points' codes, if they have codes
    # Reaching each of these ages earns a point. A score with ages has a cell for everyone, even if it is zero.
    ages: tuple[int, ...] = ()
    female_points: int = 0

    def block(self, source: Source, request: Request) -> Block:
        members = self._members_by_code(source.db) if self.vocabulary else self._members_by_hierarchy(source)
        concepts, lines = np.concatenate(members), np.repeat(range(len(members)), list(map(len, members)))
        wanted = source.db.upload(concept_id=np.unique(concepts))
        batches = source.batches(
            CONDITION_ERA,
            replace(request, concepts=ConceptFilter()),
            f"r.condition_concept_id IN (SELECT w.concept_id FROM {wanted} w)",
        )

        def lines_of(recorded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            seen = np.isin(concepts, recorded)
            return concepts[seen], lines[seen]

        met = flags_of_batches(request, batches, lambda _: [], lines_of)
        total = self._total(met, source.height)
        if self.ages:
            if source.db.is_empty(source.db.table(CONDITION_ERA.table)):
                source.db.note(f"There are no conditions, so '{self.name}' counts only age and sex.")
            total, rows = total + self._personal_points(source.entries), np.arange(source.height)
        else:
            rows = np.flatnonzero(total)
        return column_block(source, rows, 1000 + request.analysis_id, total[rows], self.name)

    def sql(self, source: SqlSource, request: Request) -> str:
        personal = {f"e.age >= {age}": 1 for age in self.ages} | {f"e.gender_concept_id = {FEMALE}": self.female_points}
        return template(
            "scoring/score",
            entries=source.entries_table,
            records=source.records(CONDITION_ERA, request),
            members="\nUNION ALL\n".join(self._members_sql(source, one) for one in self.points),
            personal=" + ".join(f"CASE WHEN {holds} THEN {points} ELSE 0 END" for holds, points in personal.items()),
        )

    def _members_sql(self, source: SqlSource, points: Points) -> str:
        """Return a query for the `category`, `tenths` and `concept_id` of the concepts that earn these points."""
        category = [one.category for one in self.points].index(points.category)
        select = f"SELECT {category} AS category, {round(10 * points.weight)} AS tenths"
        if self.vocabulary:
            wanted = " OR ".join(map(_matches_sql, points.codes.split()))
            return f"{select}, concept_id FROM ({self._mapped_sql(source.db)}) m WHERE {wanted}"
        included, excluded = _ids(points.descendants_of).tolist(), _ids(points.less_descendants_of).tolist()
        sql = f"{select}, descendant_concept_id AS concept_id FROM ({source.descendants(included)}) b"
        if excluded:
            sql += f" WHERE descendant_concept_id NOT IN ({source.descendants(excluded)})"
        if points.concepts:
            sql += f" UNION ALL {select}, concept_id FROM ({_valid_sql(source.db, points.concepts)}) v"
        return sql

    def _personal_points(self, entries: TargetEntries) -> np.ndarray:
        ages_reached = (entries.birth_year != 0) * np.searchsorted(self.ages, entries.age, "right")
        return ages_reached + self.female_points * (entries.gender == FEMALE)

    def _total(self, met: Block, height: int) -> np.ndarray:
        """Return each row's points for conditions. `met` has a flag for each line of `points` that a row meets."""
        rows_by_line, categories = met.cells.transposed(), defaultdict(list)
        for column, line in enumerate((met.ids // 1000).tolist()):
            rows = rows_by_line.indices[rows_by_line.starts[column] : rows_by_line.starts[column + 1]]
            categories[self.points[line].category].append((round(10 * self.points[line].weight), rows))
        # The sum is in whole tenths, so that it does not depend on the order of addition.
        tenths = np.zeros(height, np.int64)
        for levels in categories.values():
            highest = np.zeros(height, np.int16)
            for weight, rows in sorted(levels, key=lambda level: level[0]):
                highest[rows] = weight
            tenths += highest
        return tenths / 10

    def _members_by_hierarchy(self, source: Source) -> list[np.ndarray]:
        """Return the concepts of each line of `points`, from the concept hierarchy."""
        listed = chain.from_iterable(_ids(f"{one.descendants_of} {one.less_descendants_of}") for one in self.points)
        ancestors, descendants = source.hierarchy(tuple(listed))

        def below(text: str) -> np.ndarray:
            return np.union1d(descendants[np.isin(ancestors, _ids(text))], _ids(text))

        return [
            np.union1d(
                np.setdiff1d(below(one.descendants_of), below(one.less_descendants_of)), _valid(source, one.concepts)
            )
            for one in self.points
        ]

    def _mapped_sql(self, db: Database) -> str:
        return template(
            "covariates/mapped_codes",
            concept=db.table("concept", "concept_id", "concept_code", "vocabulary_id"),
            concept_relationship=db.table("concept_relationship", "concept_id_1", "concept_id_2", "relationship_id"),
            vocabulary=self.vocabulary,
        )

    def _members_by_code(self, db: Database) -> list[np.ndarray]:
        """Return the concepts of each line of `points`, from the mappings of its ICD codes."""
        mapped = db.rows(self._mapped_sql(db))
        if not mapped:
            db.note(f"The vocabulary maps no {self.vocabulary} code to SNOMED, so nobody scores on '{self.name}'.")
        codes, concepts = np.array([str(row[0]) for row in mapped], str), np.array([row[1] for row in mapped], np.int64)
        return [concepts[np.any([_matches(codes, code) for code in one.codes.split()], axis=0)] for one in self.points]


def _ids(text: str) -> np.ndarray:
    return np.array(text.split(), np.int64)


def _valid(source: Source, listed: str) -> np.ndarray:
    return source.db.arrays(_valid_sql(source.db, listed), concept_id="int64")["concept_id"] if listed else _ids("")


def _valid_sql(db: Database, listed: str) -> str:
    concept = db.table("concept", "concept_id", "invalid_reason")
    return template("covariates/valid_concepts", concept=concept, listed=_ids(listed).tolist())


def _matches(codes: np.ndarray, pattern: str) -> np.ndarray:
    if pattern.endswith("*"):
        return np.strings.startswith(codes, pattern[:-1])
    lowest, _, highest = pattern.partition("..")
    return (codes >= lowest) & (codes <= (highest or lowest))


def _matches_sql(pattern: str) -> str:
    lowest, _, highest = pattern.partition("..")
    if highest:
        return f"""concept_code COLLATE "C" BETWEEN '{lowest}' AND '{highest}'"""
    return f"concept_code LIKE '{pattern.replace('*', '%')}'"
