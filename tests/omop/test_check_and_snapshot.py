import json
import shutil

import duckdb
import pandas as pd
import pytest

import omop_plp as plp
from omop_plp.simulate import concepts
from tests.helpers import GI_BLEED, assert_same_rows, cells_of, command, contents, write_cdm, write_yaml
from tests.omop.test_extraction import atlas_definition
from tests.postgres import PASSWORD, free_port

NAUSEA = {"target": {"table": "cohort", "id": 4}, "outcomes": {"nausea": {"table": "cohort", "id": 114}}}


def by_topic(findings):
    return {(finding.topic, finding.level): finding.text for finding in findings}


def test_check_on_a_sound_database(on_engine, tmp_path):
    persons = range(1, 211)
    # Person 210 enters after their observation has ended. Every second person of the others has the outcome.
    targets = [(4, person, 0 if person < 210 else 950, 950) for person in persons]
    cdm = write_cdm(
        tmp_path,
        person=[(person, 1970, 8507) for person in persons],
        observation_period=[(person, -900, 900) for person in persons],
        cohort=targets + [(3, person, 30, 30) for person in persons[::2]],
        concept=[(8507, "MALE", "Gender", "Gender", "Gender")],
    )
    releases = "VALUES ('SNOMED', '2018'), ('None', 'v5.0 18-JAN-19')"
    marks = {
        "visit_occurrence": "0 AS admitting_source_concept_id",
        "vocabulary": f"* FROM ({releases}) v(vocabulary_id, vocabulary_version)",
    }
    for table, columns in marks.items():
        duckdb.sql(f"SELECT {columns}").write_parquet(str(cdm / f"{table}.parquet"))
    found = by_topic(plp.check(GI_BLEED | {"covariates": ["gender", "age_group"]}, {"g": on_engine(cdm)}))
    assert {level for _, level in found} == {"ok"}
    assert found["versions", "ok"] == "The columns are those of CDM 5.3. The vocabulary is v5.0 18-JAN-19."
    assert "210 rows, of which 209 entries" in found["target", "ok"]
    assert "105 events in a population of 209, which is enough" in found["outcome gi_bleed", "ok"]


def test_the_default_covariates_raise_no_warning_on_a_simulated_site(parquet_site, on_engine):
    study = NAUSEA | {"population": {"risk_window": [1, 730]}}
    assert {finding.level for finding in plp.check(study, {"g": on_engine(parquet_site)})} == {"ok"}


def test_check_reports_every_fault_at_once(on_engine, tmp_path):
    cdm = write_cdm(
        tmp_path,
        person=[(1, 1970, 8507)],
        observation_period=[(1, -900, 900), (1, -800, -700)],
        cohort=[(4, 1, 0, 0)] * 3,
        condition_occurrence=[(1, 0, 0), (1, 5, 0), (1, 5, 0), (1, 5, 0)],
        device_exposure=[],
        concept=[(5, "Five")],
    )
    covariates = [
        {"condition_occurrence": {"exclude_exactly": [5, 6]}},
        "device_exposure",
        "measurement",
        "observation",
    ]
    found = by_topic(plp.check(GI_BLEED | {"covariates": covariates}, {"g": on_engine(cdm)}))
    assert "1 persons have adjoining or overlapping" in found["observation", "warning"]
    assert "2 duplicate rows" in found["target", "warning"]
    assert "0 events in a population of 1. It would be skipped" in found["outcome gi_bleed", "warning"]
    assert "25.0% of 4 records are unmapped" in found["condition_occurrence", "warning"]
    assert "It is empty" in found["device_exposure", "warning"]
    assert "1 of the study's 2 are absent: 6." in found["concepts", "warning"]
    assert [topic for topic, level in found if level == "error"] == [
        *("covariates measurement [-365, 0]", "covariates observation [-365, 0]", "outcomes")
    ]


