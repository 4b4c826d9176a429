import logging
from collections import defaultdict

import duckdb
import numpy as np
import pytest
from duckcdm.circe import build_cohort_query
from duckcdm.sqlrender import render, split_sql, translate

from omop_plp._utils.errors import InputError
from omop_plp.simulate import simulate, writer

PERSONS = 6000
VOCABULARY = ("concept", "concept_ancestor", "concept_relationship", "vocabulary")
ATLAS_FILES = {
    "treated_depression": (4, "target_MDD_treated"),
    "gastrointestinal_hemorrhage": (3, "gastrointestinal_hemorrhage"),
    "acute_myocardial_infarction": (101, "Acute_MI"),
    "acute_liver_injury": (102, "acute_liver_injury_inpatient"),
    "alopecia": (103, "alopecia"),
    "constipation": (104, "constipation"),
    "decreased_libido": (105, "decreased_libido"),
    "delirium": (106, "delirium"),
    "diarrhea": (107, "diarrhea"),
    "fracture": (108, "fracture"),
    "hyponatremia": (109, "hypoatremia"),
    "hypotension": (110, "hypotension"),
    "hypothyroidism": (111, "hypothyoidism"),
    "insomnia": (112, "insomnia"),
    "ischemic_stroke": (113, "ischemic_stroke_inpatient"),
    "nausea": (114, "nausea"),
    "open_angle_glaucoma": (115, "openangle_glaucoma"),
    "seizure": (116, "seizure"),
    "suicide_and_ideation": (117, "suicide_and_ideation"),
    "tinnitus": (118, "tinnitus"),
    "ventricular_arrhythmia": (119, "ventricular_arrhythmia_and_sudden_cardiac_death_inpatient"),
    "vertigo": (120, "vertigo"),
}
RECORDS = {
    "visit_occurrence": ("visit_concept_id", "visit_start_date", "visit_end_date"),
    "condition_occurrence": ("condition_concept_id", "condition_start_date", "condition_end_date"),
    "drug_exposure": ("drug_concept_id", "drug_exposure_start_date", "drug_exposure_end_date"),
    "procedure_occurrence": ("procedure_concept_id", "procedure_date", "procedure_date"),
    "device_exposure": ("device_concept_id", "device_exposure_start_date", "device_exposure_start_date"),
    "measurement": ("measurement_concept_id", "measurement_date", "measurement_date"),
    "observation": ("observation_concept_id", "observation_date", "observation_date"),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One site, written in two chunks so that the seam between them is tested too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "CHUNK_PERSONS", 4000)
        (path,) = simulate(PERSONS, 1, tmp_path_factory.mktemp("simulated"))
    with duckdb.connect(str(path), read_only=True) as database:
        yield database


def rows(database, sql):
    return database.execute(sql).fetchall()


def fingerprints(path):
    with duckdb.connect(str(path), read_only=True) as database:
        tables = [table for (table,) in rows(database, "SHOW TABLES")]
        return {table: rows(database, f"SELECT count(*), sum(hash(t)) FROM {table} t") for table in tables}


def test_data_follow_the_seed_and_the_site_but_the_vocabulary_does_not(tmp_path):
    first, second = map(fingerprints, simulate(50, 2, tmp_path / "a", seed=1))
    assert fingerprints(*simulate(50, 1, tmp_path / "b", seed=1)) == first
    for other in (second, fingerprints(*simulate(50, 1, tmp_path / "c", seed=2))):
        assert all(other[table] == first[table] for table in VOCABULARY)
        assert all(other[table] != first[table] for table in ("person", "cohort", "true_risk", *RECORDS))


@pytest.mark.parametrize("name", ATLAS_FILES)
def test_cohorts_are_what_the_atlas_definitions_select(site, shared, name):
    cohort_id, stem = ATLAS_FILES[name]
    definition = (shared / "data/atlas/depression" / f"plp_task_{stem}.json").read_text()
    sql = render(
        build_cohort_query(definition, generate_stats=False),
        cdm_database_schema="main",
        vocabulary_database_schema="main",
        target_database_schema="temp",
        results_database_schema="temp",
        target_cohort_table="selected",
        target_cohort_id=cohort_id,
    )
    with site.cursor() as database:
        database.execute("CREATE TEMP TABLE selected AS FROM cohort LIMIT 0")
        for statement in split_sql(translate(sql, "duckdb")):
            database.execute(statement)
        selected = rows(database, "FROM selected ORDER BY ALL")
    ready_made = f"""SELECT cohort.* FROM cohort JOIN cohort_definition USING (cohort_definition_id)
        WHERE cohort_definition_name = '{name}' ORDER BY ALL"""
    assert len(selected) == PERSONS if cohort_id == 4 else len(selected) > 0
    assert rows(site, ready_made) == selected


def test_events_agree_with_the_true_risks(site):
    truth = site.execute("""
        SELECT outcome, risk, observation_period_end_date - t.cohort_start_date < 365 AS leaves_early,
            EXISTS (FROM cohort o WHERE o.cohort_definition_id = d.cohort_definition_id AND o.subject_id = person_id
                AND o.cohort_start_date - t.cohort_start_date BETWEEN 1 AND 365) AS event
        FROM true_risk JOIN observation_period USING (person_id)
        JOIN cohort t ON t.subject_id = person_id AND t.cohort_definition_id = 4
        JOIN cohort_definition d ON d.cohort_definition_name = outcome""").df()
    assert len(truth) == 21 * PERSONS
    assert 0.1 < truth.leaves_early.mean() < 0.3
    high_risk = truth.groupby("outcome").risk.rank(pct=True) > 0.8
    for grouping in (truth.outcome, truth.leaves_early, high_risk):
        totals = truth.groupby(grouping)[["risk", "event"]].sum()
        assert (abs(totals.event - totals.risk) < 4 * np.sqrt(totals.risk) + 1).all(), totals
    assert truth.event[high_risk].mean() > 2.5 * truth.event[~high_risk].mean()
    assert truth.risk[truth.outcome == "gastrointestinal_hemorrhage"].mean() == pytest.approx(0.012, rel=0.15)


