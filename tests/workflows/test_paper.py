"""Table 1, named subgroups, sample sizes and instability, from a study file to a network's report."""

import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score

import omop_plp as plp
from omop_plp.cli import main
from omop_plp.models.assessment.refitting import resampled
from omop_plp.results.sharing.disclosure import release
from omop_plp.workflows.gathering import gathered
from tests.helpers import GI_BLEED, SIMULATED, TABLE, mixed_table, one_person, risky_matrix, trainer_for, write_yaml

QUIETLY = {"report": False, "quiet": True}
RIDGE = {"learners": {"ridge": {"n_lambdas": 4}}}
IN_SQL = """INSERT INTO @target_database_schema.@target_cohort_table
SELECT @target_cohort_id, person_id, observation_period_start_date, observation_period_end_date
FROM @cdm_database_schema.observation_period WHERE person_id % 3 = 0"""


def table_with_groups(seed, rows=1500):
    table, rng = mixed_table(seed, rows), np.random.default_rng(seed)
    race = rng.choice(["White", "=Black", "", "Private Name"], rows, p=[0.6, 0.3, 0.097, 0.003])
    return table.assign(Race=race, stage=rng.integers(1, 4, rows))


@pytest.fixture(scope="module")
def on_a_table(tmp_path_factory):
    evaluation = {"subgroups": ["race", "stage", {"name": "x2", "cuts": 50, "called": "marker"}], "thresholds": 0.2}
    study = RIDGE | {"table": TABLE["table"] | {"ignore": ["race", "stage"]}, "evaluation": evaluation}
    folder, there = tmp_path_factory.mktemp("paper"), table_with_groups(2)
    study |= {"covariate_sets": {"all": "*", "two": ["x0", "x1"]}}
    developed = plp.run(study, {"a": table_with_groups(1)}, folder / "a", **QUIETLY)
    plp.package(developed, folder / "package.zip")
    return developed, plp.validate(folder / "package.zip", {"b": there}, folder / "b", **QUIETLY), there


def test_a_tables_subgroups_travel_in_a_package_and_enter_no_model(on_a_table):
    developed, validated, there = on_a_table
    model = plp.load_model(developed.folder, "a.y.two.ridge.none")
    assert not developed.table("importance").name.str.contains("Race|stage").any()
    risks = plp.predict(model, there.drop(columns=["Race", "stage"]), quiet=True).risk
    assert risks.notna().mean() > 0.99
    risks = model.predict(plp.extract(model.study, there)).round(12)
    found = (
        validated.table("subgroup_metrics").query("covariate_set == 'two'").set_index(["grouping", "group", "metric"])
    )
    groups = {
        ("Race", "=black"): there.Race == "=Black",
        ("Race", "unknown"): there.Race == "",
        ("stage", "2"): there.stage == 2,
        ("marker", "50 and over"): there.x2 >= 50,
        ("marker", "unknown"): there.x2.isna(),
    }
    for key, own in groups.items():
        assert found.value[*key, "auroc"] == pytest.approx(roc_auc_score(there.y[own], risks[own]))
        assert found.value[*key, "sensitivity"] == pytest.approx(recall_score(there.y[own], risks[own] >= 0.2))


