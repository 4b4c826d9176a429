"""Many problems in one study, through every command."""

import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import omop_plp as plp
from omop_plp.omop.covariates.settings import CovariateSet
from omop_plp.results.sharing.combining import combine
from omop_plp.results.sharing.disclosure import release
from tests.helpers import TABLE, contents, mixed_table
from tests.interop.test_r_folders import r_folder

EVERYONE = {"table": "cohort", "id": 4}
STUDY = {
    "targets": {"all": EVERYONE, "women": {"cohort": EVERYONE, "gender": [8532]}},
    "outcomes": {"nausea": {"table": "cohort", "id": 114}, "insomnia": {"table": "cohort", "id": 112}},
    "population": {"washout_days": 400},
    "populations": {"half": {"risk_window": [1, 180]}, "year": None},
    "covariate_sets": {"full": ["gender", "age", "condition_occurrence"], "age_sex": ["gender", "age"]},
}
PARTS = ["target", "outcome", "population", "covariate_set"]
QUIETLY = {"report": False, "quiet": True}


@pytest.fixture(scope="module")
def results(sites, tmp_path_factory):
    return plp.run(STUDY, sites, tmp_path_factory.mktemp("problems"), **QUIETLY)


def test_a_study_has_every_combination_unless_it_lists_some():
    study = plp.load_study(STUDY)
    assert len({problem.key for problem in study.problems}) == 16
    assert {(one.rules.washout_days, one.rules.risk_window) for one in study.problems} == {
        (400, (1, 180)),
        (400, (1, 365)),
    }
    items = [
        {"target": "women", "outcome": "nausea", "covariate_set": "full"},
        {"target": "all", "population": "year", "survival": True},
    ]
    some = plp.load_study(STUDY | {"problems": items})
    assert [(one.target, bool(one.survival)) for one in some.problems] == [("women", False)] * 2 + [("all", True)] * 4
    for one in (study, some):
        assert plp.load_study(one.resolved()) == one


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"problems": [{"target": "woman"}]}, r"problems\[0\].target: .* Did you mean 'women'"),
        ({"problems": [{"window": "half"}]}, "unknown key"),
        ({"problems": [{"target": "all"}, {"outcome": "nausea"}]}, "listed twice"),
        (
            {"problems": [{"covariate_set": "full"}, {"covariate_set": "age_sex", "entries": {"sample_persons": 900}}]},
            "have one population, but differ in 'entries'",
        ),
        ({"problems": []}, "expected a list"),
        ({"target": EVERYONE}, "also has 'target'"),
        ({"covariates": "broad"}, "also has 'covariates'"),
        ({"populations": {"a": {"risk_windw": [1, 2]}}}, "populations.a.risk_windw: .* Did you mean"),
        ({"covariate_sets": {"a": ["gendre"]}}, r"covariate_sets.a\[0\].gendre"),
        ({"targets": {}}, "at least one"),
    ],
)
def test_a_fault_is_named_with_its_place(change, words):
    with pytest.raises(plp.InputError, match=words):
        plp.load_study(STUDY | change)


def test_two_windows_never_share_an_id():
    sets = {
        "short": {"condition_occurrence": [-90, 0]},
        "long": "condition_occurrence",
        "again": {"condition_occurrence": [-90, 0]},
    }
    short, long, again = (
        one.covariates[0].analysis_id for one in plp.load_study(STUDY | {"covariate_sets": sets}).problems[:3]
    )
    assert (long, again) == (102, short)
    assert short != long


def test_a_problems_numbers_are_the_same_alone(results, sites, tmp_path):
    alone = {
        "target": STUDY["targets"]["women"],
        "outcomes": {"insomnia": STUDY["outcomes"]["insomnia"]},
        "population": {"washout_days": 400, "risk_window": [1, 180]},
        "covariates": STUDY["covariate_sets"]["full"],
    }
    single = plp.run(alone, sites, tmp_path, **QUIETLY)
    among = results.metrics.query(
        "target == 'women' and outcome == 'insomnia' and population == 'half' and covariate_set == 'full'"
    )
    pd.testing.assert_frame_equal(among.drop(columns=PARTS).reset_index(drop=True), single.metrics.drop(columns=PARTS))
    assert single.model_files[0].name == "site1.insomnia.lasso.none.zip"
    assert (results.folder / "models/site1.women.insomnia.half.full.lasso.none.zip").exists()


def test_each_family_is_built_once_a_target_and_an_edited_set_is_alone_redone(sites, tmp_path, monkeypatch):
    built, build = [], CovariateSet.build
    monkeypatch.setattr(CovariateSet, "build", lambda self, source: built.append(self.name) or build(self, source))
    study, site = STUDY | {"problems": [{"outcome": "nausea"}]}, {"a": sites["site1"]}
    plp.run(study, site, tmp_path, **QUIETLY)
    assert sorted(built) == sorted(["gender", "age", "condition_occurrence"] * 2)
    before = contents(tmp_path / "models")
    plp.run(
        study | {"covariate_sets": study["covariate_sets"] | {"age_sex": ["gender", "age_group"]}},
        site,
        tmp_path,
        **QUIETLY,
    )
    assert "4 of 8 fits are already done" in (tmp_path / "run.log").read_text(encoding="utf-8")
    assert [name for name, content in contents(tmp_path / "models").items() if content == before[name]] == [
        name for name in contents(tmp_path / "models") if ".full." in name
    ]


