"""Plain tables, as people save them."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import omop_plp as plp
from tests.helpers import TABLE, command, metric, mixed_table, write_yaml

CLEAN = mixed_table(0)
TEXT = CLEAN.to_csv(index=False)
WORDS = CLEAN.assign(y=CLEAN.y.map({0: "No", 1: "yes"}), flag=CLEAN.flag.map({0: "FALSE", 1: "TRUE"}))


def read(tmp_path, text, **table):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8", newline="")
    return plp.extract({"table": TABLE["table"] | table}, tmp_path / "t.csv")


def assert_same(data, other):
    ours, theirs = data.select("y"), other.select("y")
    assert (data.covariate_ids.tolist(), ours.labels.tolist()) == (other.covariate_ids.tolist(), theirs.labels.tolist())
    np.testing.assert_array_equal(data.matrix[ours.rows].toarray(), other.matrix[theirs.rows].toarray())


def test_the_cells_are_the_tables():
    data = plp.extract(TABLE, CLEAN)
    found = pd.DataFrame(data.matrix.toarray(), columns=data.covariate_names)
    assert found.x0.tolist() == CLEAN.x0.tolist()
    assert found["kind = b"].tolist() == (CLEAN.kind == "b").tolist()
    assert data.matrix[:, data.covariate_names.index("x2")].nnz == CLEAN.x2.count()
    assert data.population("y").outcome_count.tolist() == CLEAN.y.tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.to_csv(index=False, sep=";", decimal=","),
        CLEAN.to_csv(index=False, decimal=","),
        CLEAN.to_csv(sep="\t", na_rep="NA"),
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        "Export of y, 2020\n\n" + TEXT.replace("\n", "\n,,,,,,,,\n\n"),
        TEXT.replace("\n", ",\n").replace(",", " , "),
        WORDS.rename(columns=str.upper).to_csv(index=False),
        CLEAN.sample(frac=1, random_state=0).iloc[:, ::-1].astype({"y": float}).to_csv(index=False),
    ],
    ids=["semicolons", "quoted commas", "from R", "Windows", "title and gaps", "padded", "words", "reordered"],
)
def test_a_table_as_people_save_it(tmp_path, text):
    assert_same(read(tmp_path, text), plp.extract(TABLE, CLEAN))


def test_parquet_and_typed_columns(tmp_path):
    typed = CLEAN.astype({"kind": "category", "y": bool, "flag": "Int64", "x2": "Float64"})
    duckdb.from_df(typed).write_parquet(str(tmp_path / "a[1].parquet"))
    for location in (tmp_path / "a[1].parquet", typed.set_index("id")):
        assert_same(plp.extract(TABLE, location), plp.extract(TABLE, CLEAN))


def changed(column, value, row=3):
    table = CLEAN.astype({column: object})
    table.loc[row, column] = value
    return table.to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (changed("x0", "<5"), "line 5, column 'x0': '<5' is not a plain number"),
        (changed("x0", "1,234"), "line 5, column 'x0': '1,234' is not a plain number"),
        (changed("x0", "T"), "line 5, column 'x0': 'T' is not a plain number"),
        (changed("x0", "inf"), "line 5, column 'x0'"),
        (changed("y", "2"), "line 5, column 'y': '2' is not 0 or 1"),
        (changed("id", "1.23457E+18"), "a spreadsheet has rounded"),
        (TEXT + "Total,5\n", "line 602 has 2 values"),
        (TEXT.replace(",a,", ',"a,', 1), "Check the quotes"),
        (TEXT.replace("x1", "X0", 1), "two columns are called 'x0'"),
        (TEXT.replace(",y\n", ",died\n"), "has no column 'y'"),
        (CLEAN.assign(seen="2020-01-02").to_csv(index=False), "column of dates"),
        (TEXT.splitlines()[0], "has no rows"),
        ("", "no header line"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(plp.InputError) as error:
        read(tmp_path, text)
    assert message in str(error.value)


def test_dates_are_read_only_if_they_are_plain(tmp_path):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(CLEAN.id, "D")
    for form in ("%Y-%m-%d 08:30", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y"):
        data = read(tmp_path, CLEAN.assign(day=days.dt.strftime(form)).to_csv(index=False), date="day")
        assert data.rows.cohort_start_date.tolist() == days.tolist()
    with pytest.raises(plp.InputError, match="two ways"):
        read(tmp_path, CLEAN.assign(day="01/02/2020").to_csv(index=False), date="day")
    site = plp.Site(location=str(tmp_path / "t.csv"), date_format="%d/%m/%Y")
    assert str(plp.extract({"table": TABLE["table"] | {"date": "day"}}, site).entries.index_date[0]) == "2020-02-01"


def test_outcomes_in_the_tables_own_words():
    expected = CLEAN.y.tolist()
    for values, rule in (({0: "alive", 1: "Dead"}, {"event": "dead"}), ({0: 3.5, 1: 1.9}, {"event_below": 2})):
        data = plp.extract({"table": TABLE["table"] | rule}, CLEAN.assign(y=CLEAN.y.map(values)))
        assert data.population("y").outcome_count.tolist() == expected


def test_a_third_outcome_is_named_by_its_own_row_however_many_there_are():
    outcomes = ["typo", "dead", "alive", "alive", *map(str, range(100_000))]
    with pytest.raises(plp.InputError, match="row 1, column 'y': 'typo' is neither the event 'dead' nor 'alive'"):
        plp.extract({"table": {"outcome": "y", "event": "dead"}}, pd.DataFrame({"y": outcomes, "x": 1.5}))


def test_rows_without_an_outcome_are_counted_and_each_blank_id_is_a_person():
    table = CLEAN.assign(y=CLEAN.y.mask(CLEAN.id < 7), id=(CLEAN.id // 2).mask(CLEAN.id >= 500))
    steps = plp.extract(TABLE, table).attrition("y")
    assert (steps.entries.tolist(), steps.persons.tolist()) == ([600, 593], [350, 347])


def test_without_ids_the_order_of_rows_changes_nothing(tmp_path):
    table, study = CLEAN[["flag", "kind", "y"]], {"table": {"outcome": "y"}, "learners": "logistic_regression"}
    one, other = (
        plp.run(study, {"a": rows}, tmp_path / str(number), report=False, quiet=True).metrics
        for number, rows in enumerate((table, table[::-1]))
    )
    pd.testing.assert_frame_equal(one, other)


def test_a_column_that_gives_the_outcome_away_is_pointed_out():
    leaks = {"copy": 5 - CLEAN.y * 3 + CLEAN.x4 / 100, "cause": np.where(CLEAN.y, "heart", "")}
    leaks["days_to_death"] = CLEAN.x3.where(CLEAN.y == 1)
    notes = plp.extract(TABLE, CLEAN.assign(name=CLEAN.id.map("person {}".format), **leaks)).notes
    assert [note.split("'")[1] for note in notes] == sorted(leaks)


def test_a_model_carries_its_preparation_to_a_table_with_other_columns(tmp_path):
    results = plp.run(TABLE | {"learners": "logistic_regression"}, {"a": CLEAN}, tmp_path, report=False, quiet=True)
    model = plp.load_model(tmp_path)
    risks = model.predict(plp.extract(TABLE, CLEAN))
    assert metric(results, "auroc") > 0.7
    today = CLEAN.drop(columns="y").assign(note="2020-01-01")
    assert plp.predict(model, today[:1], quiet=True).risk.item() == risks[0]
    unseen = plp.predict(model, today.assign(kind="new", x2=np.nan), quiet=True).risk
    assert np.corrcoef(unseen, risks)[0, 1] > 0.8
    with pytest.raises(plp.InputError, match="no column 'x0'"):
        plp.predict(model, today.drop(columns="x0"))


def test_the_lung_sites_validate_each_other(shared, tmp_path):
    sites = [f"--db={name}={shared}/data/radiomics/{name}.csv" for name in ("HarvardRT", "Maastro", "Moffitt")]
    done = command("run", shared / "studies/radiomics.yaml", *sites, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    results = plp.Results(tmp_path)
    aurocs = results.metrics.query("metric == 'auroc'").dropna(subset="value")
    assert aurocs.split.value_counts().to_dict() == {"external": 72, "cv": 36, "test": 36}
    assert not results.table("importance").name.str.match("logit|general|id$").any()
    assert set(results.table("models").covariates) == {8, 32}


def test_a_site_file_names_its_own_columns_and_a_site_without_the_predictors_is_skipped(tmp_path):
    mixed_table(1).rename(columns={"y": "died", "x0": "other"}).to_csv(tmp_path / "b.csv", index=False)
    site = write_yaml(tmp_path / "b.yaml", {"location": "b.csv", "table": {"outcome": "died"}})
    results = plp.run(TABLE, {"a": CLEAN, "b": site}, tmp_path / "out", quiet=True)
    assert (len(results.table("models")), results.failures) == (2, 0)
    assert "needs the column 'x0'" in results.table("skipped").reason[0]
    assert {finding.level for finding in plp.check(TABLE, {"b": site})} == {"ok"}


def test_none_as_an_outcome_is_not_taken_for_missing():
    table = CLEAN.assign(y=CLEAN.y.map({0: "None", 1: "Relapse"}))
    assert len(plp.extract({"table": TABLE["table"] | {"event": "relapse"}}, table).population("y")) == 600
    with pytest.raises(plp.InputError, match="'None' is not 0 or 1"):
        plp.extract(TABLE, CLEAN.assign(y=CLEAN.y.map({0: "None", 1: "1"})))


def test_without_ids_a_row_is_never_taken_for_another(tmp_path, capsys):
    table = CLEAN.drop(columns="id")
    plp.run({"table": {"outcome": "y"}, "selectors": {"anova": 2}}, {"a": table}, tmp_path, report=False, quiet=True)
    model = plp.load_model(tmp_path)
    with pytest.raises(plp.InputError, match="only with every column"):
        plp.compare(model, model, plp.extract(model.study, table), "y")
    (tmp_path / "t.csv").write_text("x0,x1\n50,50\n,\n70,30\n")
    with pytest.raises(plp.InputError, match="line 3: the row is empty"):
        plp.predict(model, tmp_path / "t.csv")
    plp.predict(model, table.assign(x0=np.nan))
    assert "of the model's weight are absent" in capsys.readouterr().err


def test_a_rare_value_of_a_numeric_column_reaches_no_export_or_model(tmp_path):
    is_rare = CLEAN.index.isin([*CLEAN.index[CLEAN.y == 1][:3], *CLEAN.index[CLEAN.y == 0][:2]])
    table = CLEAN.assign(rare_flag=1 * is_rare, rare_code=2 + is_rare)
    common = table.assign(rare_flag=CLEAN.y * CLEAN.flag | (CLEAN.x0 > 60))
    results = plp.run(TABLE | {"learners": "ridge"}, {"a": table, "b": common}, tmp_path, report=False, quiet=True)
    assert results.table("covariates").query("database == 'a'").name.str.startswith("rare").sum() == 2
    assert "rare_flag" in set(results.table("differences").query("evaluated_on == 'a'").item)
    report = plp.write_report(results, tmp_path / "report").parent
    assert not pd.read_csv(report / "covariates.csv").query("database == 'a'").name.str.startswith("rare").any()
    assert not pd.read_csv(report / "differences.csv").item.str.startswith("rare").any()
    assert not {"rare_flag", "rare_code"} & {*plp.load_model(tmp_path, "a.y.ridge.none.zip").covariate_names}
