"""Databases whose files, names or types are not as usual."""

import os
import subprocess
import sys

import duckdb
import pytest

import omop_plp as plp
from tests.helpers import GI_BLEED, assert_same_rows, cells_of, one_person
from tests.omop.test_broken_rows import FEVER_IN_ATLAS, SOUND, STUDY
from tests.omop.test_extracts import BIG, HEADER, tiny


def database(file, changes=""):
    with duckdb.connect(file) as db:
        db.execute(SOUND + changes)
    return file


@pytest.mark.parametrize("size", [100, 3_000_000])
def test_a_change_is_noticed_despite_the_same_size_and_time(tmp_path, size):
    (file := tmp_path / "person.csv").write_bytes(b"1" * size)
    site, status = plp.Site(location=str(tmp_path)), file.stat()
    before = site.file_identity()
    assert site.file_identity() == before
    with file.open("r+b") as content:
        content.seek(size // 2)
        content.write(b"2")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    while size > 100 and file.stat().st_ctime_ns == status.st_ctime_ns:  # The clock of a file system is coarse.
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert site.file_identity() != before


def test_text_ids_are_named_as_the_cause(file_on_engine, tmp_path):
    file = database(tmp_path / "a.duckdb", "ALTER TABLE drug_era ALTER person_id TYPE VARCHAR USING 'P' || person_id")
    with pytest.raises(plp.InputError, match=r"hold text, where the CDM has numbers: drug_era\.person_id\."):
        plp.extract(STUDY, file_on_engine(file))


@pytest.mark.parametrize("spelling", [str.upper, str.title])
def test_postgresql_names_in_any_letter_case(postgres, tmp_path, spelling):
    file = database(tmp_path / "a.duckdb")
    url = postgres.load(file, schemas={"*": spelling("cdm")})
    with postgres.admin(url.rsplit("/", 1)[1]) as cursor:
        cursor.execute("SELECT table_name, column_name FROM information_schema.columns WHERE table_schema ILIKE 'cdm'")
        names = cursor.fetchall()
        for table, column in names:
            cursor.execute(f'ALTER TABLE "{spelling("cdm")}".{table} RENAME {column} TO "{spelling(column)}"')
        for table in dict(names):
            cursor.execute(f'ALTER TABLE "{spelling("cdm")}".{table} RENAME TO "{spelling(table)}"')
    study, site = STUDY | {"target": {"atlas": FEVER_IN_ATLAS}}, plp.Site(location=url, cdm_schema="cdm")
    copy = plp.snapshot(study, site, tmp_path / "copy.duckdb")
    assert_same_rows(cells_of(plp.extract(study, copy)), cells_of(plp.extract(study, file)))


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot limit the size of a file")
def test_a_snapshot_that_does_not_fit_says_so_and_leaves_nothing(tmp_path):
    cdm, study = one_person(tmp_path / "cdm"), GI_BLEED | {"covariates": ["age"]}
    program = f"""
import resource, omop_plp as plp
plp.extract({study}, {str(cdm)!r})
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
plp.snapshot({study}, {str(cdm)!r}, {str(tmp_path / "out/copy.duckdb")!r})"""
    failed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert "copy.duckdb, because the disk is full" in failed.stderr
    assert not list((tmp_path / "out").iterdir())


def with_values(folder, separator, values, **site):
    rows = [HEADER.split(","), *([str(BIG), str(at), "2015-02-03", value, "0"] for at, value in enumerate(values, 1))]
    cells = cells_of(tiny(folder, site, measurement="".join(separator.join(row) + "\n" for row in rows)))
    return cells.query("covariate_id % 1000 == 706").value.tolist()


@pytest.mark.parametrize("separator", ";\t")
def test_a_point_that_may_separate_thousands_needs_the_decimal_mark(tmp_path, separator):
    with pytest.raises(plp.InputError, match=r"line 3: value_as_number '4\.297' is ambiguous.*decimal_mark"):
        with_values(tmp_path, separator, ["492", "4.297"])
    assert with_values(tmp_path, separator, ["492", "4.297", "1.000,5"], decimal_mark=",") == [492, 4297, 1000.5]
    assert with_values(tmp_path, separator, ["492", "4.297", "1,000.5"], decimal_mark=".") == [492, 4.297, 1000.5]
    assert with_values(tmp_path, separator, ["0.492", "4.297"]) == [0.492, 4.297]


def test_a_very_long_value_is_read_and_later_lines_keep_their_numbers(tmp_path):
    table = f"{HEADER},comment\n{BIG},7,2015-02-03,1.5,0,{'x' * 3_000_000}\n"
    assert 1.5 in cells_of(tiny(tmp_path, measurement=table)).value.tolist()
    with pytest.raises(plp.InputError, match="line 3: measurement_date 'soon'"):
        tiny(tmp_path, measurement=f"{table}2,7,soon,1,0,\n")