def test_covariate_sets_are_compared_on_the_same_rows(results, sites):
    pairs = results.table("pairs").query("metric == 'auroc'")
    assert (len(pairs), set(pairs.differs_in), set(pairs.against)) == (16, {"covariate_set"}, {"full"})
    (pair,) = pairs.query(
        "developed_on == 'site1' and target == 'all' and outcome == 'nausea' and population == 'year'"
    ).itertuples()
    small, full = (
        results.folder / f"models/site1.all.nausea.year.{name}.lasso.none.zip" for name in ("age_sex", "full")
    )
    data = plp.extract(STUDY, sites["site1"], target="all", population="year", covariate_set="full")
    paired = plp.compare(small, full, data, "nausea").set_index("metric").loc["auroc"]
    assert [pair.value, pair.lower] == pytest.approx([paired.value, paired.lower], abs=1e-4)
    with pytest.raises(plp.InputError, match="target='all'"):
        plp.extract(STUDY, sites["site1"])


def test_check_and_snapshot(results, sites, tmp_path):
    findings = plp.check(STUDY, {"a": sites["site1"]})
    assert {one.level for one in findings} <= {"ok", "warning"}
    assert sum(one.topic.startswith("outcome ") for one in findings) == 8
    copy = plp.snapshot(STUDY, sites["site1"], tmp_path / "copy.duckdb", quiet=True)
    offline = plp.run(
        STUDY | {"problems": [{"target": "women", "outcome": "nausea"}]}, {"site1": copy}, tmp_path / "out", **QUIETLY
    )
    online = results.metrics.query(
        "evaluated_on == developed_on == 'site1' and target == 'women' and outcome == 'nausea'"
    )
    pd.testing.assert_frame_equal(offline.metrics, online.reset_index(drop=True))


def test_package_validate_export_predict_and_monitor(results, sites, tmp_path):
    own = plp.run(STUDY, {"site1": sites["site1"]}, tmp_path / "own", **QUIETLY)
    sent = plp.package(own, tmp_path / "models.zip")
    assert len(sent.models) + len(sent.withheld) == 16
    assert len(sent.models) > 8
    there = plp.validate(sent.path, {"site2": sites["site2"]}, tmp_path / "there", **QUIETLY)
    both = there.metrics.merge(results.metrics, on=["developed_on", "evaluated_on", *PARTS, "metric"]).query(
        "metric == 'auroc'"
    )
    assert len(both) == len(sent.models)
    assert both.value_x.tolist() == both.value_y.tolist()
    plp.export(there, tmp_path / "export.zip")
    with zipfile.ZipFile(tmp_path / "export.zip") as archive:
        assert len(pd.read_csv(archive.open("models.csv")).drop_duplicates(PARTS)) == len(sent.models)
    assert plp.write_report([own, tmp_path / "export.zip"], tmp_path / "report").exists()
    model = own.folder / "models/site1.women.nausea.half.full.lasso.none.zip"
    women = plp.extract(STUDY, sites["site2"], target="women", population="half", covariate_set="full")
    assert plp.predict(model, sites["site2"], quiet=True).subject_id.tolist() == women.rows.subject_id.tolist()
    periods = plp.monitor(model, {"site2": sites["site2"]}, tmp_path / "watch", by="year", **QUIETLY).table("periods")
    assert periods[PARTS].drop_duplicates().to_numpy().tolist() == [["women", "nausea", "half", "full"]]


def test_models_of_different_designs_are_validated_together(sites, tmp_path):
    base = {"target": EVERYONE, "outcomes": {"nausea": STUDY["outcomes"]["nausea"]}}
    designs = [
        base,
        base
        | {
            "covariates": ["gender", "age"],
            "population": {"risk_window": [1, 90]},
            "entries": {"from_date": "2012-01-01"},
        },
    ]
    folders = [
        plp.run(one, {"a": sites["site1"]}, tmp_path / str(number), **QUIETLY).folder
        for number, one in enumerate(designs)
    ]
    together = plp.validate(folders, {"b": sites["site2"]}, tmp_path / "both", quiet=True)
    apart = [
        plp.validate(one, {"b": sites["site2"]}, tmp_path / f"{one.name}-alone", **QUIETLY).metrics for one in folders
    ]
    pd.testing.assert_frame_equal(
        together.metrics.drop(columns=PARTS), pd.concat(apart, ignore_index=True).drop(columns=PARTS)
    )
    assert together.metrics.covariate_set.nunique() == 2
    assert plp.load_study(together.study).resolved() == together.study.resolved()


