"""The calculator and the equation give the risks that `predict` gives."""

import csv
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import pytest
import yaml
from playwright.sync_api import sync_playwright

import omop_plp as plp
from omop_plp._utils.errors import InputError
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.predictors import MappedScore
from omop_plp.study.mapping import RiskMapping
from tests.conftest import unavailable
from tests.helpers import SIMULATED, blocks, mixed_table, write_yaml

ODD = "=</script><script>document.title='x'</script> \"$x$\", & <b>"
ON_A_TABLE = ["points", "best_subset", "coxnet", "table", "baseline"]
ON_OMOP = ["points", "best_subset", "lasso"]


def models_in(results, folder):
    return {row.learner: plp.load_model(folder / row.file) for row in results.table("models").itertuples()}


@pytest.fixture(scope="module")
def tabular(tmp_path_factory):
    """Models of a table, and new people: some at cut-points, some with blanks, and some that get no risk."""
    folder, table = tmp_path_factory.mktemp("tabular"), mixed_table(1, 3000)
    rng = np.random.default_rng(0)
    table["y"] |= (table.x2.isna() | (table.x3 > 62)) & (rng.random(3000) < 0.4)
    table["time"] = np.where(table.y, rng.uniform(1, 100, 3000), 101)
    table = table.rename(columns={"x0": ODD}).replace({"kind": {"b": "<i>b", "c": "None"}})
    table.to_csv(folder / "table.csv", index=False)
    study = {"table": {"outcome": "y", "id": "id", "time": "time"}, "survival": {"horizon": 100}}
    always = {"always": ["flag", "kind", "x2"]}
    study["learners"] = [{"points": always}, {"best_subset": always | {"splines": 4}}, {"coxnet": {"l1_ratio": 1}}]
    results = plp.run(study, {"a": folder / "table.csv"}, folder / "out", report=False, quiet=True)
    models = models_in(results, folder / "out")
    mappings = {
        "table": RiskMapping(table={-99: 0.01, -1: 0.1, 0: 0.2, 0.5: 0.4}),
        "baseline": RiskMapping(intercept=-1, slope=0.5, baseline_survival=0.9),
    }
    for name, mapping in mappings.items():
        score = MappedScore(0.25, models["coxnet"].predictor.importance, mapping)
        correction = Correction(0.1, 0.9) if mapping.table else Correction()
        models[name] = replace(models["coxnet"], predictor=score, correction=correction)
    new = table.head(14).copy()
    for row, item in enumerate(results.table("points").query("name in @new.columns and cut_point > 1").itertuples()):
        new.loc[row % 8, item.name] = item.cut_point
    new.loc[8, [ODD, "x2", "flag"]] = np.nan
    new.loc[9, ODD], new.loc[10, "x1"], new.loc[11, "kind"] = 5000, -5000, "new"
    new.to_csv(folder / "new.csv", index=False)
    return SimpleNamespace(models=models, new=new, file=folder / "new.csv")


