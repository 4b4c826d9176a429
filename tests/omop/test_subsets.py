"""Subsets of cohorts, against cases that were worked by hand from CohortGenerator's SQL."""

import json
import re

import duckdb
import pytest
from pydantic import TypeAdapter

import omop_plp as plp
from omop_plp.omop.cohorts.build import cohort_rows, cohort_sql
from omop_plp.omop.database.engines.transcript import Transcript
from omop_plp.study.cohort import Cohort
from tests.helpers import GI_BLEED, day, one_person, write_cdm, write_yaml
from tests.omop.test_cohorts import days_of
from tests.omop.test_warehouses import RELAYED, relayed

WOMAN, MAN = 8532, 8507
# Day 0 is in 2015, and day 214 is the first of 2016. Person 1 is 17 until then.
A, B, C = (1, 0, 10), (1, 214, 214), (1, 400, 430)
D, E = (2, -50, -45), (2, 100, 100)
# F starts outside observation, and its person has no year of birth.
F = (3, 600, 600)
ROWS = [A, B, C, D, E, F]
BASE, SECOND, THIRD = ({"table": "cohort", "id": number} for number in (4, 2, 3))
SELECTED = {"sql": "SELECT * FROM @cohort_database_schema.cohort WHERE cohort_definition_id = 4"}
BY_RULE = {"concepts": {"x": {"ids": 7}}, "entry": {"drug_era": "x"}, "until_event_end": True}
FROM_ATLAS = {
    "atlas": {
        "PrimaryCriteria": {
            "CriteriaList": [{"VisitOccurrence": {}}],
            "ObservationWindow": {},
            "PrimaryCriteriaLimit": {"Type": "All"},
        },
        "ExpressionLimit": {"Type": "All"},
        "EndStrategy": {"DateOffset": {"DateField": "EndDate", "Offset": 0}},
    }
}


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    others = [(2, 1, -30, -1), (2, 1, 220, 230), (2, 2, 100, 100), (3, 1, 5, 500), (5, 1, 0, 3), (5, 1, 0, 20)]
    return write_cdm(
        tmp_path_factory.mktemp("subsets"),
        person=[(1, 1998, WOMAN, 8527, 0), (2, 1950, MAN, 8516, 38003563), (3, None, WOMAN)],
        observation_period=[(1, -100, 500), (2, -60, 0), (2, 1, 130), (3, 0, 500)],
        cohort=[(4, *row) for row in ROWS] + others,
        drug_era=[(person, 7, start, end) for person, start, end in ROWS],
        visit_occurrence=[(person, 9201, start, end) for person, start, end in ROWS],
        concept=[],
    )


@pytest.fixture
def file(tmp_path):
    lines = (f"{person},{day(start)},{day(end)}\n" for person, start, end in ROWS)
    (path := tmp_path / "rows.csv").write_text("subject_id,cohort_start_date,cohort_end_date\n" + "".join(lines))
    return path


def target(cohort):
    return plp.load_study(GI_BLEED | {"target": cohort}).problems[0].target_cohort


def window(days, cohort=SECOND, **settings):
    return {"cohort": cohort, "windows": [{"days": days, **settings}]}


