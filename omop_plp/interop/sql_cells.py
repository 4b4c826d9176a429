"""Covariates worked out wholly in SQL, for the ids that one model uses."""

from dataclasses import dataclass

from omop_plp._utils.errors import InputError
from omop_plp.data.entries import FEMALE
from omop_plp.omop.cohorts.build import cohort_sql
from omop_plp.omop.covariates import counts, measurements
from omop_plp.omop.covariates.concepts import HOSPITAL_STAYS, Recorded, during_a_stay
from omop_plp.omop.covariates.custom import CohortCovariate
from omop_plp.omop.covariates.score_points import Points
from omop_plp.omop.covariates.scores import Score
from omop_plp.omop.covariates.settings import CovariateSet
from omop_plp.omop.covariates.source import records_sql
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.domains import CONDITION_ERA, MEASUREMENT, VISIT, Domain
from omop_plp.omop.database.templates import day_number_sql, template
from omop_plp.study.cohort import Cohort, FileCohort, RuleCohort
from omop_plp.study.settings import CohortStudy

# The number that is multiplied by 1000, and the value.
_OF_AN_ENTRY = {
    "gender": ("e.gender_concept_id", "1"),
    "age": ("1", "e.age"),
    "age_group": ("FLOOR(e.age / 5.0)", "1"),
    "index_year": ("YEAR(e.cohort_start_date)", "1"),
    "index_month": ("MONTH(e.cohort_start_date)", "1"),
    "index_year_month": ("100 * YEAR(e.cohort_start_date) + MONTH(e.cohort_start_date)", "1"),
    "prior_observation_time": ("1", "e.index_day - e.first_day"),
}


def spans_sql(db: Database, cohort: Cohort) -> str:
    if isinstance(cohort, FileCohort):
        raise InputError("A file of cohort rows cannot go into the script. Load it into a cohort table, and name that.")
    sql = cohort_sql(db, cohort)
    return template("scoring/merged", spans=sql) if isinstance(cohort, RuleCohort) else sql


