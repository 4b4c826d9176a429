"""CDM extracts in SAS files, and cohorts' rows in the files of Excel, SAS, Stata and SPSS."""

import shutil
import zipfile
from datetime import date

import duckdb
import pandas as pd
import pyreadstat
import pytest

import omop_plp as plp
from omop_plp.data.tabular import statistical
from tests.data.test_office_files import WRITERS, rows_of, workbook
from tests.helpers import GI_BLEED, SIMULATED
from tests.omop.test_extracts import BIG, HEADER, TINY, tiny

ENTRIES = pd.DataFrame({"SUBJECT_ID": [str(BIG), "2"], "Cohort_Start_Date": [date(2015, 2, 3), date(2016, 1, 2)]})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    (path,) = plp.simulate_sites(150, 1, tmp_path_factory.mktemp("site"), seed=1)
    with duckdb.connect(path, read_only=True) as db:
        tables = {name: db.table(name).df() for (name,) in db.execute("SHOW TABLES").fetchall()}
    return plp.extract(SIMULATED, path), tables


@pytest.mark.parametrize("ending", ["sas7bdat", "xpt"])
def test_a_sas_extract_gives_the_databases_data(tmp_path, monkeypatch, site, ending):
    expected, tables = site
    (folder := tmp_path / "cdm").mkdir()
    for number, (name, table) in enumerate(tables.items()):
        stored = table.astype(dict.fromkeys(table.select_dtypes("number"), float))
        stored = stored.assign(
            **{column: table[column].fillna("") for column in table.select_dtypes(["object", "string"])}
        )
        # A date is stored with a date's format, with a datetime's, or with none.
        for column in (column for column in table if column.endswith("_date") and number % 3):
            stored[column] = (table[column] - pd.Timestamp("1960-01-01")).dt.days.astype(float)
        formats = {column.upper(): "DATE9." for column in table if column.endswith("_date") and number % 3 == 1}
        WRITERS[ending](stored.rename(columns=str.upper), folder / f"{name.upper()}.{ending}", variable_format=formats)
    # The longest tables are then read in several pieces.
    monkeypatch.setattr(statistical, "_CELLS_IN_A_PIECE", max(map(len, tables.values())) // 2)
    found = plp.extract(SIMULATED, shutil.make_archive(folder, "zip", folder) if ending == "xpt" else folder)
    assert found.matrix.nnz > 1000
    assert found.covariate_names == expected.covariate_names
    assert all(found.content_hash(name) == expected.content_hash(name) for name in SIMULATED["outcomes"])


@pytest.mark.parametrize(("number", "shown"), [(2.0**53, "9.0071992547409920e"), (2.5, "2.5")])
def test_an_id_that_sas_could_not_keep_is_refused(tmp_path, number, shown):
    person = pd.DataFrame({"PERSON_ID": [2.0**53 - 1, number], "YEAR_OF_BIRTH": 1970.0, "GENDER_CONCEPT_ID": 8507.0})
    pyreadstat.write_sas7bdat(person, tmp_path / "person.sas7bdat")
    with pytest.raises(plp.InputError, match=f"person.sas7bdat, row 2: person_id '{shown}.* not a whole number"):
        tiny(tmp_path, person="")


def test_a_transport_file_of_several_tables_is_refused(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"PERSON_ID": [2.0]}), path := tmp_path / "person.xpt")
    library_header = 3 * 80
    path.write_bytes(path.read_bytes() + path.read_bytes()[library_header:])
    with pytest.raises(plp.InputError, match="holds several tables"):
        tiny(tmp_path, person="")


def entries_of(folder, target):
    for table, text in TINY.items():
        (folder / f"{table}.csv").write_text(text)
    rows = plp.extract(GI_BLEED | {"target": target, "covariates": ["gender"]}, folder).rows
    return sorted(zip(rows.subject_id.astype(str), rows.cohort_start_date.dt.date, strict=True))


@pytest.mark.parametrize("ending", WRITERS)
def test_a_cohorts_rows_in_each_kind_of_file(tmp_path, ending):
    WRITERS[ending](ENTRIES, path := tmp_path / f"mine.{ending}")
    assert entries_of(tmp_path, str(path)) == sorted(map(tuple, ENTRIES.to_numpy()))
    WRITERS[ending](ENTRIES.assign(SUBJECT_ID=[2.0, float(2**60)]), path)
    with pytest.raises(plp.InputError, match=rf"row {3 if ending == 'xlsx' else 2}: subject_id '1.15.*rounds long ids"):
        entries_of(tmp_path, str(path))


def test_a_cohorts_rows_on_one_of_several_sheets(tmp_path):
    workbook(path := tmp_path / "mine.xlsx", All=rows_of(ENTRIES), Late=[["Late entries"], [], *rows_of(ENTRIES[1:])])
    assert entries_of(tmp_path, {"file": str(path), "sheet": "Late"}) == [("2", date(2016, 1, 2))]
    with pytest.raises(plp.InputError, match=r"several sheets.*\{file: NAME, sheet: 'Late'\}"):
        entries_of(tmp_path, str(path))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_extract_with_a_stated_encoding_and_thousands_mark(tmp_path, encoding):
    changed = {
        "concept": "concept_id,concept_name\n7,Créatinine\n",
        "measurement": f"{HEADER.replace(',', ';')}\n{BIG};7;2015-02-03;1\N{NO-BREAK SPACE}234,5;0\n",
    }
    files = {name: text.encode(encoding) for name, text in (TINY | changed).items()}
    with pytest.raises(plp.InputError, match=r"not UTF-8 text.*'encoding'"):
        tiny(tmp_path, **files)
    data = tiny(tmp_path, {"encoding": encoding, "thousands_mark": " ", "decimal_mark": ","}, **files)
    assert data.matrix.max() == 1234.5
    assert all("Créatinine" in name for name in data.covariate_names)


def test_a_zip_from_windows_powershell(tmp_path):
    with zipfile.ZipFile(tmp_path / "cdm.zip", "w") as archive:
        for table, text in TINY.items():
            member = zipfile.ZipInfo()
            member.filename = f"export\\{table}.csv"
            archive.writestr(member, text)
    assert plp.extract(GI_BLEED | {"covariates": ["gender"]}, tmp_path / "cdm.zip").rows.subject_id.tolist() == [BIG]