CASES = [
    ({}, ROWS),
    ({"gender": [WOMAN]}, [A, B, C, F]),
    ({"race": [8516, 8515], "ethnicity": 38003563}, [D, E]),
    ({"age": [18, 65]}, [B, C, D, E]),
    ({"age": ["any", 17]}, [A]),
    ({"from_date": day(0), "to_date": day(214)}, [A, B, E]),
    ({"min_duration_days": 10}, [A, C]),
    # Person 2's periods adjoin, so they are one.
    ({"observed_days_before": 160}, [B, C, E]),
    ({"observed_days_before": 161, "observed_days_after": 100}, [B, C]),
    ({"observed_days_after": 101}, [A, B, D]),
    ({"limit": "first_ever"}, [A, D, F]),
    ({"limit": "first_ever", "observed_days_before": 100}, [A]),
    ({"limit": "earliest_remaining", "observed_days_before": 100}, [A, E]),
    ({"limit": "last_ever", "observed_days_after": 31}, [C]),
    ({"limit": "latest_remaining", "observed_days_after": 101}, [B, D]),
    ({"limit": "first_ever", "age": [18, "any"]}, [D]),
    ({"limit": "earliest_remaining", "age": [18, "any"]}, [B, D]),
    # Dates are tested after the entry is chosen, unless they are in an inner subset.
    ({"limit": "earliest_remaining", "from_date": day(1)}, [F]),
    ({"cohort": {"cohort": BASE, "from_date": day(1)}, "limit": "first_ever"}, [B, E, F]),
    ({"in_cohort": {"cohort": SECOND, "days": [-1, 0]}}, [A, E]),
    ({"in_cohort": {"cohort": SECOND, "days": [0, 6]}}, [B, E]),
    ({"not_in_cohort": {"cohort": SECOND, "days": [0, 5]}}, [A, B, C, D, F]),
    ({"in_cohort": window([-29, 0])}, [E]),
    ({"in_cohort": window([-1, -1], other_anchor="cohort_end")}, [A]),
    ({"in_cohort": window([145, 145], anchor="cohort_end")}, [D]),
    ({"in_cohort": window([-30, 220], outside=True)}, [B, C]),
    # The same row must satisfy every window, but separate conditions may use separate rows.
    ({"in_cohort": {"cohort": SECOND, "days": ["any", -1], "windows": [{"days": [1, "any"]}]}}, []),
    ({"in_cohort": [window(["any", -1]), window([1, "any"])]}, [A, B]),
    ({"in_cohort": {"cohort": [SECOND, THIRD], "days": [0, 6]}}, [A, B, C, E]),
    ({"in_cohort": {"cohort": [SECOND, THIRD], "days": [0, 6], "match": "all"}}, [B]),
    ({"not_in_cohort": {"cohort": [SECOND, THIRD], "days": [0, 6], "match": "all"}}, [A, C, D, E, F]),
    ({"in_cohort": {"cohort": {"cohort": SECOND, "limit": "last_ever"}, "days": ["any", 0]}}, [C, E]),
    # Cohort 5 has two rows that start on one day. Only the shorter matches, and both are excluded.
    ({"cohort": BASE | {"id": 5}, "not_in_cohort": window([2, 2], THIRD, anchor="cohort_end")}, []),
    ({"cohort": BASE | {"id": 5}, "in_cohort": window([2, 2], THIRD, anchor="cohort_end")}, [(1, 0, 3)]),
    ({"cohort": BASE | {"id": 5}, "limit": "first_ever"}, [(1, 0, 20)]),
]
EVERY_CONDITION = {
    "age": [18, 120],
    "gender": [WOMAN, MAN],
    "observed_days_before": 5,
    "in_cohort": window([1, 9], outside=True),
    "not_in_cohort": {"cohort": [SECOND, THIRD], "days": [0, 6], "match": "all"},
    "limit": "earliest_remaining",
    "to_date": day(400),
    "min_duration_days": 5,
}


def test_each_condition_and_their_order(on_engine, cdm):
    for settings, expected in CASES:
        assert days_of({"cohort": BASE} | settings, on_engine(cdm)) == expected, settings


def test_every_kind_of_cohort_can_be_subset_or_be_the_other_cohort(on_engine, cdm, file):
    for cohort in (BASE, SELECTED, BY_RULE, FROM_ATLAS, str(file)):
        assert days_of({"cohort": cohort} | EVERY_CONDITION, on_engine(cdm)) == [C, D], cohort
        subset = {"cohort": SECOND, "not_in_cohort": {"cohort": cohort, "days": [-5, 29]}}
        assert days_of(subset, on_engine(cdm)) == [(1, -30, -1), (1, 220, 230)], cohort


def test_a_file_without_rows_excludes_nobody(on_engine, cdm, file):
    file.write_text("subject_id,cohort_start_date\n")
    assert days_of({"cohort": BASE, "not_in_cohort": {"cohort": str(file), "days": [0, 0]}}, on_engine(cdm)) == ROWS


@pytest.mark.parametrize("warehouse", RELAYED)
def test_each_warehouse_dialect(cdm, file, warehouse):
    db = relayed(warehouse, cdm)
    for cohort in (BY_RULE, str(file)):
        spans = cohort_rows(db, target({"cohort": cohort} | EVERY_CONDITION))
        assert list(zip(spans.person, spans.end - spans.start, strict=True)) == [(1, 30), (2, 5)]


def test_a_scoring_script_holds_a_subset_but_never_a_files_rows(cdm, file):
    script = Transcript(plp.Site(location="unused"), "duckdb")
    statement = script.statement(cohort_sql(script, target({"cohort": BY_RULE} | EVERY_CONDITION)))
    with duckdb.connect() as db:
        for table in cdm.glob("*.parquet"):
            db.read_parquet(str(table)).create_view(table.stem)
        assert sorted((person, end - start) for person, start, end in db.sql(statement).fetchall()) == [(1, 30), (2, 5)]
    with pytest.raises(plp.InputError, match="A file of cohort rows cannot go into the script"):
        cohort_sql(script, target({"cohort": BASE, "in_cohort": window([0, 0], str(file))}))


