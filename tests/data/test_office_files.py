"""Plain tables in the files of Excel, SAS, Stata and SPSS, and in other encodings, against the clean CSV."""

import importlib.util

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import omop_plp as plp
from tests.helpers import mixed_table, write_yaml

STUDY = {"table": {"outcome": "y", "id": "id", "date": "seen"}}
ROWS = 60
CLEAN = mixed_table(0, ROWS, intercept=0).assign(
    seen=pd.date_range("1959-12-01", periods=ROWS, freq="400D").date,
    dose=(1001 + 125 * np.arange(ROWS)) / 1000,  # As text, these could have thousands marks.
)
CODED = CLEAN.assign(kind=CLEAN.kind.map({"a": 1, "b": 2, "c": 3}), flag=2 - CLEAN.flag)
LABELS = {"kind": {1: "a", 2: "b", 3: "c"}, "flag": {1: "Yes", 2: "No"}, "y": {0: "Alive", 1: "Dead"}}
WRITERS = {
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "sas7bdat": pyreadstat.write_sas7bdat,
    "xpt": pyreadstat.write_xport,
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "zsav": lambda table, path: pyreadstat.write_sav(table, path, compress=True),
}


def read(path, study=None, **site):
    return plp.extract({"table": STUDY["table"] | (study or {})}, plp.Site(location=str(path), **site))


def assert_as_csv(data, folder, table=CLEAN):
    table.to_csv(folder / "clean.csv", index=False)
    clean = read(folder / "clean.csv")
    assert data.covariate_names == clean.covariate_names
    assert data.rows.to_numpy().tolist() == clean.rows.to_numpy().tolist()
    assert data.content_hash("y") == clean.content_hash("y")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def rows_of(table):
    return [list(table.columns), *table.astype(object).where(table.notna(), None).to_numpy().tolist()]


@pytest.mark.parametrize("ending", WRITERS)
def test_each_kind_of_file_gives_the_csvs_data_whatever_the_sites_notation(tmp_path, ending):
    WRITERS[ending](CLEAN, path := tmp_path / f"données [1].{ending}")
    assert_as_csv(read(path), tmp_path)
    assert_as_csv(read(path, decimal_mark=",", date_format="%d/%m/%Y"), tmp_path)
    path.write_bytes(path.read_bytes()[:-1001])
    with pytest.raises(plp.InputError, match=r"whole|cut short"):
        read(path)


@pytest.mark.parametrize("event", [{}, {"event": "dead"}, {"event": 1}])
def test_value_labels_and_missing_codes(tmp_path, event):
    labels = LABELS | {"x2": {-99: "Refused"}, "id": {0: "First"}}
    table = CODED.fillna({"x2": -99})
    pyreadstat.write_sav(table, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges={"x2": [-99]})
    table = CODED.assign(x2=CODED.x2.astype(object).fillna("a"))
    pyreadstat.write_dta(table, tmp_path / "t.dta", variable_value_labels=LABELS, missing_user_values={"x2": ["a"]})
    for name in ("t.sav", "t.dta"):
        assert_as_csv(read(tmp_path / name, event), tmp_path)
    assert_as_csv(read(tmp_path / "t.dta", ignore_labels="*"), tmp_path, CODED)


def test_an_outcome_coded_one_for_yes_and_two_for_no(tmp_path):
    labels = {"y": {1: "Yes", 2: "No"}}
    pyreadstat.write_sav(CLEAN.assign(y=2 - CLEAN.y), tmp_path / "t.sav", variable_value_labels=labels)
    assert_as_csv(read(tmp_path / "t.sav"), tmp_path)


@pytest.mark.parametrize("label", ["Unknown", "None"])
def test_a_labelled_value_among_measurements_is_not_guessed(tmp_path, label):
    pyreadstat.write_sav(CLEAN.fillna({"x2": 999}), tmp_path / "t.sav", variable_value_labels={"x2": {999: label}})
    with pytest.raises(plp.InputError, match=f"column 'x2': '{label}' .*value labels.*'ignore_labels'"):
        read(tmp_path / "t.sav")


