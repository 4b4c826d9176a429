"""Folders and zips of CSV, as people have them."""

import gzip
import shutil

import duckdb
import pandas as pd
import pytest

import omop_plp as plp
from tests.helpers import GI_BLEED, assert_same_rows, cells_of, one_person, write_yaml

STUDY = GI_BLEED | {"covariates": "ohdsi_default"}
BIG = 2**63 - 7
TINY = {
    "person": f"person_id,year_of_birth,gender_concept_id\n{BIG},1970,8507\n2,1980,8532\n",
    "observation_period": "person_id,observation_period_start_date,observation_period_end_date\n"
    f"{BIG},2010-01-01,2020-01-01\n2,2010-01-01,2020-01-01\n",
    "cohort": f"cohort_definition_id,subject_id,cohort_start_date,cohort_end_date\n4,{BIG},2015-02-03,\n",
    "measurement": "person_id,measurement_concept_id,measurement_date,value_as_number,unit_concept_id\n"
    f"{BIG},7,2015-02-03,1.5,0\n{BIG},7,2015-02-04,2.5,0\n",
    "concept": "concept_id,concept_name\n7,Sodium\n",
}
HEADER = TINY["measurement"].splitlines()[0]


def tiny(folder, site=None, **changed):
    for table, text in (TINY | changed).items():
        (folder / f"{table}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    study = GI_BLEED | {"covariates": ["measurement_value", "measurement"]}
    return plp.extract(study, write_yaml(folder / "site.yaml", {"location": ".", **(site or {})}))


@pytest.fixture(scope="module")
def messy(gibleed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("extract") / "OMOP export"
    folder.mkdir()
    for number, file in enumerate(sorted(gibleed.glob("*.parquet"))):
        table = duckdb.sql(f"SELECT COLUMNS(*)::VARCHAR FROM '{file}'").df().iloc[:, ::-1]
        if file.stem.startswith("concept"):
            dates = {name: table[name].str.replace("-", "") for name in table if name.endswith("_date")}
            lines = [table.columns, *table.assign(**dates).fillna("").to_numpy()]
            (folder / f"{file.stem.upper()}.csv").write_text("".join("\t".join(line) + "\n" for line in lines))
        elif number % 2:
            table.rename(columns=str.upper).to_csv(folder / f"{file.stem.title()}.CSV.gz", sep=";", na_rep="NULL")
        else:
            table[::2].to_csv(folder / f"{file.stem}_1.csv", index=False, encoding="utf-8-sig", lineterminator="\r\n")
            table[1::2].iloc[:, ::-1].to_csv(folder / f"{file.stem}_2.csv", index=False, quoting=1)
    return folder


@pytest.mark.parametrize("zipped", [False, True])
def test_a_messy_extract_gives_rs_covariates(shared, messy, zipped):
    location = shutil.make_archive(messy.parent / "cdm", "zip", messy.parent, messy.name) if zipped else messy
    data, reference = plp.extract(STUDY, location), shared / "reference/nsaid_gibleed"
    assert_same_rows(cells_of(data), pd.read_csv(reference / "covariates_default.csv.gz"))
    assert_same_rows(data.population("gi_bleed"), pd.read_csv(reference / "population_paper.csv.gz"))


@pytest.mark.parametrize(
    ("measurement", "site"),
    [
        (TINY["measurement"], {}),
        (TINY["measurement"].replace("\n", "\r\n  \n", 2), {}),
        (f"Lab results\n\n{HEADER}\n\n {BIG} ,7.0,2015-02-03 23:30:00-05:00,1.5,0\n,,,,\n", {}),
        (f"{HEADER},\n{BIG},7,20150203,15e-1,0,\n", {}),
        (f'{HEADER},comment\n{BIG},7,03-FEB-2015,1.5,0,"two\nlines, ""quoted"""\n{BIG},7,2015/02/02,NA,0,x', {}),
        (f"{HEADER.replace(',', ';')}\n{BIG};7;03.02.2015;1,5;0\n", {"date_format": "%d.%m.%Y", "decimal_mark": ","}),
    ],
)
def test_ways_to_write_the_same_row(tmp_path, measurement, site):
    data = tiny(tmp_path, site, measurement=measurement)
    assert data.rows.subject_id.tolist() == [BIG]
    assert dict(cells_of(data).set_index("covariate_id").value) == {7702: 1, 7000706: 1.5}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9.22337E+18,7,2015-02-03,1,0", "line 5: person_id '9.22337E.18' is not a whole number"),
        ("9223372036854775801.0,7,2015-02-03,1,0", "line 5: person_id .* is not a whole number"),
        ("2,7.5,2015-02-03,1,0", "line 5: measurement_concept_id '7.5'"),
        ("2,7,03/02/2015,1,0", "line 5: measurement_date '03/02/2015' .*date_format"),
        ("2,7,03-02-15,1,0", "line 5: measurement_date '03-02-15'"),
        ("2,7,2015-02-30,1,0", "line 5: measurement_date '2015-02-30'"),
        ('2,7,2015-02-03,"1,5",0', "line 5: value_as_number '1,5' .*decimal_mark"),
        ("2,7,2015-02", "line 5: the row does not have the header's 5 values"),
        ("2,7,2015-02-03,1,5,0", "line 5: the row does not have the header's 5 values"),
    ],
)
def test_a_bad_row_is_reported_by_file_and_line(tmp_path, row, message):
    with pytest.raises(plp.InputError, match=rf"measurement\.csv, {message}"):
        tiny(tmp_path, measurement=f"{TINY['measurement']}\n{row}\n2,7,2015-02-03,1,0\n")


