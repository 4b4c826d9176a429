"""Observation periods that overlap or adjoin are one period, wherever they are read."""

import numpy as np
import pytest

import omop_plp as plp
from omop_plp.omop.cohorts.rules import periods_sql
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.site import locate
from tests.helpers import GI_BLEED, one_person, write_cdm
from tests.omop.test_warehouses import RELAYED, relayed

PIECES = [(1, -500, -101), (1, -100, 50), (1, -100, -90), (1, 0, 5), (1, 51, 400), (1, 402, 900)]
IN_YAML = {"concepts": {"c": {"include_exactly": [7]}}, "entry": [{"condition": "c"}], "observed_days_before": 365}
IN_ATLAS = {
    "PrimaryCriteria": {"CriteriaList": [{"ConditionEra": {}}], "ObservationWindow": {"PriorDays": 365}},
}
IN_SQL = """SELECT c.person_id, c.condition_start_date AS cohort_start_date
    FROM @cdm_database_schema.condition_occurrence c JOIN {} ON observation_period.person_id = c.person_id
    WHERE DATEDIFF(day, observation_period_start_date, c.condition_start_date) >= 365"""


@pytest.fixture(scope="module")
def in_pieces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pieces")
    coughs = {"condition_occurrence": [(1, 7, 0)], "condition_era": [], "concept": [(7, "Cough")]}
    return one_person(folder, observation_period=PIECES, **coughs)


@pytest.mark.parametrize(
    "target",
    [
        GI_BLEED["target"],
        IN_YAML,
        {"atlas": IN_ATLAS},
        {"sql": IN_SQL.format("@cdm_database_schema.observation_period")},
        {"sql": IN_SQL.format("observation_period")},
    ],
)
def test_every_kind_of_cohort_sees_one_period(in_pieces, on_engine, target):
    entries = plp.extract(GI_BLEED | {"target": target, "covariates": ["age"]}, on_engine(in_pieces)).entries
    assert (entries.days_observed_before.tolist(), entries.days_observed_after.tolist()) == ([500], [400])


@pytest.mark.parametrize(("merge", "days_after"), [(True, 400), (False, 50)])
def test_a_snapshot_is_read_as_its_database_was(in_pieces, tmp_path, merge, days_after):
    study = GI_BLEED | {"covariates": ["age"]}
    file = plp.snapshot(study, plp.Site(location=str(in_pieces), merge_periods=merge), tmp_path / "copy.duckdb")
    assert plp.extract(study, file).entries.days_observed_after.tolist() == [days_after]


def test_merged_periods_are_the_runs_of_observed_days(postgres, tmp_path):
    rng = np.random.default_rng(0)
    drawn = rng.integers([0, 0, 0], [8, 40, 7], (70, 3)).tolist()
    cdm = write_cdm(tmp_path, observation_period=[(who, start, start + days) for who, start, days in drawn])
    observed = {(who, day) for who, start, days in drawn for day in range(start, start + days + 1)}
    edges = ([(who, day) for who, day in sorted(observed) if (who, day + step) not in observed] for step in (-1, 1))
    expected = [(who, last - first) for (who, first), (_, last) in zip(*edges, strict=True)]
    places = (cdm, postgres.load(cdm), postgres.load(cdm, "scratcher"))
    for db in (*(connect(locate(place)) for place in places), *(relayed(name, cdm) for name in RELAYED)):
        with db:
            assert [(who, last - first) for who, first, last in sorted(db.rows(periods_sql(db)))] == expected