def test_an_empty_row_is_no_person(tmp_path):
    table = CLEAN.reindex([0, -1, *range(1, ROWS)]).fillna({"kind": ""})
    pyreadstat.write_sav(table.astype({"seen": "datetime64[ns]"}), tmp_path / "t.sav")
    assert_as_csv(read(tmp_path / "t.sav"), tmp_path)


def test_stata_as_pandas_writes_it(tmp_path):
    table = CLEAN.astype({"kind": "category", "x0": "float32", "x2": "float32", "seen": "datetime64[ns]"})
    for unit in ("td", "tc"):
        table.to_stata(tmp_path / "t.dta", write_index=False, convert_dates={"seen": unit})
        assert_as_csv(read(tmp_path / "t.dta"), tmp_path)


@pytest.mark.parametrize(
    ("ending", "shown", "per_day"),
    [("dta", "%tdDD/NN/CCYY", 1), ("sas7bdat", "YYMMDD10.", 1), ("xpt", "DTDATE9.", 86_400)],
)
def test_a_date_is_known_by_its_display_format(tmp_path, ending, shown, per_day):
    days = (pd.to_datetime(CLEAN.seen) - pd.Timestamp("1960-01-01")).dt.days
    WRITERS[ending](CLEAN.assign(seen=1.0 * days * per_day), tmp_path / f"t.{ending}", variable_format={"seen": shown})
    assert_as_csv(read(tmp_path / f"t.{ending}"), tmp_path)


@pytest.mark.parametrize("ending", ["xlsx", "sas7bdat", "xpt", "dta", "sav"])
def test_a_long_id_is_exact_or_refused(tmp_path, ending):
    path, exact = tmp_path / f"t.{ending}", 10**15 if ending == "xlsx" else 2**53
    for table in (CLEAN.assign(id=exact - 1.0 - CLEAN.id), CLEAN.assign(id=(CLEAN.id + 2**62).astype(str))):
        WRITERS[ending](table, path)
        assert_as_csv(read(path), tmp_path, table.astype({"id": np.int64}))
    WRITERS[ending](CLEAN.assign(id=1.0 * exact + CLEAN.id), path)
    with pytest.raises(plp.InputError, match=r"column 'id'.* too long to be stored as a number"):
        read(path)


def test_an_id_in_statas_default_type_is_refused_once_it_loses_digits(tmp_path):
    table = CLEAN.assign(id=np.float32(CLEAN.id + 2**24 - 2)).astype({"seen": str})
    table.to_stata(tmp_path / "t.dta", write_index=False)
    with pytest.raises(plp.InputError, match="row 3, column 'id'"):
        read(tmp_path / "t.dta")


def test_a_column_of_floats_in_a_frame_is_held_to_the_same_limits():
    for ids in (np.float32(CLEAN.id + 2**24 - 2), np.float64(CLEAN.id + 2**53 - 2)):
        with pytest.raises(plp.InputError, match="row 3, column 'id'"):
            plp.extract(STUDY, CLEAN.assign(id=ids))


def test_a_transport_file_does_not_state_its_encoding(tmp_path):
    pyreadstat.write_xport(CLEAN.replace({"kind": {"a": "s#v#re"}}), path := tmp_path / "t.xpt")
    path.write_bytes(path.read_bytes().replace(b"s#v#re", "sévère".encode("latin1")))
    with pytest.raises(plp.InputError, match="'encoding' in a site file"):
        read(path)
    assert_as_csv(read(path, encoding="latin-1"), tmp_path, CLEAN.replace({"kind": {"a": "sévère"}}))