def test_table_one_equals_pandas_and_leaves_rounded(on_a_table, tmp_path):
    developed, validated, there = on_a_table
    exact = validated.table("table_one").query("covariate_set == 'all'")
    means = exact.query("characteristic == 'x2' and kind == 'mean'")[["rows", "mean", "sd"]]
    parts = [own.x2.agg(["count", "mean", "std"]) for own in (there, there[there.y == 1], there[there.y == 0])]
    np.testing.assert_allclose(means.astype(float), parts)
    kinds = exact.query("characteristic == 'kind' and group == 'with outcome'").set_index("level").rows
    assert kinds.to_dict() == there[there.y == 1].kind.value_counts().to_dict()

    plp.export(validated, tmp_path / "b.zip")
    shared = gathered([developed, tmp_path / "b.zip"], None).tables
    assert "private name" in set(exact.level)
    assert not any("private" in table.to_csv().lower() for table in shared.values())
    both = shared["table_one"].merge(exact, on=["database", "covariate_set", "characteristic", "level", "group"])
    assert both.rows_x.count() > 40
    assert (both.rows_x - both.rows_y).abs().max() <= 10
    assert ((both.mean_x - both.mean_y).abs() / both.sd_y * both.rows_y**0.5).max() < 0.6
    printed = pd.DataFrame(plp.plot([developed, tmp_path / "b.zip"], "table_one").spec["datasets"]["table_one_printed"])
    assert printed.groupby("line").label.nunique().max() == 1
    assert printed.query("label == 'Entries, n'")[["database", "all"]].to_numpy().tolist() == [
        ["a", "≈1,500"],
        ["b", "≈1,500"],
    ]


def test_shared_subgroups_agree_with_the_exact_ones(on_a_table):
    validated = on_a_table[1]
    exact, shared = validated.table("subgroup_metrics"), release(validated).tables
    keys = ["covariate_set", "grouping", "group", "metric"]
    both = shared["subgroup_metrics"].merge(exact, on=keys, suffixes=("", "_exact")).dropna(subset="value")
    assert len(both) > 80
    assert both.value_exact.between(both.lower, both.upper).all()
    gaps = both.dropna(subset="gap")
    assert len(gaps) > 40
    assert gaps.gap_exact.between(gaps.gap_lower, gaps.gap_upper).all()
    # One figure rounded in two ways would say more than either.
    for name in ("auroc", "observed_expected"):
        twice = both.query("metric == @name").merge(shared["subgroups"], on=keys[:3])
        assert twice.value.tolist() == twice[name].tolist()
    unrounded = release(validated, 1).tables["subgroup_metrics"].merge(exact, on=keys).query("metric == 'ppv'")
    np.testing.assert_allclose(unrounded.value_x, unrounded.value_y, atol=6e-4)


@pytest.mark.parametrize(
    ("evaluation", "message"),
    [
        ({"subgroups": "rase"}, "no column 'rase'.*Race"),
        ({"subgroups": "x0"}, "need bands"),
        ({"subgroups": "y"}, "the table's outcome"),
        ({"subgroups": "year"}, "no column 'year'"),
        ({"table_one": {"name": "kind", "cuts": 1}}, "Remove its cuts"),
        ({"table_one": "note"}, "more than 100 categories"),
        ({"subgroups": ["kind", "KIND"]}, "listed twice"),
        ({"subgroups": [{"name": "x0", "cuts": [2, 1]}]}, r"subgroups\[0\]: each cut"),
        ({"subgroups": [{"name": "x", "cohort": "nausea"}]}, "this is for OMOP"),
        ({"instability": 5}, "at least 20"),
    ],
)
def test_a_fault_is_named_before_any_work(evaluation, message, tmp_path):
    table = table_with_groups(0, 200).assign(note=[f"n{number}" for number in range(200)])
    study = {"table": TABLE["table"] | {"ignore": "note"}, "evaluation": evaluation}
    with pytest.raises(plp.InputError, match=message):
        plp.run(study, {"a": table}, tmp_path / "out", **QUIETLY)
    assert not (tmp_path / "out").exists()


