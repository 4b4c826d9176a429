"""Specifications on simulated sites, through the manual's commands."""

import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.special import expit

import omop_plp as plp
from omop_plp.cli import main
from omop_plp.data.sparse import SparseRows
from omop_plp.models.solvers.columns import ColumnMatrix
from omop_plp.models.solvers.losses import LogisticLoss
from omop_plp.models.solvers.path import PathSolver
from tests.helpers import blocks, write_cdm
from tests.interop.specifications import (
    COVARIATES,
    design,
    learner,
    strategus,
    validation,
    write_json,
    write_score,
)
from tests.interop.test_specifications import UNDERSAMPLING

PAGE = "ohdsi-study.md"
QUIETLY = {"report": False, "quiet": True}
FOREST = learner(
    "randomForest",
    ntrees=5,
    maxDepth=3,
    minSamplesSplit=2,
    minSamplesLeaf=20,
    bootstrap=[True, False],
    maxSamples=[None],
)
DESIGNS = [
    design(),
    design(sampleSettings=UNDERSAMPLING),
    design(modelSettings=FOREST),
    design(
        modelSettings=learner("decisionTree", maxDepth=2, minSamplesLeaf=20), splitSettings={"test": 0.5, "train": 0.5}
    ),
    design(modelSettings=learner("ResNet")),
    design(restrictPlpDataSettings={"studyStartDate": "21000101"}),
    design(populationSettings={"riskWindowStart": 0}, covariateSettings=COVARIATES | {"DrugEraLongTerm": True}),
]
VALIDATIONS = [
    validation(last="20170101", recalibrate=["weakRecalibration", "recalibrationInTheLarge"]),
    validation(first="20170101"),
    validation(first="21000101"),
]


@pytest.fixture(scope="module")
def folder(sites, tmp_path_factory):
    """The folder in which the manual's commands have run."""
    with chdir(folder := tmp_path_factory.mktemp("joined")):
        shutil.copyfile(sites["site1"], "hospital.duckdb")
        write_json(Path("study.json"), strategus(DESIGNS))
        write_json(Path("validation.json"), strategus(validations=VALIDATIONS))
        write_score(Path("their_models/score"))
        Path("mappings.yaml").write_text(blocks(PAGE, "yaml")[0].splitlines()[0])
        for line in (line for block in blocks(PAGE, "sh") for line in block.splitlines()):
            assert main(shlex.split(line)[1:]) == 0, line
        for block in blocks(PAGE, "python"):
            exec(block, {})
    return folder


def test_exactly_the_designs_that_can_be_honoured_are_developed(folder):
    results = plp.Results(folder / "results")
    assert results.table("models")[["population", "learner", "sampler"]].to_numpy().tolist() == [
        ["days_1_to_365", "lasso", "none"],
        ["days_1_to_365", "lasso", "undersample:4"],
        ["days_1_to_365", "random_forest", "none"],
        ["days_1_to_365_2", "decision_tree", "none"],
    ]
    skipped = results.table("skipped")
    assert skipped.cause.tolist() == ["no_entries", "not_honoured", "not_honoured"]
    assert "'ResNet' has no equal" in skipped.reason[1]
    assert "reach into the risk window" in skipped.reason[2]
    sizes = results.table("populations")
    assert (1 - sizes.training_rows / sizes.rows).tolist() == pytest.approx([0.25, 0.5], abs=0.002)
    designs = {model.key.learner: model.design for model in map(plp.load_model, results.model_files)}
    assert {name: one.training.metric for name, one in designs.items()} == {
        "lasso": "log_loss",
        "random_forest": "auroc",
        "decision_tree": "auroc",
    }
    tuning = results.table("tuning").query("learner == 'random_forest'")
    assert tuning.score.nunique() == 2  # With and without the bootstrap.


def test_the_report_states_each_designs_method(folder):
    page = (folder / "results/report.html").read_text(encoding="utf-8")
    for words in ("We held out 25%", "We held out 50%", "tuned random forests by the pooled AUROC"):
        assert words in page


def test_check_lists_what_will_not_be_run(folder):
    findings = plp.check(folder / "study.json", {"a": folder / "hospital.duckdb"})
    assert not [one for one in findings if one.level == "error"]
    for words in ("CohortMethodModule", "ResNet", "reach into the risk window", "On or after 2100-01-01"):
        assert any(words in one.text for one in findings), words


def test_a_package_of_it_runs_the_same_designs(folder, tmp_path):
    plp.package(folder / "results", tmp_path / "study.zip")
    ours, sent = plp.Results(folder / "results").study, plp.load_study(tmp_path / "study.zip")
    assert sent.resolved() == ours.resolved()
    assert [own.learners[0].label for own in sent.approaches] == ["lasso", "random_forest", "decision_tree", "lasso"]