@dataclass(frozen=True)
class Cells:
    db: Database
    entries: str
    weights: str

    def of(self, study: CohortStudy, used: set[int]) -> str:
        """`row_id`, `covariate_id` and `amount`."""
        selects = ["SELECT 0 AS row_id, 0 AS covariate_id, CAST(0 AS FLOAT) AS amount WHERE 1 = 0"]
        for chosen in study.covariates:
            if isinstance(chosen, CohortCovariate):
                if chosen.id in used:
                    selects.append(self._cohort(chosen))
            elif not isinstance(chosen, CovariateSet):
                raise _unsupported(chosen.label)
            elif any(covariate % 1000 == chosen.analysis_id for covariate in used):
                covariate_id = f"CAST(k.number AS BIGINT) * 1000 + {chosen.analysis_id}"
                selects.append(
                    f"SELECT k.row_id, {covariate_id}, CAST(k.amount AS FLOAT) FROM ({self._family(chosen)}) k"
                )
        return "\nUNION ALL\n".join(selects)

    def _family(self, chosen: CovariateSet) -> str:
        """`row_id`, `number` and `amount`. The model's ids have already passed every rule on groups and filters."""
        build = chosen.family.build
        if chosen.name in _OF_AN_ENTRY:
            number, amount = _OF_AN_ENTRY[chosen.name]
            return f"SELECT e.row_id, {number} AS number, {amount} AS amount FROM {self.entries} e"
        if chosen.name in ("race", "ethnicity"):
            joined = f"{self.entries} e JOIN {self.db.table('person')} p ON p.person_id = e.person_id"
            return f"SELECT e.row_id, p.{chosen.name}_concept_id AS number, 1 AS amount FROM {joined}"
        match build:
            case Recorded():
                where = during_a_stay(self.db, self._below(HOSPITAL_STAYS)) if build.inpatient else ""
                records = self._records(chosen, build.domain, where)
                if not build.groups:
                    return _flags("concept_id", records)
                ancestors = self.db.table("concept_ancestor")
                return template(
                    "scoring/groups",
                    records=records,
                    concept_ancestor=ancestors,
                    weights=self.weights,
                    analysis=chosen.analysis_id,
                )
            case measurements.RangeGroup():
                records = self._records(chosen, MEASUREMENT, build.condition, range_group=measurements.RANGE_GROUP)
                return _flags("CAST(concept_id AS BIGINT) * 10 + range_group", records)
            case measurements.CodedAnswer():
                records = self._records(
                    chosen, build.domain, measurements.HAS_AN_ANSWER, answer_id="r.value_as_concept_id"
                )
                concept, answer = (
                    _hashed("concept_id", *measurements.CONCEPT_BITS),
                    _hashed("answer_id", *measurements.ANSWER_BITS),
                )
                return _flags(f"{concept} * {2 ** measurements.ANSWER_BITS[1]} + {answer}", records)
            case measurements.LatestValue():
                extra = {"unit_id": "COALESCE(r.unit_concept_id, 0)", "amount": "r.value_as_number"}
                records = self._records(
                    chosen, build.domain, build.condition, record_day=day_number_sql(f"r.{build.domain.start}"), **extra
                )
                return template("scoring/latest", records=records, modulus=build.unit_modulus)
            case counts.DistinctConcepts():
                return _counted("1", "COUNT(DISTINCT concept_id)", self._records(chosen, build.domain))
            case counts.visits:
                return _counted("1", "COUNT(*)", self._records(chosen, VISIT))
            case counts.visits_by_concept:
                return _counted("concept_id", "COUNT(*)", self._records(chosen, VISIT)) + ", concept_id"
            case Score():
                members = "\nUNION ALL\n".join(self._members(build, points) for points in build.points)
                records, personal = self._records(chosen, CONDITION_ERA), _personal_points(build)
                return template(
                    "scoring/score", entries=self.entries, records=records, members=members, personal=personal
                )
        raise _unsupported(chosen.label)

    def _records(self, chosen: CovariateSet, domain: Domain, where: str = "", **extra: str) -> str:
        concept, conditions = f"r.{domain.concept}", [where] if where else []
        if chosen.include + chosen.include_exactly:
            conditions.append(self._among(concept, chosen.include, chosen.include_exactly))
        if chosen.exclude + chosen.exclude_exactly:
            conditions.append(f"NOT {self._among(concept, chosen.exclude, chosen.exclude_exactly)}")
        return records_sql(self.db, self.entries, domain, chosen.window or (None, 0), " AND ".join(conditions), extra)

    def _among(self, column: str, ancestors: tuple[int, ...], exactly: tuple[int, ...] = ()) -> str:
        listed = f"{column} IN ({', '.join(map(str, ancestors + exactly))})"
        return f"({listed} OR {column} IN ({self._below(ancestors)}))" if ancestors else listed

    def _below(self, ancestors: tuple[int, ...]) -> str:
        listed, table = ", ".join(map(str, ancestors)), self.db.table("concept_ancestor")
        themselves = "".join(f" UNION ALL SELECT {one}" for one in ancestors)
        return f"SELECT descendant_concept_id FROM {table} a WHERE ancestor_concept_id IN ({listed}){themselves}"

    def _members(self, score: Score, points: Points) -> str:
        category = [one.category for one in score.points].index(points.category)
        labels = f"{category} AS category, {round(10 * points.weight)} AS tenths"
        concept = self.db.table("concept")
        if score.vocabulary:
            mapped = template(
                "covariates/mapped_codes",
                concept=concept,
                concept_relationship=self.db.table("concept_relationship"),
                vocabulary=score.vocabulary,
            )
            wanted = " OR ".join(map(_matching, points.codes.split()))
            return f"SELECT {labels}, concept_id FROM ({mapped}) m WHERE {wanted}"
        below, less, alone = (
            tuple(map(int, ids.split())) for ids in (points.descendants_of, points.less_descendants_of, points.concepts)
        )
        sql = f"SELECT {labels}, descendant_concept_id AS concept_id FROM ({self._below(below)}) b"
        sql += f" WHERE descendant_concept_id NOT IN ({self._below(less)})" if less else ""
        valid = template("covariates/valid_concepts", concept=concept, listed=alone)
        return f"{sql} UNION ALL SELECT {labels}, concept_id FROM ({valid}) v" if alone else sql

    def _cohort(self, chosen: CohortCovariate) -> str:
        amounts = {"flag": "1", "count": "COUNT(DISTINCT s.start_day)", "age": "e.age", "log_age": "LOG(e.age)"}
        return template(
            "scoring/cohort",
            entries=self.entries,
            spans=spans_sql(self.db, chosen.cohort),
            covariate=chosen.id,
            amount=amounts[chosen.value],
            needs_age=chosen.value.endswith("age"),
            bounded=chosen.window[0] is not None,
            window_start=chosen.window[0],
            window_end=chosen.window[1],
        )


def _personal_points(score: Score) -> str:
    points = {f"e.age >= {age}": 1 for age in score.ages} | {f"e.gender_concept_id = {FEMALE}": score.female_points}
    return " + ".join(f"CASE WHEN {condition} THEN {worth} ELSE 0 END" for condition, worth in points.items())


def _flags(number: str, records: str) -> str:
    return f"SELECT DISTINCT row_id, {number} AS number, 1 AS amount FROM ({records}) r"


def _counted(number: str, count: str, records: str) -> str:
    return f"SELECT row_id, {number} AS number, {count} AS amount FROM ({records}) r GROUP BY row_id"


def _hashed(column: str, dropped_bits: int, kept_bits: int) -> str:
    return f"((CAST({column} AS BIGINT) * {measurements.KNUTH} >> {dropped_bits}) % {2**kept_bits})"


def _matching(pattern: str) -> str:
    lowest, _, highest = pattern.partition("..")
    if highest:
        return f"""concept_code COLLATE "C" BETWEEN '{lowest}' AND '{highest}'"""
    return f"concept_code LIKE '{pattern.replace('*', '%')}'"


def _unsupported(label: str) -> InputError:
    return InputError(f"The covariates '{label}' cannot be written as SQL. Use the model through 'predict'.")
