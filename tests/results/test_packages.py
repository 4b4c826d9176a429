"""What a package lets out, and what opening one lets in."""

import gzip
import hashlib
import io
import json
import re
import shutil
import zipfile
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logit

import omop_plp as plp
from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.tree_walks import LEAF
from omop_plp.study.cohort import TableCohort
from omop_plp.study.settings import Entries
from tests.helpers import (
    GI_BLEED,
    SMALL_TREES,
    STORED,
    assert_same_rows,
    cells_of,
    command_here,
    contents,
    risky_matrix,
    train,
    trainer_for,
)
from tests.models.test_models import saved

STUDY = {"target": GI_BLEED["target"], "outcomes": {"nausea": {"table": "cohort", "id": 114}}}
SQL = (
    "SELECT subject_id, cohort_start_date FROM @cohort_database_schema.cohort WHERE cohort_definition_id = 4 --\x1b[2K"
)


@pytest.fixture(scope="module")
def site(sites):
    return sites["site1"]


@pytest.fixture(scope="module")
def results(site, tmp_path_factory):
    learners = ["lasso", {"random_forest": {"n_estimators": 5, "min_samples_leaf": 1}}]
    study = STUDY | {"learners": learners, "samplers": ["none", {"undersample": 1}]}
    return plp.run(study, {"g": site}, tmp_path_factory.mktemp("results"), report=False)


@pytest.fixture(scope="module")
def package(results, tmp_path_factory):
    file = tmp_path_factory.mktemp("package") / "models.zip"
    return plp.package(results, file, approve=["g.nausea.random_forest.none.zip"]).path


def test_models_go_unchanged_or_are_withheld_and_listed(results, package, tmp_path):
    with zipfile.ZipFile(package) as archive:
        sent = [name for name in archive.namelist() if name.startswith("models/")]
        assert all(archive.read(name) == (results.folder / name).read_bytes() for name in sent)
        readme = archive.read("README.txt").decode()
    assert len(sent) == 3
    assert "random_forest.none.zip (approved by the site)" in readme
    assert "random_forest.undersample-1.zip: a covariate, a leaf or a class in it rests on fewer than 10" in readme
    assert len(plp.package(results, tmp_path / "strict.zip", min_cell_count=400).withheld) == 4
    assert not plp.package(results, tmp_path / "strict.zip", min_cell_count=1).withheld


@pytest.mark.parametrize("learner", ["lasso", *SMALL_TREES], ids=str)
@pytest.mark.parametrize("sampler", ["none", {"undersample": 1}, {"oversample": 1}], ids=str)
@pytest.mark.parametrize("entries", [1, 3])
def test_with_the_setting_every_part_rests_on_enough_people(learner, sampler, entries):
    matrix, labels = risky_matrix(1, rows=900, intercept=-3)
    matrix[:, 20], matrix[:, 21] = np.arange(900) > 4, labels & (np.arange(900) < 200)
    persons = np.repeat(np.arange(900), entries)
    settings = {"learners": [learner], "samplers": [sampler], "training": {"min_leaf_persons": 10}}
    trainer = trainer_for(matrix[persons], labels[persons], persons, **settings)
    trained = train(trainer)
    sample = trained.tuned.task.whole
    fitted, who, predictor = (
        matrix[persons][sample.rows][:, trained.inputs.columns],
        persons[sample.rows],
        trained.predictor,
    )

    def leaves(node, rows):
        if predictor.column[node] == LEAF:
            return [rows]
        has = fitted[rows, predictor.column[node]] == 1
        present = (predictor.left if predictor.threshold[node] >= 1 else predictor.right)[node]
        return leaves(present, rows[has]) + leaves(predictor.absent[node], rows[~has])

    if learner == "lasso":
        parts = [np.flatnonzero(column == side) for column in fitted.T for side in (0, 1)]
    else:
        parts = [part for root in predictor.roots for part in leaves(root, np.arange(len(who)))]
    assert 10 <= trained.fewest_people <= min(len(set(who[part])) for part in parts)


def test_files_of_persons_and_functions_do_not_travel(site, tmp_path):
    (rows := tmp_path / "rows.csv").write_text("subject_id,cohort_start_date\n1,2000-01-01\n")
    with pytest.raises(plp.InputError, match="is a file of persons"):
        plp.package(plp.load_study(STUDY | {"target": str(rows)}), tmp_path / "p.zip")

    def parity(rows, _):
        return rows.assign(covariate_id=5, covariate_value=rows.row_id % 2)

    results = plp.run(STUDY | {"covariates": [{"function": parity}]}, {"g": site}, tmp_path / "out", report=False)
    with pytest.raises(plp.InputError, match=r"'parity' cannot be sent, and is needed by g\.nausea\.lasso"):
        plp.package(results, tmp_path / "p.zip")