def test_a_score_is_validated_in_each_period_with_the_stated_risks(folder):
    results, mapping = plp.Results(folder / "validated"), yaml.safe_load((folder / "mappings.yaml").read_text())
    study = plp.load_study(folder / "validation.json", models=folder / "their_models")
    expected = {}
    for problem in study.problems[:2]:
        data = plp.extract(study, folder / "hospital.duckdb", population=problem.population)
        flags = data.matrix[data.select("nausea").rows][:, [data.column_of[8532001], data.column_of[13668]]]
        points = flags @ np.array([1, 2])
        assert set(points) == {0, 1, 2, 3}
        expected[problem.population] = np.mean([mapping["score"]["table"][one] for one in points])
    found = results.metrics.query("metric == 'mean_risk'").set_index("population").value
    assert found.to_dict() == pytest.approx(expected)
    updates = results.table("updates").query("metric == 'observed_expected'")
    assert updates["update"].tolist() == ["slope", "intercept"]
    assert updates.value.tolist() == pytest.approx([1, 1], abs=0.15)
    assert len(results.model_files) == 2
    assert results.table("skipped").cause.tolist() == ["no_entries"]


def test_a_mapping_in_r_is_shown_and_never_run(folder, tmp_path):
    study = plp.load_study(folder / "validation.json", models=folder / "their_models")
    with pytest.raises(plp.InputError, match=r"never run.*touch evaluated.*'score: \{table: .*--mappings FILE"):
        plp.run(study, {"a": folder / "hospital.duckdb"}, tmp_path / "out")
    assert not [*folder.rglob("evaluated"), *tmp_path.iterdir()]


def test_a_study_may_both_develop_and_validate(folder, tmp_path):
    write_score(tmp_path / "models/score")
    spec = write_json(tmp_path / "both.json", strategus([design()], [validation()]))
    study = plp.load_study(spec, mappings={"score": (-3, 0.5)})
    results = plp.run(study, {"a": folder / "hospital.duckdb"}, tmp_path / "out", **QUIETLY)
    assert set(results.metrics.learner) == {"lasso"}
    assert set(plp.Results(tmp_path / "out/validation").metrics.learner) == {"score"}


def test_a_model_is_not_given_other_covariates_than_its_own(folder, tmp_path):
    options = {"models": folder / "their_models", "mappings": folder / "mappings.yaml"}
    written = plp.init(tmp_path / "ours.yaml", specification=folder / "validation.json", **options)
    written.write_text(written.read_text().replace("window: [null, 0]", "window: [-9, 0]"))
    with pytest.raises(plp.InputError, match=r"not the one that .* was developed with"):
        plp.check(written, {"a": folder / "hospital.duckdb"})


@pytest.mark.parametrize(
    ("mapping", "risks"),
    [
        ({"table": {0: 0.01, 0.5: 0.02, 2: 0.3}}, [0.01, 0.02, 0.3, 0.3]),
        ({"intercept": -3, "slope": 0.5}, expit([-3, -2.5, -2, -1.5])),
        ({"intercept": -1, "slope": 0.5, "baseline_survival": 0.9}, 1 - 0.9 ** np.exp([-1, -0.5, 0, 0.5])),
        ({"table": {1: 0.02, 2: 0.3}}, None),
    ],
)
def test_each_form_of_mapping_gives_the_risks_worked_by_hand(tmp_path, mapping, risks):
    cdm = write_cdm(
        tmp_path / "cdm",
        person=[(1, 1950, 8507), (2, 1950, 8532), (3, 1950, 8507), (4, 1950, 8532)],
        observation_period=[(person, -900, 900) for person in range(1, 5)],
        cohort=[*((11, person, 0, 0) for person in range(1, 5)), (13, 3, -800, -800), (13, 4, 0, 0), (13, 1, 1, 1)],
        concept=[],
    )
    model = plp.load_model(write_score(tmp_path / "score"), mapping=mapping)
    if risks is None:
        with pytest.raises(plp.InputError, match="below 1 points"):
            plp.predict(model, cdm, quiet=True)
    else:
        assert plp.predict(model, cdm, quiet=True).risk.tolist() == pytest.approx(risks)


def test_rs_penalty_is_that_of_a_lasso_on_columns_divided_by_their_maximum():
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    generator = np.random.default_rng(0)
    matrix = np.c_[generator.random((600, 4)) < [0.02, 0.1, 0.3, 0.5], generator.integers(20, 90, 600)].astype(float)
    labels = generator.random(600) < expit(matrix @ [2, 1, -1, 0, 0.03] - 2.5)
    columns = ColumnMatrix.of(SparseRows.from_scipy(sparse.csr_array(matrix)))
    ours = PathSolver(columns, LogisticLoss(labels, np.ones(600)), 1, 1e-10, by_maximum=True).solve(0.003)
    peer = LogisticRegression(l1_ratio=1, C=1 / (0.003 * 600), solver="saga", tol=1e-9, max_iter=10_000)
    theirs = peer.fit(matrix / matrix.max(axis=0), labels).coef_[0]
    assert ours.all_coefficients(5) * matrix.max(axis=0) == pytest.approx(theirs, abs=1e-4)
