"""Plain tables, as people save them."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import omop_plp as plp
from tests.helpers import TABLE, command_here, metric, mixed_table, write_yaml

CLEAN = mixed_table(0)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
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
        (changed("kind", "b."), "line 5, column 'kind': 'b.' looks like another spelling of 'b'"),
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


def column_of(data, name):
    return data.matrix[:, data.covariate_names.index(name)].toarray().ravel().tolist()


COSTS = np.r_[4000, np.random.default_rng(0).integers(100, 9000, 599)]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_a_mark_that_could_set_thousands_apart_is_settled_by_the_site_file(tmp_path, separator, mark, other):
    table = CLEAN[["id", "y"]].assign(cost=[f"{cost:,}".replace(",", mark) for cost in COSTS])
    for rows in (table.assign(x0=CLEAN.x0), table):
        with pytest.raises(plp.InputError, match=r"line 2, column 'cost'.* thousands mark.*decimal_mark"):
            read(tmp_path, rows.to_csv(index=False, sep=separator, decimal=mark))
    for stated, expected in ((other, COSTS), (mark, np.where(COSTS < 1000, COSTS, COSTS / 1000))):
        data = plp.extract(TABLE, plp.Site(location=str(tmp_path / "t.csv"), decimal_mark=stated))
        assert column_of(data, "cost") == expected.tolist()


def test_thousands_marks_beside_decimals_are_read_once_the_mark_is_stated(tmp_path):
    with pytest.raises(plp.InputError, match='decimal_mark: ","'):
        read(tmp_path, "id;y;cost\n1;0;-1.234.567,5\n2;1;2 000\n3;1;0,25\n")
    data = plp.extract(TABLE, plp.Site(location=str(tmp_path / "t.csv"), decimal_mark=","))
    assert column_of(data, "cost") == [-1234567.5, 2000, 0.25]


def test_measurements_with_three_decimals_are_not_ambiguous(tmp_path):
    table = CLEAN[["id", "y"]].assign(level=(COSTS + 1000) / 1000)
    texts = [table.to_csv(index=False, float_format=form) for form in ("%.3f", "%g")]
    texts.append(table.assign(x=0.5).to_csv(index=False, sep=";", decimal=",", float_format="%.3f"))
    for text in texts:
        assert column_of(read(tmp_path, text), "level") == table.level.tolist()


@pytest.mark.parametrize("bands", [[">200", ">300", "norm"], ["<5", "5-10", ">10"], ["0", "1", "2", "3+"]], ids=str)
def test_bands_are_categories(bands):
    values = np.resize(bands, 600)
    data = plp.extract(TABLE, CLEAN.assign(band=values))
    for band in bands:
        assert column_of(data, f"band = {band}") == (values == band).tolist()


def test_none_is_told_from_a_blank_and_changes_no_other_covariate():
    values = np.resize(["None", "", "mild"], 600)
    data = plp.extract(TABLE, CLEAN.assign(pain=values))
    assert column_of(data, "pain = none") == (values == "None").tolist()
    blanked = plp.extract(TABLE, CLEAN.assign(pain=np.where(values == "None", "", values)))
    shared = np.isin(data.covariate_ids, blanked.covariate_ids)
    np.testing.assert_array_equal(data.matrix.toarray()[:, shared], blanked.matrix.toarray())


def test_every_refused_column_is_named_at_once():
    table = CLEAN.assign(
        crp=np.resize(["<5", "5", "6", "7", "8"], 600),
        egfr=np.where(CLEAN.x0 > 45, ">60", CLEAN.x0.round().astype(int).astype(str)),
        seen="2020-01-02",
        mrn=CLEAN.id // 2,
        y=CLEAN.y.replace(1, 2),
    )
    with pytest.raises(plp.InputError) as error:
        plp.extract(TABLE, table)
    assert sorted(line.split("'")[1] for line in str(error.value).splitlines()) == ["crp", "egfr", "mrn", "seen", "y"]


def test_a_header_longer_than_the_csv_readers_limit_for_a_value(tmp_path):
    values = np.random.default_rng(0).random((4, 1500))
    table = pd.DataFrame(values, columns=[f"{'gene' * 25}{number:04}" for number in range(1500)])
    data = read(tmp_path, table.assign(id=range(4), y=[0, 1, 0, 1]).to_csv(index=False, sep=";"))
    np.testing.assert_array_equal(data.matrix.toarray(), values)


def visits(seed=0, people=400):
    """One to five rows for each person, who keeps their sex and age."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), rng.integers(1, 6, people))
    traits = {"sex": rng.choice(["f", "m"], people)[person], "age": rng.integers(20, 90, people)[person]}
    return person, pd.DataFrame(traits | {"x": rng.normal(size=len(person)), "y": rng.integers(0, 2, len(person))})


