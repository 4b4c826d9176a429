"""Each family's SQL form, for scoring scripts, against its columns of the matrix."""

from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import psycopg2
import pytest

import omop_plp as plp
from omop_plp.omop.covariates.families import FAMILIES
from omop_plp.omop.covariates.sql_source import SqlSource
from omop_plp.omop.database.engines.transcript import Transcript
from omop_plp.omop.scoring.eligibility import Eligibility
from omop_plp.omop.scoring.script import cells_sql, entries_table
from omop_plp.study.settings import Entries, PopulationRules
from tests.helpers import GI_BLEED, cells_of, tidy, write_cdm

WITHOUT_SQL = ["post_observation_time", "time_in_cohort"]
RULES = Eligibility(Entries(), PopulationRules(exclude_prior_outcome=False), (0, 150), (), False)
TARGET = {"table": "cohort", "id": 4}


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    """Eight people with random records in every table, many of them on the edges of the usual window."""
    rng, persons = np.random.default_rng(0), range(1, 9)

    def rows(*choices, ends=False, count=40):
        """Return rows of a person, a concept, a start, perhaps an end, and a choice from each further list."""
        lists = (persons, choices[0], [-900, -366, -365, -30, -1, 0, 1], *choices[1:])
        drawn = [[options[rng.integers(len(options))] for options in lists] for _ in range(count)]
        return [(*row[:3], *([row[2] + int(rng.choice([0, 1, 400]))] if ends else []), *row[3:]) for row in drawn]

    concepts, values, units, answers = [0, 1, 2, 3], [None, 0.0, 2.5, 4.0, 9.0], [None, 0, 8753, 8840], [None, 0, 7, 9]
    codes = [
        (21, "ICD9CM", "250.51", 1),
        (22, "ICD9CM", "354.5", 2),
        (23, "ICD10", "F00.1", 2),
        (24, "ICD10", "R50", 3),
    ]
    above = {1: [10, 11, 201820], 2: [10, 443767, 316866, 320128], 3: [11, 320128, 197930], 77: [9201], 10: [441840]}
    return write_cdm(
        tmp_path_factory.mktemp("every_table"),
        person=[
            (
                one,
                None if one == 8 else 1920 + 10 * one,
                (8507, 8532, 0)[one % 3],
                (8527, 31)[one % 2],
                31,
                one % 3 or None,
            )
            for one in persons
        ],
        observation_period=[(one, -1000 - one, 500) for one in persons],
        cohort=[(4, 1, 230, 230), *((4, one, 0, 9) for one in persons)]
        + [(7, row[0], *row[2:]) for row in rows([0], ends=True)],
        **{table: rows(concepts) for table in ("condition_occurrence", "drug_exposure")},
        **{table: rows(concepts) for table in ("procedure_occurrence", "device_exposure")},
        condition_era=rows([*concepts, 134057], ends=True),
        drug_era=rows(concepts, ends=True),
        measurement=rows(concepts, values, units, [None, 3, 3], [5], answers, count=120),
        observation=rows(concepts, values, units, answers, count=80),
        visit_occurrence=rows([0, 77, 9201, 9202], [None, 4, 5], ends=True),
        visit_detail=rows([6, 7], ends=True, count=8),
        concept=[
            (8527, "White", "Race", "Race", "Race"),
            (31, "Hispanic", "Ethnicity", "Ethnicity", "Ethnicity"),
            (10, "Condition group", "Condition", "SNOMED"),
            (11, "Drug class", "Drug", "ATC", "", "C", "A01"),
            *((concept, "Recorded", "", "SNOMED") for concept in (1, 2, 3, 134057)),
            *((concept, "", "", vocabulary, "", None, code) for concept, vocabulary, code, _ in codes),
        ],
        concept_ancestor=[(ancestor, concept, 3) for concept, ancestors in above.items() for ancestor in ancestors],
        concept_relationship=[(concept, standard, "Maps to") for concept, _, _, standard in codes],
    )


def script_for(covariates, wanted_ids, dialect):
    (problem,) = plp.load_study(GI_BLEED | {"covariates": covariates}).problems
    db = Transcript(plp.Site(location="."), dialect)
    entries = entries_table(db, RULES, problem.target_cohort, None)
    wanted = db.derive(" UNION ALL ".join(f"SELECT CAST({one} AS BIGINT) AS covariate_id" for one in wanted_ids))
    cells = cells_sql(SqlSource(db, entries, wanted_ids, wanted), problem.covariates)
    return db.statement(
        f"SELECT e.person_id, e.cohort_start_date, c.covariate_id, c.amount FROM ({cells}) c "
        f"JOIN {entries} e ON e.row_id = c.row_id JOIN {wanted} w ON w.covariate_id = c.covariate_id"
    )


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
@pytest.mark.parametrize("selection", [{}, {"include": [10, 8507], "include_exactly": [9201], "exclude_exactly": [2]}])
def test_every_family_gives_the_cells_of_the_matrix(request, cdm, dialect, selection):
    families = [name for name in FAMILIES if name not in WITHOUT_SQL]
    cohorts = [
        {"cohort": {"called": value, "cohort": {"table": "cohort", "id": 7}, "value": value, "analysis_id": analysis}}
        for analysis, value in enumerate(["flag", "count", "age", "log_age"], 150)
    ]
    covariates = [*families, *cohorts, {"filter": selection}]
    site = plp.Site(location=str(cdm), accept_broken_rows={"person.year_of_birth": 0.2})
    data = plp.extract(GI_BLEED | {"covariates": covariates, "outcomes": {"y": TARGET}}, site)
    if not selection:
        assert len(set(data.covariate_ids % 1000)) == len(families) + len(cohorts)

    if dialect == "duckdb":
        connection = duckdb.connect()
        for table in cdm.glob("*.parquet"):
            connection.read_parquet(str(table)).create(table.stem)
    else:
        connection = psycopg2.connect(request.getfixturevalue("postgres").load(cdm))
    with closing(connection):
        (cursor := connection.cursor()).execute(script_for(covariates, data.covariate_ids.tolist(), dialect))
        found = pd.DataFrame(cursor.fetchall(), columns=["subject_id", "cohort_start_date", "covariate_id", "value"])

    # A zero differs from no cell only in a column where no cell means a missing value.
    measured = data.covariate_ids[data.absent_is_missing]
    in_sql, in_matrix = (
        tidy(cells[(cells.value != 0) | cells.covariate_id.isin(measured)])
        for cells in (found.dropna(), cells_of(data))
    )
    pd.testing.assert_frame_equal(in_sql, in_matrix, check_dtype=False, rtol=1e-12)


@pytest.mark.parametrize(
    ("item", "label"),
    [
        *((name, name) for name in WITHOUT_SQL),
        ({"sql": {"called": "mine", "sql": "SELECT 1"}}, "sql 'mine'"),
        ({"function": print}, "function 'print'"),
    ],
)
def test_what_has_no_sql_form_is_refused_by_name(item, label):
    with pytest.raises(plp.InputError, match=f"The covariates '{label}' cannot be written as SQL"):
        script_for(["gender", item], [1009, 1010], "duckdb")