def test_a_points_score_from_r_is_validated_beside_our_models(results, sites, tmp_path, capsys):
    score = {"intercept": -46, "coefficients": {"covariateId": [8532001], "coefficient": [2]}}
    theirs = r_folder(tmp_path / "theirs", model=score, modelDesign={"targetId": 4, "outcomeId": 114})
    models, site = [results.folder / "models/site1.all.nausea.year.age_sex.lasso.none.zip", theirs], sites["site2"]
    both = plp.validate(models, {"b": site}, tmp_path / "both", mapping=(21, 0.5), report=False).metrics
    assert "id 4 of 'cohort', id 114 of 'cohort'" in capsys.readouterr().err
    ours, mapped = both.query("metric == 'mean_risk'").value
    assert (
        ours
        == results.metrics.query(
            "developed_on == 'site1' and split == 'external' and metric == 'mean_risk' and target == 'all' "
            "and outcome == 'nausea' and population == 'year' and covariate_set == 'age_sex'"
        ).value.item()
    )
    assert expit(-2) < mapped < expit(-1)
    with pytest.raises(plp.InputError, match=r"theirs is for the outcome '\w+', which your study does not define"):
        plp.validate(models, {"b": site}, tmp_path / "own", study=STUDY)


def test_an_empty_target_is_named(sites):
    study = STUDY | {"targets": {"all": EVERYONE, "ancient": {"cohort": EVERYONE, "age": [140, 150]}}}
    with pytest.raises(plp.InputError, match="target 'ancient': The target cohort is empty"):
        plp.extract(study, sites["site1"], target="ancient", population="year", covariate_set="age_sex")


def test_a_table_has_covariate_sets_too(tmp_path):
    study, other = TABLE | {"covariate_sets": {"all": "*", "one": ["x0"]}}, mixed_table(1, 2000)
    results = plp.run(study, {"a": mixed_table(0, 2000)}, tmp_path / "a", **QUIETLY)
    assert set(results.table("importance").query("covariate_set == 'one' and rank > 0").name) == {"x0"}
    assert results.table("pairs").query("metric == 'auroc'").upper.item() < 0
    there = plp.validate(results.folder, {"b": other}, tmp_path / "b", **QUIETLY).metrics
    assert there.query("metric == 'auroc' and covariate_set == 'one'").value.item() == pytest.approx(
        roc_auc_score(other.y, other.x0)
    )
    assert {"table all", "table one"} < {finding.topic for finding in plp.check(study, {"b": other})}
    with pytest.raises(plp.InputError, match="No predictor matches 'x9'"):
        plp.extract(TABLE | {"covariate_sets": {"a": "x9"}}, other)


def test_outcomes_of_one_population_each_keep_their_own_survival(sites, tmp_path):
    base = {"target": EVERYONE, "outcomes": STUDY["outcomes"], "covariates": ["gender", "age"]}
    items = [{"outcome": "nausea", "survival": {"competing": STUDY["outcomes"]["insomnia"]}}, {"outcome": "insomnia"}]
    study, site = base | {"problems": items}, {"a": sites["site1"]}
    events = plp.run(study, site, tmp_path, **QUIETLY).table("populations").set_index("outcome").events
    checked = {one.topic: one.text for one in plp.check(study, site)}
    for item in items:
        name = item["outcome"]
        alone = plp.extract(base | {"problems": [item]}, site["a"]).population(name)
        assert events[name] == alone.outcome_count.sum()
        assert checked[f"outcome {name}"].startswith(f"{events[name]:,} events")
        pd.testing.assert_frame_equal(plp.extract(study, site["a"], outcome=name).population(name), alone)
    assert events["nausea"] < plp.extract(base, site["a"]).population("nausea").outcome_count.sum()
    with pytest.raises(plp.InputError, match="Pick one, as in outcome='nausea'"):
        plp.extract(study, site["a"])


def test_a_problem_keeps_its_own_method_beside_another_design(sites, tmp_path):
    base = {"target": EVERYONE, "outcomes": {"nausea": STUDY["outcomes"]["nausea"]}, "covariates": ["gender", "age"]}
    ours = plp.run(base | {"problems": [{"split": {"folds": 4}}]}, {"a": sites["site1"]}, tmp_path / "a", **QUIETLY)
    other = base | {"population": {"risk_window": [1, 90]}, "training": {"rounding": True}}
    theirs = plp.run(other, {"b": sites["site2"]}, tmp_path / "b", **QUIETLY)
    exact = other | {"training": {"rounding": False}}
    there = plp.validate(
        theirs.folder, {"a": sites["site1"]}, tmp_path / "c", study=exact, update="intercept", **QUIETLY
    )
    study = combine([release(ours), release(there)]).study
    assert study.problems[0].population != "default"
    assert [[one.split.folds for one in study.approaches_to(problem.key)] for problem in study.problems] == [[4], []]
    # The updated model says that it is rounded, so its update is too, whatever the site's study says.
    usual = plp.validate(theirs.folder, {"a": sites["site1"]}, tmp_path / "d", update="intercept", **QUIETLY)
    assert plp.load_model(there.folder).correction == plp.load_model(usual.folder).correction


def test_a_dataset_with_other_cells_has_their_design():
    data = plp.extract(TABLE, mixed_table(0))
    assert replace(data, notes=[]).design is data.design
    assert replace(data, cells=data.cells.rows(np.arange(5))).design.cells.height == 5