def test_sql_runs_only_once_it_is_shown_and_agreed_to(site, sites, tmp_path):
    results = plp.run(STUDY | {"target": {"sql": SQL}}, {"g": site}, tmp_path / "out", report=False)
    package = plp.package(results, tmp_path / "p.zip").path
    refused = command_here("validate", package, "--db", f"h={site}", "--out", tmp_path / "there")
    assert refused.returncode == 2
    assert SQL.replace("\x1b", r"\x1b") in refused.stderr
    assert not (tmp_path / "there").exists()
    code = re.search(r"--allow-sql (\w+)", refused.stderr)[1]
    for attempt in (
        lambda: plp.run(package, {"h": site}, tmp_path / "there"),
        lambda: plp.predict(package, site, allow_sql="yes"),
        lambda: plp.extract(plp.load_model(package).study, site),
    ):
        with pytest.raises(plp.InputError, match=code):
            attempt()
    harmless = rewritten(package, tmp_path / "q.zip", **{"study.json": with_settings(target=STUDY["target"])})
    with pytest.raises(plp.InputError, match=code):
        plp.validate(harmless, {"h": sites["site2"]}, tmp_path / "there")
    assert len(plp.validate(package, {"h": sites["site2"]}, tmp_path / "there", allow_sql=code, report=False).metrics)


def rewritten(package, path, checksums=True, **changes):
    with zipfile.ZipFile(package) as old:
        members = {name: old.read(name) for name in old.namelist()}
    members |= {name: change(members.get(name)) for name, change in changes.items()}
    manifest = json.loads(members.pop("manifest.json"))
    if checksums:
        manifest["files"] = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            new.writestr(name, content)
    return path


def with_settings(**settings):
    return lambda old: json.dumps(json.loads(old) | settings).encode()


def with_a_wild_tree(model):
    with zipfile.ZipFile(io.BytesIO(model)) as old, zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, saved(np.load(old.open(name)) + 10**6) if name == "left.npy" else old.read(name))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"study.json": with_settings(seed=1), "checksums": False}, "does not match its checksum"),
        ({"manifest.json": with_settings(version=99)}, "from a newer release"),
        ({"manifest.json": with_settings(format="omop-plp export")}, "is not an omop-plp package"),
        ({"../escape.txt": lambda _: b"x"}, "which no package does"),
        ({"study.json": lambda _: b" " * 60_000_000}, "unpacks to more than 50 MB"),
        ({"study.json": lambda _: b"[1"}, "damaged"),
        ({"models/g.nausea.random_forest.none.zip": with_a_wild_tree}, "damaged"),
    ],
)
def test_an_altered_package_is_refused(package, site, tmp_path, changes, message):
    altered = rewritten(package, tmp_path / "p.zip", **changes)
    with pytest.raises(plp.InputError, match=message):
        plp.validate(altered, {"h": site}, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [altered]


@pytest.mark.parametrize("settings", [{"target": "/etc/rows.csv"}, {"covariates": [{"sql": "../own.sql"}]}])
def test_a_package_cannot_name_a_local_file(package, tmp_path, settings):
    with pytest.raises(plp.InputError, match="is damaged"):
        plp.load_study(rewritten(package, tmp_path / "p.zip", **{"study.json": with_settings(**settings)}))


def test_models_keep_their_own_target_whatever_the_packages_study_says(package, sites, tmp_path):
    changes = {"study.json": with_settings(target={"table": "cohort", "id": 5})}
    there = plp.validate(
        rewritten(package, tmp_path / "p.zip", **changes), {"h": sites["site2"]}, tmp_path / "out", report=False
    )
    assert (there.study.problems[0].target_cohort.id, there.about.is_whole_study) == (4, False)


def test_a_package_cut_short_anywhere_is_refused(package, site, tmp_path):
    whole = package.read_bytes()
    for size in np.linspace(0, len(whole) - 1, 12, dtype=int):
        (tmp_path / "p.zip").write_bytes(whole[:size])
        with pytest.raises(plp.InputError, match="damaged"):
            plp.validate(tmp_path / "p.zip", {"h": site}, tmp_path / "out")


def test_a_site_is_told_what_it_lacks(results, sites, tmp_path):
    model = plp.load_model(path := results.folder / "models/g.nausea.lasso.none.zip")
    strongest = results.table("importance").query("learner == 'lasso' and sampler == 'none'")
    lost = strongest[strongest.covariate_id % 1000 == 102].iloc[0]
    with duckdb.connect(cdm := shutil.copy(sites["site2"], tmp_path / "cdm.duckdb")) as db:
        db.execute(f"DELETE FROM condition_occurrence WHERE condition_concept_id = {lost.covariate_id // 1000}")
    done = command_here("validate", path, "--db", f"h={cdm}", "--out", tmp_path / "out", "--no-report")
    assert f"carry up to {lost.weight:.1%} of a model's weight" in done.stdout
    there = plp.Results(tmp_path / "out")
    assert there.table("absent").name.tolist() == [f"all 1 of {len(model.covariate_ids)}", lost["name"]]
    mix = there.table("differences").set_index("item")
    assert mix.here["event rate"] == pytest.approx(plp.extract(STUDY, cdm).population("nausea").outcome_count.mean())
    sizes = results.table("models").iloc[0]
    rate = round(sizes.training_events + 0.1, -1) / round(sizes.training_rows + 0.1, -1)
    assert mix.development["event rate"] == pytest.approx(rate, abs=1e-3)


def test_nothing_of_the_users_is_replaced(results, package, site, tmp_path):
    for name in ("thesis.zip", "risks.csv", "metrics.csv"):
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path), contents(results.folder)
    for attempt in (
        lambda: plp.package(results, tmp_path / "thesis.zip"),
        lambda: plp.export(results, tmp_path / "thesis.zip"),
        lambda: plp.predict(results.folder / "models/g.nausea.lasso.none.zip", site, tmp_path / "risks.csv"),
        lambda: plp.write_report(results, tmp_path),
        lambda: plp.validate(package, {"h": site}, results.folder),
    ):
        with pytest.raises(plp.InputError, match="Give another"):
            attempt()
    assert (contents(tmp_path), contents(results.folder)) == before
    with pytest.raises(plp.InputError, match="was developed"):
        plp.validate(package, {"g": site}, tmp_path / "own")