@pytest.mark.parametrize(
    ("name", "labels", "others"),
    [
        ("PatientNr", np.arange(400) % 40, ["x"]),
        ("k", np.arange(400) + 1001, ["x"]),
        ("k", np.array([f"P{number:04}" for number in range(400)]), ["x"]),
        ("k", np.random.default_rng(1).integers(10**6, 10**7, 400), ["sex", "age"]),
        (
            "k",
            np.array([f"z{number:x}" for number in np.random.default_rng(1).integers(0, 10**9, 400)]),
            ["sex", "age"],
        ),
    ],
    ids=["by name", "serial", "serial text", "random", "random text"],
)
def test_a_repeating_identifier_must_be_explained(name, labels, others):
    person, table = visits()
    table = table[[*others, "y"]].assign(**{name: labels[person]}).sample(frac=1, random_state=0)
    for rules, rows in (({}, table), ({"id": "visit"}, table.assign(visit=range(len(table))))):
        with pytest.raises(plp.InputError, match=f"'{name}' looks like an identifier") as error:
            plp.extract({"table": {"outcome": "y"} | rules}, rows)
        assert len(str(error.value).splitlines()) == 1
    kind = "numbers" if labels.dtype.kind == "i" else "categories"
    for rules in ({"id": name}, {"ignore": name}, {"categorical": name}, {"predictors": {name: kind}}):
        assert len(plp.extract({"table": {"outcome": "y"} | rules}, table).population("y")) == len(table)


@pytest.mark.parametrize("rows", [100, 600, 5000])
def test_ages_counts_and_codes_are_neither_identifiers_nor_signs_of_one_person(rows):
    rng = np.random.default_rng(rows)
    code, age = rng.integers(0, 300, rows), rng.integers(0, 100, rows)
    table = pd.DataFrame({"y": rng.integers(0, 2, rows), "age": age, "decade": age // 10, "born": 2020 - age}).assign(
        platelets=rng.normal(250, 60, rows).round() * 1000,
        cost=rng.lognormal(7, 1, rows).round(),
        patient_visits=rng.negative_binomial(1, 0.05, rows),
        day_of_year=rng.integers(1, 366, rows),
        diagnosis=[f"C{number:03}" for number in code],
        chapter=code // 30,
        ward_id=rng.integers(0, 8, rows),
        drug_concept_id=rng.integers(10**6, 10**7, 200)[rng.integers(0, 200, rows)],
    )
    for columns in (table, table[["y", "decade", "ward_id"]]):
        assert plp.extract({"table": {"outcome": "y"}}, columns).attrition("y").persons.tolist() == [rows, rows]


def test_copies_of_a_row_are_one_person(tmp_path):
    noise = mixed_table(0, rows=300, signal=0, intercept=0).drop(columns="id")
    study = {"table": {"outcome": "y"}, "learners": {"random_forest": {"n_estimators": 20, "max_samples": 1.0}}}
    results = plp.run(study, {"a": pd.concat([noise] * 3)}, tmp_path, report=False, quiet=True)
    assert results.table("attrition").persons.iloc[0] == 300
    assert metric(results, "auroc") < 0.7
    measured = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 20))).add_prefix("m").assign(y=noise.y)
    measured.iloc[:2, :20] = np.nan
    again = pd.concat([measured, measured.assign(m3=measured.m3 + 0.1)])
    persons = plp.extract(study, again).entries.subject_id
    assert persons[2:300].tolist() == persons[302:].tolist()
    assert len(set(persons)) == 298 + 4  # rows of blanks match nobody


def test_an_ignored_identifier_still_keeps_a_person_together():
    person, table = visits()
    data = plp.extract({"table": {"outcome": "y", "ignore": "patient_id"}}, table.assign(patient_id=person))
    assert pd.factorize(data.entries.subject_id)[0].tolist() == person.tolist()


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
    imputed = plp.predict(model, today.assign(x2=np.nan), quiet=True).risk
    assert np.corrcoef(imputed, risks)[0, 1] > 0.8
    assert plp.predict(model, today.assign(kind=today.kind.mask(today.id == 0, "new")), quiet=True).risk.count() == 599
    with pytest.raises(plp.InputError, match="no column 'x0'"):
        plp.predict(model, today.drop(columns="x0"))


def test_the_lung_sites_validate_each_other(shared, tmp_path):
    sites = [f"--db={name}={shared}/data/radiomics/{name}.csv" for name in ("HarvardRT", "Maastro", "Moffitt")]
    done = command_here("run", shared / "studies/radiomics.yaml", *sites, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    results = plp.Results(tmp_path)
    aurocs = results.metrics.query("metric == 'auroc'").dropna(subset="value")
    assert aurocs.split.value_counts().to_dict() == {"external": 72, "cv": 36, "test": 36}
    assert not results.table("importance").name.str.match("logit|general|id$").any()
    # A model leaves out a selected column whose coefficient is rounded to zero.
    models = results.table("models")
    dropped = models.selector.map({"anova:8": 8, "anova:32": 32}) - models.covariates
    assert set(dropped[models.learner == "naive_bayes"]) == {0}
    assert dropped.between(0, 2).all()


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
    other = mixed_table(1)
    common = other.assign(rare_flag=other.y * other.flag | (other.x0 > 60), rare_code=2 + is_rare)
    results = plp.run(TABLE | {"learners": "ridge"}, {"a": table, "b": common}, tmp_path, report=False, quiet=True)
    assert results.table("covariates").query("database == 'a'").name.str.startswith("rare").sum() == 2
    assert "rare_flag" in set(results.table("differences").query("evaluated_on == 'a'").item)
    report = plp.write_report(results, tmp_path / "report").parent
    assert not pd.read_csv(report / "covariates.csv").query("database == 'a'").name.str.startswith("rare").any()
    assert not pd.read_csv(report / "differences.csv").item.str.startswith("rare").any()
    assert not {"rare_flag", "rare_code"} & {*plp.load_model(tmp_path, "a.y.ridge.none.zip").covariate_names}