def test_race_a_cohort_and_a_covariate_that_the_model_lacks(sites, tmp_path):
    broad = plp.extract(SIMULATED | {"covariates": ["condition_occurrence"]}, sites["site2"])
    column = int(np.abs(broad.matrix.mean(axis=0) - 0.3).argmin())
    third = {"name": "every third", "cohort": {"sql": IN_SQL}}
    named = ["gender", "year", "race", "ethnicity", third, {"name": int(broad.covariate_ids[column]), "called": "ill"}]
    plain = SIMULATED | RIDGE | {"covariates": ["age", "gender", "drug_era"]}
    study = plain | {"evaluation": {"subgroups": named, "table_one": ["age", "race", "charlson"]}}
    plp.snapshot(study, sites["site1"], tmp_path / "copy.duckdb", quiet=True)
    developed = plp.run(study, {"a": tmp_path / "copy.duckdb"}, tmp_path / "a", **QUIETLY)
    usual = plp.run(plain, {"a": sites["site1"]}, tmp_path / "usual", **QUIETLY)
    assert developed.metrics.equals(usual.metrics)
    assert usual.table("subgroups").grouping.unique().tolist() == ["sex", "age", "year"]
    assert usual.table("subgroup_metrics").empty

    plp.package(developed, package := tmp_path / "package.zip")
    with pytest.raises(plp.InputError, match="--allow-sql") as refusal:
        plp.validate(package, {"b": sites["site2"]}, tmp_path / "b", **QUIETLY)
    code = str(refusal.value).split("--allow-sql ")[1].split()[0]
    validated = plp.validate(package, {"b": sites["site2"]}, tmp_path / "b", allow_sql=code, **QUIETLY)
    people = broad.population("nausea")
    people["ill"] = np.where(broad.matrix[people.index, column].toarray().ravel(), "yes", "no")
    people["every third"] = np.where(people.subject_id % 3, "no", "yes")
    with duckdb.connect(sites["site2"], read_only=True) as db:
        races = "SELECT person_id subject_id, concept_name race FROM person, concept"
        people = people.merge(
            db.sql(f"{races} WHERE concept_id = race_concept_id AND concept_id > 0").df(), how="left"
        ).fillna({"race": "unknown"})
    for name in ("race", "ill", "every third"):
        found = validated.table("subgroups").query("grouping == @name").set_index("group")[["rows", "events"]]
        expected = people.groupby(name).outcome_count.agg(rows="size", events="sum")
        assert found.to_dict() == expected.to_dict()
    assert validated.table("table_one").characteristic.nunique() == 3

    # Scoring reads no subgroup, so it needs neither their columns nor consent to their SQL.
    with duckdb.connect(lacking := shutil.copy(sites["site2"], tmp_path / "lacking.duckdb")) as db:
        db.execute("ALTER TABLE person DROP race_concept_id")
    assert plp.predict(package, lacking, quiet=True).risk.count() > 3000
    errors = [one for one in plp.check(study, {"c": lacking}) if one.level == "error"]
    assert [one.topic for one in errors] == ["evaluation race"]


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ("rase", "'rase' in the study's evaluation.*race"),
        ("condition_occurrence", "several covariates"),
        ({"name": "race", "window": [-9, 0]}, "has no window"),
        ({"name": 7102, "window": [-9, 0]}, "Only a cohort or a family"),
    ],
)
def test_a_fault_on_omop(named, message, tmp_path):
    cdm = one_person(tmp_path, condition_occurrence=[(1, 7, -3), (1, 8, -3)], cohort=[(4, 1, 0, 0), (3, 1, 9, 9)])
    with pytest.raises(plp.InputError, match=message):
        plp.extract(GI_BLEED | {"covariates": "gender", "evaluation": {"subgroups": [named]}}, cdm)


def test_check_gives_a_sample_size_with_or_without_data(tmp_path, capsys):
    study = str(write_yaml(tmp_path / "study.yaml", TABLE))
    assert main(["check", study, "--parameters=24", "--auroc=0.89", "--event-rate=0.174"]) == 0
    assert "660 rows with 115 events" in " ".join(capsys.readouterr().out.split())
    for rows, level in ((800, "warning"), (1000, "ok")):
        table = mixed_table(0, rows).assign(y=1 * (np.arange(rows) < round(0.174 * rows)))
        (found,) = (one for one in plp.check(study, {"a": table}, parameters=24, auroc=0.89) if "size" in one.topic)
        assert found.level == level
        assert "221 for the overall risk" in found.text
    expected = {"parameters": 3, "auroc": 0.7, "event_rate": 0.1}
    for wrong in (
        {"auroc": None},
        {"auroc": 75},
        {"auroc": 0.5},
        {"parameters": 0},
        {"event_rate": 17},
        {"event_rate": None},
    ):
        with pytest.raises(plp.InputError):
            plp.check(study, **expected | wrong)