@pytest.mark.parametrize("learner", ["lasso", "random_forest"])
def test_predict_needs_no_outcome_and_explains_by_leaving_out(results, site, tmp_path, learner):
    model = plp.load_model(results.folder / f"models/g.nausea.{learner}.undersample-1.zip")
    changes = {"outcome_cohort": TableCohort(table="absent", id=3), "entries": Entries(sample_persons=5)}
    problem = model.design.problem.model_copy(update=changes)
    model = replace(model, design=model.design.model_copy(update={"problem": problem}))
    table, data = plp.predict(model, site, explain=2), plp.extract(STUDY, site)
    assert len(table) == len(data.rows) < 2 * table.risk.count()
    np.testing.assert_array_equal(table.risk.dropna(), model.predict(data)[table.risk.notna()])
    explained = table.dropna(subset="contribution_1")
    assert len(explained) >= 20
    for row in explained.head(20).itertuples():
        without = data.matrix[row.Index].toarray()
        without[0, data.column_of[model.covariate_ids[model.covariate_names.index(row.covariate_1)]]] = 0
        cells = SparseRows.from_scipy(sparse.csr_matrix(without))
        lower = model.linear_predictor(replace(data, cells=cells, entries=data.entries[[row.Index]]))
        assert row.contribution_1 == pytest.approx(logit(row.risk) - lower[0])


def test_a_package_and_an_export_of_format_1_open_whole(site, tmp_path):
    there = plp.validate(STORED / "package_v1.zip", {"there": site}, tmp_path / "there", report=False)
    plp.write_report([STORED / "export_v1.zip", there], tmp_path / "report")
    aurocs = pd.read_csv(tmp_path / "report/metrics.csv").query("metric == 'auroc'").dropna(subset="value")
    assert aurocs.split.value_counts().to_dict() == {"cv": 3, "test": 3, "external": 3}


def test_a_snapshot_of_format_1_holds_the_rows_of_its_database(gibleed, tmp_path):
    (snapshot := tmp_path / "snapshot.duckdb").write_bytes(
        gzip.decompress((STORED / "snapshot_v1.duckdb.gz").read_bytes())
    )
    study = GI_BLEED | {"entries": {"sample_persons": 20}, "covariates": ["gender", "age"]}
    assert_same_rows(cells_of(plp.extract(study, snapshot)), cells_of(plp.extract(study, gibleed)))