def test_a_workbook_as_people_keep_it(tmp_path):
    rows = rows_of(CLEAN.astype({"dose": object, "y": bool}).assign(x2=CLEAN.x2.astype(object).fillna("#N/A")))
    rows = [[], [None, None, "y"], [], *([None, None, *row] for row in rows)]
    book = workbook(path := tmp_path / "t.xlsx", Notes=[["Read me"]], Data=[*rows[:9], [], *rows[9:]])
    with pytest.raises(plp.InputError, match=r"several sheets: 'Notes', 'Data'. Pick one in a site file"):
        read(path)
    with pytest.raises(plp.InputError, match=r"no sheet 'Dat'. Did you mean 'Data'"):
        read(path, sheet="Dat")
    site = write_yaml(tmp_path / "site.yaml", {"location": "t.xlsx", "sheet": "data"})
    assert_as_csv(plp.extract(STUDY, site), tmp_path)
    book["Notes"].sheet_state = "hidden"
    book["Data"].merge_cells("C2:F3")
    book.save(path)
    assert_as_csv(read(path), tmp_path)
    book["Data"]["C12"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(plp.InputError, match="row 12, column 'x0': '#DIV/0!'"):
        read(path)
    book["Data"].merge_cells("J6:J7")
    book.save(path)
    with pytest.raises(plp.InputError, match="rows 6 to 7: the cells of column 10 are merged"):
        read(path)


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("t.XLSX", "python_calamine", "excel"), ("person.xpt", "pyreadstat", "readstat")]
)
def test_a_missing_extra_is_named_before_any_database_is_read(tmp_path, monkeypatch, name, module, extra):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda one, *rest: None if one == module else find(one, *rest))
    for file in (name, "unreadable.csv"):
        (tmp_path / file).touch()
    second = tmp_path if name.startswith("person") else tmp_path / name
    with pytest.raises(plp.InputError, match=rf"omop-plp\[{extra}\]"):
        plp.run(STUDY, {"a": tmp_path / "unreadable.csv", "b": second}, tmp_path / "out")
    with pytest.raises(plp.InputError, match=rf"omop-plp\[{extra}\]"):
        plp.load_study({"target": str(tmp_path / name), "outcomes": {"y": {"table": "cohort", "id": 1}}})


@pytest.mark.parametrize("encoding", ["windows-1252", "UTF-16", "mac_roman"])
def test_a_stated_encoding(tmp_path, encoding):
    table = CLEAN.replace({"kind": {"a": "légère"}}).rename(columns={"x0": "größe"})
    table.to_csv(tmp_path / "t.csv", index=False, encoding=encoding)
    with pytest.raises(plp.InputError, match=r"is not UTF-8 text.*'encoding' in a site file"):
        read(tmp_path / "t.csv")
    assert_as_csv(read(tmp_path / "t.csv", encoding=encoding), tmp_path, table)


@pytest.mark.parametrize(
    ("written", "site"),
    [
        ("1,234.5", {"thousands_mark": ","}),
        ("1.234,5", {"thousands_mark": "."}),
        ("1\N{NO-BREAK SPACE}234,5", {"thousands_mark": " ", "decimal_mark": ","}),
        ("1'234.5", {"thousands_mark": "'", "decimal_mark": "."}),
    ],
)
def test_a_stated_thousands_mark(tmp_path, written, site):
    table = CLEAN[["id", "seen", "y"]]
    table.assign(cost=[written, written[:5]] * (ROWS // 2)).to_csv(tmp_path / "t.csv", index=False, sep=";")
    assert_as_csv(read(tmp_path / "t.csv", **site), tmp_path, table.assign(cost=[1234.5, 1234] * (ROWS // 2)))


@pytest.mark.parametrize(
    ("site", "message"),
    [
        ({"encoding": "ansi-ish"}, "not a known encoding"),
        ({"encoding": "base64"}, "not a known encoding"),
        ({"thousands_mark": " "}, "needs a different decimal_mark"),
        ({"thousands_mark": ",", "decimal_mark": ","}, "needs a different decimal_mark"),
    ],
)
def test_a_notation_that_cannot_be_is_refused(tmp_path, site, message):
    with pytest.raises(plp.InputError, match=message):
        plp.extract(STUDY, write_yaml(tmp_path / "site.yaml", {"location": "t.csv", **site}))