def test_a_resample_draws_whole_training_persons_and_keeps_their_copies_together():
    persons = np.repeat(np.arange(1000), 3)
    split = trainer_for(*risky_matrix(0), persons).split
    sample = resampled(split, 0)
    drawn = pd.DataFrame({"person": sample.population.subject_id, "row": sample.population.rows, "fold": sample.fold})
    assert len(drawn) == split.is_training.sum()
    assert split.is_training[drawn.row].all()
    assert (drawn.groupby("person").agg({"row": "nunique", "fold": "nunique"}) == [3, 1]).all(axis=None)
    assert drawn.person.nunique() / (len(drawn) / 3) == pytest.approx(1 - 1 / np.e, abs=0.04)


def test_instability_is_the_sampling_error_of_the_risks(tmp_path):
    """A model with next to no penalty moves as the delta method says that a logistic regression does."""
    import statsmodels.api as sm

    table = mixed_table(3, 1600)[["x0", "x1", "x3", "y", "id"]]
    study = TABLE | RIDGE | {"split": {"test_fraction": 0}, "evaluation": {"instability": 40, "thresholds": 0.2}}
    results = plp.run(study, {"a": table}, tmp_path, **QUIETLY)
    predicted = (
        sm.GLM(table.y, sm.add_constant(table[["x0", "x1", "x3"]]), sm.families.Binomial()).fit().get_prediction()
    )
    summary = results.table("instability").set_index("metric")
    assert summary.value["mape"] == pytest.approx(np.sqrt(2 / np.pi) * predicted.se.mean(), rel=0.2)
    assert summary.refits.tolist() == [40, 40]
    people = results.instability(learner="ridge").set_index("subject_id").sort_index()
    np.testing.assert_allclose(people.risk, results.model().predict(plp.extract(study, table)))
    assert np.corrcoef(people.mape, predicted.se)[0, 1] > 0.9
    assert people[["mape", "reclassified_at_0.2"]].mean().tolist() == pytest.approx(summary.value.tolist())
    shared = release(results).tables
    assert shared["instability"].value.tolist() == [float(f"{value:.2g}") for value in summary.value]
    assert len(shared["instability_groups"]) == (results.table("instability_groups").rows >= 15).sum() > 5


@pytest.mark.parametrize(
    "settings",
    [
        {"learners": {"points": {"max_predictors": 3}}},
        RIDGE | {"samplers": "smote", "selectors": {"anova": 3}, "split": {"outer_folds": 2}},
        {
            "table": TABLE["table"] | {"time": "days"},
            "survival": {"horizon": 30},
            "learners": {"coxnet": {"n_lambdas": 3}},
        },
    ],
)
def test_refits_and_subgroups_with_other_methods_and_several_rows_for_a_person(settings, tmp_path):
    table = mixed_table(4, 400).assign(id=np.arange(400) // 2)
    if "survival" in settings:
        table["days"] = np.where(table.y, 1 + table.index % 29, 10 + table.index % 90)
    study = TABLE | settings | {"evaluation": {"instability": 20, "subgroups": "flag"}}
    results = plp.run(study, {"a": table}, tmp_path, **QUIETLY)
    people = results.instability()
    assert len(people) == 400
    assert 0.01 < people.mape.mean() < 0.15
    assert people.risk.between(people.lower, people.upper).mean() > 0.8
    assert results.table("subgroup_metrics").gap_lower.count() > 5