@pytest.fixture(scope="module")
def omop(sites, tmp_path_factory):
    folder = tmp_path_factory.mktemp("omop")
    study = SIMULATED | {
        "covariate_sets": {
            "values": ["age", "gender", "race", "condition_occurrence", "measurement_value", "visit_count"],
            "groups": ["age_group", "gender", "drug_group_era"],
        },
        "learners": [{name: {"always": ["age", "gender"], "min_predictors": 6}} for name in ON_OMOP[:2]] + ["lasso"],
        "population": {"risk_window": [1, 300]},
    }
    results = plp.run(study, {"a": sites["site1"]}, folder / "out", report=False, quiet=True)
    models = {
        (row.learner, row.covariate_set): folder / "out" / row.file for row in results.table("models").itertuples()
    }
    return SimpleNamespace(
        models={key: plp.load_model(file) for key, file in models.items()}, results=results, folder=folder
    )


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Opens a model's calculator as a phone would, and fails if it logs anything or asks for anything else."""
    if (chromium := shutil.which("chromium")) is None:
        unavailable("chromium is not on the PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            offline=True, viewport={"width": 390, "height": 800}
        )
        page.set_default_timeout(15_000)
        noise = []
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", noise.append)
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or noise.append(request.url))

        def open_page(model):
            page.goto(plp.convert(model, tmp_path_factory.mktemp("page") / "risk.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
            return page

        yield open_page
        assert noise == []


def risks_in(page, people):
    """Each person is a list of what to put in each field: text, an option's label, or whether to tick it."""
    script = """(people) => people.map((answers) => {
        [...document.querySelectorAll("input, select")].forEach((field, place) => {
            if (field.type === "checkbox") field.checked = answers[place];
            else if (!field.options) field.value = answers[place];
            else field.selectedIndex = [...field.options].findIndex((option) => option.text === answers[place]);
            field.dispatchEvent(new Event("input", { bubbles: true }));
        });
        return [document.getElementById("risk").dataset.risk, document.getElementById("remarks").textContent];
    })"""
    found = page.evaluate(script, people)
    return np.array([float(risk or "nan") for risk, _ in found]), [remark for _, remark in found]


def questions_in(page):
    return json.loads(page.text_content("#model"))["questions"]


def risks_from_csv(file, values):
    """`values` has a column for each covariate id, with NaN where it is absent."""
    rows = list(csv.DictReader(file.open(encoding="utf-8")))
    sums, is_outside = np.full(len(values), float(rows[0]["coefficient"])), np.zeros(len(values), bool)
    for row in (row for row in rows[1:] if row["term"] != "risk"):
        given = values.get(int(row["covariate_id"]), pd.Series(np.nan, values.index)).to_numpy()
        value, at = np.nan_to_num(given, nan=float(row["value_if_missing"] or "nan")), float(row["at"] or 0)
        terms = {"value": value, "has_value": ~np.isnan(given), "cube": np.maximum(value - at, 0) ** 3}
        sums += float(row["coefficient"]) * (terms | {"at_least": value >= at, "below": value < at})[row["term"]]
        is_outside |= (given < float(row["lowest"] or "-inf")) | (given > float(row["highest"] or "inf"))
    if rows[0]["link"] == "table":
        starts, risks = np.array([(row["at"], row["risk"]) for row in rows if row["term"] == "risk"], float).T
        return np.where(is_outside, np.nan, risks[np.searchsorted(starts, sums, "right") - 1])
    sums[is_outside] = np.nan
    return 1 / (1 + np.exp(-sums)) if rows[0]["link"] == "logistic" else 1 - np.exp(-np.exp(sums))


def values_of(data, wanted):
    cells = data.matrix.tocoo()
    long = pd.DataFrame({"row": cells.row, "id": data.covariate_ids[cells.col], "value": cells.data.astype(float)})
    return long[long.id.isin(wanted)].pivot(index="row", columns="id", values="value").reindex(range(cells.shape[0]))


@pytest.mark.parametrize("name", ON_A_TABLE)
def test_the_calculator_of_a_table_equals_predict(tabular, opened, name):
    page, expected = opened(tabular.models[name]), plp.predict(tabular.models[name], tabular.file, quiet=True)

    def answer(question, person):
        if question["label"].endswith(" (has a value)"):
            return bool(pd.notna(person[question["label"].split()[0]]))
        if (value := person[question["label"]]) != value:
            return "Not known" if question["options"] else ""
        if question["label"] == "kind":
            return {"None": "none", "new": "Another"}.get(value, value)
        return ["No", "Yes"][int(value)] if question["options"] else str(value)

    people = [[answer(one, person) for one in questions_in(page)] for person in tabular.new.to_dict("records")]
    risks, remarks = risks_in(page, people)
    assert list(np.flatnonzero(expected.risk.isna())) == [9, 10, 11]
    np.testing.assert_allclose(risks, expected.risk, rtol=1e-9)
    assert remarks[9:12] == [f"{reason}." for reason in expected.reason[9:12]] and ODD in remarks[8]
    assert page.title() == "Risk of y" and ODD in page.inner_text("#chart") and not page.query_selector("i")


@pytest.mark.parametrize("covariates", ["values", "groups"])
@pytest.mark.parametrize("name", ON_OMOP)
def test_the_calculator_the_equation_and_sql_equal_predict_on_omop(omop, sites, opened, tmp_path, name, covariates):
    model = omop.models[name, covariates]
    data, expected = plp.extract(model.study, sites["site2"]), plp.predict(model, sites["site2"], quiet=True)
    values, keys = values_of(data, model.covariate_ids), ["subject_id", "cohort_start_date"]
    known = data.rows.reset_index().merge(expected.dropna(subset="risk"), on=keys).set_index("index").risk
    found = risks_from_csv(plp.convert(model, tmp_path / "equation.csv"), values)
    np.testing.assert_allclose(found[known.index], known, rtol=1e-9)
    assert known.nunique() > 5

    def answer(question, row):
        own = values.loc[row].dropna().rename(str)
        if question["label"] == "Age in years":
            return str(data.entries.age[row])
        if question["label"] == "Gender":
            return {8507: "Male", 8532: "Female"}[data.entries.gender[row]]
        if question["options"]:
            return next(one["label"] for one in question["options"] if one["values"].keys() <= {*own.index})
        value = own.get(question["covariates"][0])
        return value is not None if question["kind"] == "flag" else "" if value is None else str(value)

    page, rows = opened(model), known.sort_values().index[:: len(known) // 25]
    questions = questions_in(page)
    assert name == "lasso" or [one["label"] for one in questions[:2]] == ["Age in years", "Gender"]
    np.testing.assert_allclose(
        risks_in(page, [[answer(one, row) for one in questions] for row in rows])[0], known[rows]
    )
    if name == "points":
        with duckdb.connect(str(sites["site2"]), read_only=True) as db:
            scored = db.sql(plp.convert(model, tmp_path / "score.sql", dialect="duckdb").read_text()).df()
        np.testing.assert_allclose(scored.sort_values(keys).risk, expected.sort_values(keys).risk)


@pytest.mark.parametrize("name", ON_A_TABLE)
def test_the_equation_of_a_table_equals_predict(tabular, tmp_path, name):
    model, file = tabular.models[name], plp.convert(tabular.models[name], tmp_path / "equation.csv")
    found = risks_from_csv(file, values_of(plp.extract(model.study, tabular.file), model.covariate_ids))
    expected = plp.predict(model, tabular.file, quiet=True).risk
    np.testing.assert_allclose(np.delete(found, 11), expected.drop(11), rtol=1e-9)
    assert f"'{ODD}" in set(pd.read_csv(file).name) and "Up to 100 in the unit of the column 'time'" in file.read_text()


def test_a_person_types_clears_and_prints(omop, opened):
    page = opened(omop.models["points", "values"])
    about = page.inner_text("dl")
    assert "It must be known. Not for values outside 0 to 150." in page.inner_text("#chart")
    assert "Pharmaceutically treated depression" in about and "'nausea'" in about and "day 1 to day 300" in about
    assert page.inner_text("#risk") == "No estimate" and "Age in years; Gender" in page.inner_text("#remarks")
    page.get_by_label("Gender").select_option(label="Female")
    for select in page.locator("select").all()[1:]:
        select.select_option(index=1)
    for text, has_risk in {"4o": False, "1,040": False, "-1": False, "151": False, "40,5": True, "70": True}.items():
        page.get_by_label("Age in years").fill(text)
        assert page.inner_text("#risk").startswith("Risk") == has_risk, text
    page.get_by_role("checkbox").first.check()
    total, risk = page.inner_text("[aria-current=true]").split()
    assert page.inner_text("#risk") == f"Risk {risk}" and page.inner_text("#total").split()[0] == total
    page.get_by_label("Gender").select_option(label="Not recorded")
    assert "not seen in development: gender" in page.inner_text("#remarks")
    page.get_by_role("button", name="Clear").click()
    page.wait_for_selector("#calculator:not(.used)")
    page.emulate_media(media="print")
    assert page.is_visible("#risks") and not page.is_visible("form")
    page.emulate_media(media="screen")


def test_the_chart_adds_up_to_the_risk(tabular, opened):
    page, person = opened(tabular.models["points"]), tabular.new.loc[0]
    script = "[...document.querySelectorAll('tbody')].map((one) => [...one.querySelectorAll('th, td')].map((cell) => cell.firstChild.textContent))"  # noqa: E501
    total = 0
    for name, *cells in page.evaluate(script):
        for condition, points in zip(cells[::2], cells[1::2], strict=True):
            if " = " in name or name.endswith("or none"):
                is_met = name == f"kind = {person.kind.lower()}" or (name.endswith("or none") and person.kind == "None")
            elif condition in ("yes", "no", "has a value"):
                value = person[name.split()[0]]
                is_met = pd.notna(value) if "has a value" in name + condition else value == (condition == "yes")
            else:
                words = condition.split()
                low, high = -np.inf if words[0] == "under" else float(words[0]), words[-1].replace("more", "inf")
                is_met = low <= person[name.strip()] < float(high)
            total += is_met * int(points.replace("\N{MINUS SIGN}", "-"))
    shown = dict(text.replace("\N{MINUS SIGN}", "-").split() for text in page.locator("#risks li").all_inner_texts())
    assert shown[str(total)] == f"{plp.predict(tabular.models['points'], tabular.file, quiet=True).risk[0]:.1%}"


def test_small_models_travel_and_go_to_r_where_it_can_hold_them(omop, sites, tmp_path):
    package = plp.package(omop.folder / "out", tmp_path / "package.zip")
    validated = plp.validate(package.path, {"b": sites["site2"]}, tmp_path / "b", report=False, quiet=True)
    assert len(package.models) == len(validated.metrics.query("metric == 'auroc' and value > 0.5")) == 6
    assert sorted(validated.table("points").points) == sorted(omop.results.table("points").points)
    of_flags = omop.models["points", "groups"]
    in_r = plp.convert(of_flags, tmp_path / "r")
    ours, theirs = (plp.predict(one, sites["site2"], study=of_flags.study, quiet=True).risk for one in (of_flags, in_r))
    np.testing.assert_allclose(theirs[ours.notna()], ours.dropna())
    with pytest.raises(InputError, match="cut-points"):
        plp.convert(omop.models["points", "values"], tmp_path / "not_r")


@pytest.mark.parametrize("name", ["risk.html", "equation.csv"])
def test_what_cannot_leave_or_has_no_equation_is_refused(tabular, tmp_path, name):
    model, cox = tabular.models["best_subset"], tabular.models["coxnet"]
    exact = replace(model, development=model.development.model_copy(update={"rounded": False}))
    for given, options, message in [
        (model, {"min_cell_count": 2000}, "withheld"),
        (exact, {}, "withheld"),
        (replace(cox, correction=Correction(0.1, 1)), {}, "not one sum of terms"),
    ]:
        with pytest.raises(InputError, match=message):
            plp.convert(given, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="exists"):
        plp.convert(model, tmp_path / name)


@pytest.mark.parametrize("risk", [{"intercept": -4.9}, {"baseline_survival": 0.98, "slope": 0.5}])
def test_the_calculator_of_a_published_equation_equals_predict(opened, tmp_path, risk):
    file = write_yaml(tmp_path / "model.yaml", yaml.safe_load(blocks("existing-models.md", "yaml")[1]) | {"risk": risk})
    people = [["45", "1", "male", "1"], ["83", "", "female", ""], ["60", "99", "male", "0"], ["9", "5", "male", "0"]]
    people.append(["", "5", "male", "0"])
    expected = plp.predict(file, pd.DataFrame(people, columns=["age", "measure_2", "sex", "emergency"]))
    risks, remarks = risks_in(page := opened(file), people)
    assert expected.risk.isna().tolist() == [False, False, False, True, True]
    np.testing.assert_allclose(risks, expected.risk, rtol=1e-9)
    assert remarks[3:] == [f"{expected.reason[3]}.", "Still needed: Age."]
    assert "value taken as at least 2 and at most 30" in page.inner_text("#chart")


def test_the_calculator_and_the_equation_of_a_published_score(opened, tmp_path):
    file = write_yaml(tmp_path / "chads.yaml", yaml.safe_load(blocks("existing-models.md", "yaml")[0]))
    people = [[False, False, "64", False, False, False, False], [True, False, "75", False, True, False, True]]
    assert risks_in(page := opened(file), people)[0].tolist() == [0.002, 0.097]
    assert page.inner_text("#total") == "6 points" and "65 to under 75" in page.inner_text("#chart")
    rows = pd.read_csv(plp.convert(file, tmp_path / "chads.csv"))
    assert rows.query("name == 'Age'")[["at", "points"]].to_numpy().tolist() == [[65, 1], [75, 1]]
    assert rows.query("term == 'risk'").risk.tolist()[7:] == [0.112, 0.108, 0.122]