def test_subsets_as_target_outcome_and_covariate_and_in_a_snapshot(cdm, file, tmp_path):
    study = {
        "target": {"cohort": "rows.csv", "observed_days_before": 11, "race": [8527, 8516]},
        "outcomes": {"y": {"cohort": SECOND, "in_cohort": {"cohort": BY_RULE, "days": [-6, -1]}}},
        "population": {"washout_days": 0, "first_exposure_only": False, "exclude_prior_outcome": False},
        "covariates": [{"cohort": {"called": "adult", "cohort": {"cohort": BASE, "age": [18, 64]}, "value": "count"}}],
    }
    path = write_yaml(tmp_path / "study.yaml", study)
    for location in (cdm, plp.snapshot(path, cdm, tmp_path / "copy.duckdb", quiet=True)):
        data = plp.extract(path, location)
        assert data.population("y").outcome_count.tolist() == [1, 1, 0, 0]  # for A, B, C and E
        assert data.matrix.toarray().ravel().tolist() == [0, 1, 2, 0]


def test_broken_rows_are_counted_in_each_of_two_sets_with_one_name(tmp_path):
    eras = [(1, 7, 0, 5), (1, 7, 20, None), (1, 8, 0, 5)]
    folder = one_person(tmp_path, drug_era=eras)
    other = {"cohort": BY_RULE | {"concepts": {"x": {"ids": 8}}}, "days": [0, 0]}
    study = {"target": {"cohort": BY_RULE, "in_cohort": other}, "outcomes": {"y": BASE}, "covariates": ["gender"]}
    with pytest.raises(plp.InputError, match="drug_era_end_date is empty in concept set 'x'"):
        plp.extract(study, folder)


def test_another_cohort_that_was_never_generated_is_refused(cdm):
    with pytest.raises(plp.InputError, match="A subset needs cohort 9, which has no row in 'cohort'"):
        days_of({"cohort": BASE, "not_in_cohort": window([0, 0], BASE | {"id": 9})}, cdm)


def test_a_covariate_on_a_subset_of_a_cohort_that_was_never_generated_is_refused(cdm):
    covariate = {"called": "women with it", "cohort": {"cohort": BASE | {"id": 9}, "gender": [WOMAN]}}
    with pytest.raises(plp.InputError, match="The covariate 'women with it' needs cohort 9, which has no row"):
        plp.extract(GI_BLEED | {"target": BASE | {"id": 2}, "covariates": [{"cohort": covariate}]}, cdm)


def test_a_dump_is_read_back_without_the_disk(file):
    kinds = [BASE, SELECTED | {"parameters": {"a": [1], "b": 2.0}}, BY_RULE, FROM_ATLAS, "death", str(file)]
    nested = {"cohort": {"cohort": str(file)} | EVERY_CONDITION, "in_cohort": window([0, "any"], kinds)}
    cohorts = [target(cohort) for cohort in (*kinds, nested)]
    file.unlink()
    for cohort in cohorts:
        for exclude_defaults in (False, True):
            dump = json.loads(cohort.model_dump_json(exclude_defaults=exclude_defaults))
            assert TypeAdapter(Cohort).validate_python(dump) == cohort


def test_sql_and_files_are_found_inside_a_subset(file, tmp_path):
    def study_with(cohort):
        return GI_BLEED | {"target": {"cohort": {"cohort": BASE, "not_in_cohort": window([0, 0], [THIRD, cohort])}}}

    with pytest.raises(plp.InputError, match=r"rows\.csv"):
        plp.package(study_with(str(file)), tmp_path / "refused.zip")
    plp.package(study_with(SELECTED), package := tmp_path / "package.zip")
    with pytest.raises(plp.InputError, match=r"(?s)cohort_definition_id = 4.*--allow-sql") as refusal:
        plp.load_study(package)
    (consent,) = re.findall(r"--allow-sql (\w+)", str(refusal.value))
    assert plp.load_study(package, allow_sql=consent).problems == plp.load_study(study_with(SELECTED)).problems


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gendre": [1]}, "target.gendre: unknown key. Did you mean 'gender'"),
        ({"age": [65, 18]}, "age is the wrong way round"),
        ({"age": 18}, "target.age: expected a list"),
        ({"gender": "female"}, "target.gender.*: This should be a valid integer"),
        ({"from_date": "2020-01-02", "to_date": "2020-01-01"}, "from_date is after to_date"),
        ({"limit": "first"}, "target.limit: .*'first_ever'"),
        ({"cohort": {"cohort": "nausia"}}, "target.cohort.cohort: no bundled cohort is called 'nausia'"),
        ({"in_cohort": "nausea"}, "target.in_cohort: expected settings"),
        ({"in_cohort": {"cohort": "nausea"}}, "target.in_cohort: say when the person must be in that cohort"),
        ({"in_cohort": {"days": [0, 0]}}, "target.in_cohort.cohort: this is required"),
        ({"in_cohort": [window([0, 0], ancor="cohort_end")]}, r"in_cohort\[0\].windows\[0\].ancor: .*'anchor'"),
        ({"not_in_cohort": window([0, 0], [BASE, {"sql": "DROP TABLE x"}])}, r"not_in_cohort.cohort\[1\]: .*be run"),
    ],
)
def test_a_fault_is_refused_with_its_place(settings, message):
    with pytest.raises(plp.InputError, match=message):
        target({"cohort": BASE} | settings)