def test_athenas_stray_quotes_and_the_name_na(tmp_path):
    concept = (
        'concept_id\tconcept_name\tvalid_start_date\n6\t"Open quote\t19700101\n7\tNA\t19700101\n8\t5" nail\t19700101\n'
    )
    measurement = HEADER + "".join(f"\n{BIG},{number},2015-02-03,," for number in (6, 7, 8))
    names = tiny(tmp_path, concept=concept, measurement=measurement).covariate_names
    assert [name.rpartition(": ")[2] for name in names] == ['"Open quote', "NA", '5" nail']


def test_other_faults_name_the_file(tmp_path):
    with pytest.raises(plp.InputError, match=r"concept\.csv is not UTF-8"):
        tiny(tmp_path, concept="concept_id,concept_name\n7,Ménière\n".encode("cp1252"))
    with pytest.raises(plp.InputError, match=r"person\.csv has no header"):
        tiny(tmp_path, person="1,1970,8507\n")
    (tmp_path / "person.csv.gz").write_bytes(gzip.compress(TINY["person"].encode()))
    with pytest.raises(plp.InputError, match="two forms of one table"):
        tiny(tmp_path)


def test_parts_copies_and_empty_files(tmp_path):
    data = tiny(tmp_path, measurement2=f"{HEADER}\n{BIG},8,2015-02-03,,\n", measurement_3="")
    assert 8702 in data.covariate_ids
    assert "read from 2 files" in data.notes[0]
    with pytest.raises(plp.InputError, match="'03/02/15'"):
        tiny(tmp_path, {"date_format": "%d/%m/%Y"}, measurement=f"{HEADER}\n2,7,03/02/15,1,0\n")
    with pytest.raises(plp.InputError, match="could be a copy of measurement"):
        tiny(tmp_path, measurement_20240101=TINY["measurement"])


def test_parquet_with_text_dates_is_read_and_float_ids_are_refused(tmp_path):
    tiny(tmp_path)
    (tmp_path / "measurement.csv").rename(text := tmp_path / "text")
    study = GI_BLEED | {"covariates": "measurement_value"}
    duckdb.sql(f"FROM read_csv('{text}', all_varchar = true)").write_parquet(str(tmp_path / "measurement.parquet"))
    assert plp.extract(study, tmp_path).matrix.data.tolist() == [1.5]
    rounded = f"SELECT * REPLACE (person_id::DOUBLE AS person_id) FROM read_csv('{text}')"
    duckdb.sql(rounded).write_parquet(str(tmp_path / "measurement.parquet"))
    with pytest.raises(plp.InputError, match=r"measurement\.parquet, row 1: person_id"):
        plp.extract(study, tmp_path)


def test_results_inside_the_data_folder_do_not_count_as_data(parquet_site, tmp_path):
    folder = shutil.copytree(parquet_site, tmp_path / "cdm")
    study = GI_BLEED | {"outcomes": {"nausea": {"table": "cohort", "id": 114}}, "covariates": ["gender", "age_group"]}
    for _ in range(2):
        plp.run(study, {"g": folder}, folder / "results", report=False)
    assert "1 of 1 fits are already done" in (folder / "results/run.log").read_text()


def test_mimic_as_published(shared):
    admissions = """SELECT person_id AS subject_id, visit_start_date cohort_start_date, visit_end_date cohort_end_date
        FROM @cdm_database_schema.visit_occurrence WHERE visit_concept_id IN (9201, 262, 8870, 8883, 581385)"""
    study = {
        "target": {"sql": admissions},
        "outcomes": {"readmission": {"sql": admissions}},
        "entries": {"first_only": True},
        "population": {"washout_days": 0, "exclude_prior_outcome": False, "risk_window": [1, 99999]},
        "covariates": ["gender", "age", "condition_occurrence"],
    }
    data = plp.extract(study, mimic := shared / "data/mimic_demo")
    assert set(data.rows.subject_id) == set(pd.read_csv(mimic / "person.csv").person_id)
    assert data.population("readmission").outcome_count.agg(["size", "sum"]).tolist() == [100, 48]
    assert {number % 1000 for number in data.covariate_ids} == {1, 2, 102}
    with pytest.raises(plp.InputError, match="needs the table 'concept_ancestor'"):
        plp.extract(study | {"covariates": "drug_group_era"}, mimic)


def test_a_versioned_table_is_refused_since_its_files_hold_deleted_rows(tmp_path):
    folder = one_person(tmp_path / "cdm")
    (folder / "person/_delta_log").mkdir(parents=True)
    (folder / "person.parquet").rename(folder / "person/part-0.parquet")
    with pytest.raises(plp.InputError, match="versioned table"):
        plp.extract(GI_BLEED | {"covariates": "gender"}, folder)