def test_the_command_names_rights_and_hides_passwords(postgres, parquet_site, tmp_path):
    study = write_yaml(tmp_path / "study.yaml", NAUSEA)
    done = command(
        "check",
        study,
        "--db",
        f"a={postgres.load(parquet_site)}",
        "--db",
        f"b={postgres.load(parquet_site, 'scratcher')}",
    )
    assert done.returncode == 0
    rights = {line.split()[0]: line for line in done.stdout.splitlines() if " rights: " in line}
    assert "With the TEMP right" in rights["a"]
    assert "and make temporary tables" in rights["b"]
    closed = f"postgresql://me:{PASSWORD}@127.0.0.1:{free_port()}/cdm"
    partial = shutil.copytree(parquet_site, tmp_path / "cdm", ignore=shutil.ignore_patterns("concept_ancestor.*"))
    failed = command("check", study, "--db", f"a={closed}", "--db", f"m={partial}")
    assert failed.returncode == 2
    assert all(text in failed.stdout for text in ("Connection refused", "those of CDM 5.4", "'concept_ancestor'"))
    assert PASSWORD not in done.stdout + done.stderr + failed.stdout + failed.stderr


def test_a_snapshot_holds_only_what_is_needed_and_gives_the_same_numbers(parquet_site, on_engine, tmp_path):
    study = NAUSEA | {"target": {"table": "cohort", "id": 1}}
    file = plp.snapshot(study, on_engine(parquet_site), tmp_path / "copy.duckdb")
    online, offline = (
        plp.run(study, {"g": at}, tmp_path / out, report=False) for at, out in ((parquet_site, "a"), (file, "b"))
    )
    for table in ("metrics", "attrition"):
        pd.testing.assert_frame_equal(online.table(table), offline.table(table))
    with duckdb.connect(file, read_only=True) as db:
        assert {name for (name,) in db.sql("SHOW TABLES").fetchall()} == {
            *("person", "observation_period", "cohort", "condition_occurrence", "drug_era", "concept"),
            *("concept_ancestor", "omop_plp_snapshot"),
            *("death", "visit_occurrence"),  # These show why observation periods end.
        }
        assert set(db.table("person").columns) == {"person_id", "year_of_birth", "gender_concept_id"}
        assert db.sql("SELECT COUNT(DISTINCT person_id), MAX(person_id % 2) FROM drug_era").fetchall() == [(500, 0)]
    with pytest.raises(plp.InputError, match="persons of another target cohort"):
        plp.extract(NAUSEA, file)


def test_a_snapshot_of_a_sample_with_atlas_cohorts_and_values(sites, tmp_path):
    low_sodium = atlas_definition("Measurement", concepts.SODIUM, ValueAsNumber={"Value": 136, "Op": "lt"})
    (tmp_path / "target.json").write_text(
        json.dumps(atlas_definition("ConditionOccurrence", concepts.MAJOR_DEPRESSION))
    )
    (tmp_path / "sodium.json").write_text(json.dumps(low_sodium))
    study = {
        "target": str(tmp_path / "target.json"),
        "outcomes": {"sodium": str(tmp_path / "sodium.json"), "glaucoma": "open_angle_glaucoma"},
        "entries": {"sample_persons": 500},
        "covariates": ["ohdsi_default", "measurement_value_by_unit"],
    }
    arguments = ("snapshot", write_yaml(tmp_path / "study.yaml", study), "--db", f"a={sites['site1']}", "--to")
    file = tmp_path / "copy.duckdb"
    assert command(*arguments, file).returncode == 0
    assert_same_rows(cells_of(plp.extract(study, file)), cells_of(plp.extract(study, sites["site1"])))
    with duckdb.connect(file, read_only=True) as db:
        assert db.table("person").shape[0] == 500
    before = contents(tmp_path)
    assert command(*arguments, file).returncode == 2
    assert contents(tmp_path) == before


def test_no_snapshot_is_left_if_it_would_give_other_numbers(parquet_site, tmp_path):
    everyone = """SELECT row_id, 5 AS covariate_id, n AS covariate_value
        FROM @entries e, (SELECT COUNT(*) n FROM @cdm_database_schema.person) p"""
    study = GI_BLEED | {"target": {"table": "cohort", "id": 1}, "covariates": {"sql": {"called": "n", "sql": everyone}}}
    with pytest.raises(plp.InputError, match="gives other data on the copy"):
        plp.snapshot(study, parquet_site, tmp_path / "copy.duckdb")
    assert not list(tmp_path.iterdir())