def test_ancestors_are_the_closure_of_the_parent_links(site):
    paths = """
        WITH RECURSIVE paths(ancestor, descendant, steps) AS (
            SELECT concept_id, concept_id, 0 FROM concept WHERE concept_id <> 0
            UNION SELECT concept_id_2, descendant, steps + 1
            FROM paths JOIN concept_relationship ON concept_id_1 = ancestor AND relationship_id = 'Is a')
        SELECT ancestor, descendant, min(steps), max(steps) FROM paths GROUP BY ALL ORDER BY ALL"""
    ancestors = rows(site, "FROM concept_ancestor ORDER BY ALL")
    assert ancestors == rows(site, paths)
    assert any(fewest < most for _, _, fewest, most in ancestors)
    assert max(most for ancestor, _, _, most in ancestors if ancestor == 441840) == 7


@pytest.mark.parametrize(
    ("era_table", "source", "concept_class"),
    [("condition_era", "condition_occurrence", "Clinical Finding"), ("drug_era", "drug_exposure", "Ingredient")],
)
def test_eras_join_records_across_gaps_of_30_days(site, era_table, source, concept_class):
    concept, start, end = RECORDS[source]
    records = f"""SELECT person_id, concept_id, {start}, {end} FROM {source}
        JOIN concept_ancestor ON descendant_concept_id = {concept} JOIN concept ON concept_id = ancestor_concept_id
        WHERE concept_class_id = '{concept_class}' AND min_levels_of_separation = {int(era_table == "drug_era")}
        AND person_id % 5 = 0 ORDER BY ALL"""
    series = defaultdict(list)
    for person, concept_id, first, last in rows(site, records):
        eras = series[person, concept_id]
        if eras and (first - eras[-1][1]).days <= 30:
            eras[-1] = (eras[-1][0], max(eras[-1][1], last), eras[-1][2] + 1)
        else:
            eras.append((first, last, 1))
    expected = [(*key, *era) for key, eras in series.items() for era in eras]
    written = f"""SELECT person_id, {concept}, {era_table}_start_date, {era_table}_end_date, {source}_count
        FROM {era_table} WHERE person_id % 5 = 0 ORDER BY ALL"""
    assert any(era[-1] > 1 for era in expected)
    assert rows(site, written) == expected


@pytest.mark.parametrize("table", RECORDS)
def test_records_have_unique_ids_known_concepts_and_observed_dates(site, table):
    concept, start, end = RECORDS[table]
    ((total,),) = rows(site, f"SELECT count(*) FROM {table}")
    sound = f"""SELECT count(DISTINCT r.{table}_id) FROM {table} r JOIN concept ON concept_id = r.{concept}
        JOIN observation_period USING (person_id) JOIN visit_occurrence v USING (person_id, visit_occurrence_id)
        WHERE r.{start} >= observation_period_start_date AND r.{end} BETWEEN r.{start} AND observation_period_end_date
        AND lower(domain_id) = '{table.split("_")[0]}'"""
    assert rows(site, sound) == [(total,)]
    assert total > 0


def test_missing_measurement_values_are_null(site):
    summary = """SELECT avg((value_as_number IS NULL)::INT), count(*) FILTER (isnan(value_as_number)),
        min(value_as_concept_id), min(unit_concept_id) FROM measurement"""
    ((missing, not_a_number, *lowest_concepts),) = rows(site, summary)
    assert 0.1 < missing < 0.6
    assert not_a_number == 0
    assert min(lowest_concepts) > 0


def test_one_person_in_a_folder_with_quotes(tmp_path, caplog):
    out = tmp_path / "St Mary's" / "new"
    with caplog.at_level(logging.INFO, logger="omop_plp"):
        paths = simulate(1, 1, str(out))
    assert paths == list(out.iterdir()) == [out / "site1.duckdb"]
    assert fingerprints(paths[0])["person"][0][0] == 1
    assert caplog.text.count("site1.duckdb") == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [("persons", 0), ("persons", 2.5), ("persons", 10**9), ("sites", True), ("sites", 0), ("seed", -1), ("out", None)],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, name, value):
    with pytest.raises(InputError, match=f"{name} must be .* but got {value}"):
        simulate(**{"persons": 10, "sites": 1, "out": tmp_path / "new", name: value})
    assert not list(tmp_path.iterdir())


def test_existing_files_are_left_alone(tmp_path):
    existing = tmp_path / "site2.duckdb"
    existing.write_text("mine")
    with pytest.raises(InputError, match=r"site2\.duckdb already exists"):
        simulate(10, 2, tmp_path)
    with pytest.raises(InputError, match="Cannot write to"):
        simulate(10, 1, existing)
    assert list(tmp_path.iterdir()) == [existing]
    assert existing.read_text() == "mine"


def test_an_interrupted_run_leaves_no_file(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(writer, "add_outcomes", interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulate(10, 1, tmp_path)
    assert not list(tmp_path.iterdir())
