"""A five-site study, played with the manual's own commands in separate folders, between which only zips pass."""

import re
import shlex
import shutil
import zipfile
from contextlib import chdir

import duckdb
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import special, stats

import omop_plp as plp
from omop_plp.evaluation.pooling import pool
from omop_plp.models.model_file import model_to_bytes
from omop_plp.results.tables import EVALUATION
from omop_plp.study.model_key import MODEL
from tests.helpers import blocks, command_here, write_yaml
from tests.postgres import PASSWORD

pytestmark = pytest.mark.xdist_group("network")

SITES = ("north", "south", "east", "west", "centre")
# The scale on which each metric is pooled, and that scale's derivative.
SCALES = {
    "auroc": (special.logit, lambda value: 1 / (value * (1 - value))),
    "observed_expected": (np.log, np.reciprocal),
    "calibration_slope": (np.asarray, np.ones_like),
}


def play(block, folder, site="north"):
    for line in block.replace("north", site).splitlines():
        words = [found for word in shlex.split(line)[1:] for found in (sorted(folder.glob(word)) or [word])]
        # One site's own reports are enough.
        words += ["--no-report"] if site != "north" and words[0] in ("run", "validate") else []
        with chdir(folder):
            done = command_here(*words)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"


def send(files, folder):
    folder.mkdir(exist_ok=True)
    for file in files:
        shutil.copy(file, folder)


@pytest.fixture(scope="module")
def network(postgres, tmp_path_factory):
    root = tmp_path_factory.mktemp("network")
    files = dict(zip(SITES, plp.simulate_sites(4000, 5, root / "data", seed=5), strict=True))
    (hub := root / "coordinator").mkdir()
    (hub / "study.yaml").write_text(blocks("coordinator.md", "yaml")[0])
    (pack, combine, report, finish), (develop, validate, *_) = blocks("coordinator.md", "sh"), blocks("site.md", "sh")

    play(pack, hub)
    for site, file in files.items():
        send([hub / "study.zip"], root / site)
        write_yaml(root / site / "site.yaml", {"location": postgres.load(file) if site == "east" else str(file)})
        play(develop, root / site, site)
        send([root / site / f"{site}-models.zip"], hub / "models")
    play(combine, hub)
    for site in SITES:
        send([*hub.glob("models/*"), hub / "combined.zip"], root / site / "received")
        play(validate, root / site, site)
        send([root / site / f"{site}-export.zip"], hub / "exports")
    play(report + finish, hub)
    return root, files


def test_its_metrics_and_combined_models_equal_those_of_one_run(network):
    root, files = network
    study = yaml.safe_load((root / "coordinator/study.yaml").read_text()) | {"across_sites": ["combined"]}
    together = (results := plp.run(study, files, root / "together", report=False, quiet=True)).metrics
    with zipfile.ZipFile(root / "coordinator/final.zip") as final:
        sent = {name: final.read(name) for name in final.namelist() if name.startswith("models/")}
    assert len(sent) == 3 * 6
    assert sent == {f"models/{file.name}": file.read_bytes() for file in results.folder.glob("models/combined*")}
    assert plp.load_model(results.folder, "combined.nausea.lasso.none").development.settings == {
        "sites": 5,
        "slope_from": "validations",
    }
    keys, numbers = [*EVALUATION, "metric"], ["value", "lower", "upper"]
    expected = together.query("split == 'external'").set_index(keys)[numbers].sort_index()
    at_sites = pd.concat(plp.Results(root / site / "validated").metrics for site in SITES)
    pd.testing.assert_frame_equal(at_sites.set_index(keys)[numbers].sort_index(), expected)
    assert len(expected.xs("auroc", level="metric")) == 5 * (4 + 1) * 3

    # What the sites send is rounded. Pooled, it must be within a tenth of a standard error of the exact figures.
    pooled = pd.read_csv(root / "coordinator/pooled/pooled.csv").set_index([*MODEL, "metric"]).value
    exact = together.query("split == 'external' and metric in @SCALES and developed_on in @SITES").groupby(
        [*MODEL, "metric"]
    )
    assert len(exact) == len(pooled)
    for key, own in exact:
        onto, slope = SCALES[key[-1]]
        values = own.value.to_numpy()
        wanted = pool(onto(values), (slope(values) * own.standard_error.to_numpy()) ** 2)
        error = (wanted.upper - wanted.value) / stats.t.ppf(0.975, len(own) - 1)
        assert abs(onto(pooled[key]) - wanted.value) < error / 10, key


def test_every_model_is_pooled_over_four_sites(network):
    pooled = pd.read_csv(network[0] / "coordinator/pooled/pooled.csv")
    assert pooled.sites.tolist() == [4] * 5 * 3 * 3
    assert (pooled.prediction_lower < pooled.lower).all()
    assert pooled.query("metric == 'auroc'").value.between(0.5, 0.75).all()


def test_each_site_scores_only_the_model_without_it_and_the_page_pools_them(network):
    root, _ = network
    for site in SITES:
        scored = set(plp.Results(root / site / "validated").metrics.developed_on)
        assert scored == {*SITES, f"combined_without_{site}"} - {site}
    left_out = pd.read_csv(root / "coordinator/pooled/left_out.csv")
    assert left_out.sites.tolist() == [5] * 3 * 3
    assert (left_out.prediction_lower < left_out.lower).all()
    combined = left_out.query("metric == 'auroc'").set_index("learner").value
    single = pd.read_csv(root / "coordinator/pooled/pooled.csv").query("metric == 'auroc'").groupby("learner").value
    assert (combined - single.mean() > 0.01).all()
    page = (root / "coordinator/pooled/report.html").read_text(encoding="utf-8")
    assert len(re.findall('data-kind="combined" data-value', page)) == 5
    assert 'data-way="combined" data-metric="auroc"' in page


def test_the_final_model_converts_and_takes_a_sites_own_intercept(network, tmp_path):
    root, files = network
    model = plp.load_model(root / "coordinator/final.zip", "combined.nausea.lasso.none")
    risks = plp.predict(model, files["west"], quiet=True).dropna(subset="risk")
    plp.convert(model, tmp_path / "score.sql", dialect="duckdb")
    with duckdb.connect(shutil.copy(files["west"], tmp_path / "west.duckdb")) as db:
        in_sql = db.sql((tmp_path / "score.sql").read_text()).df().dropna(subset="risk").sort_values("subject_id")
    assert in_sql.risk.tolist() == pytest.approx(risks.risk.tolist(), abs=1e-9)
    data = plp.extract(model.study, files["west"])
    assert plp.load_model(plp.convert(model, tmp_path / "r")).predict(data) == pytest.approx(model.predict(data))

    with pytest.raises(plp.InputError, match="no baseline"):
        plp.monitor(model, {"west": files["west"]}, tmp_path / "watched")
    (file := tmp_path / "model.zip").write_bytes(model_to_bytes(model))
    updated = plp.validate(
        file, {"renamed": files["west"]}, tmp_path / "own", update="intercept", report=False, quiet=True
    )
    assert updated.metrics.empty and set(updated.table("skipped").cause) == {"trained_here"}
    rate = plp.Results(root / "west/validated").table("populations").event_rate_censored.item()
    assert plp.predict(updated.folder, files["west"], quiet=True).risk.mean() == pytest.approx(rate, rel=0.03)
    # Of another of its sites, only the test rows were never fitted.
    watched = plp.monitor(updated.folder, {"centre": files["centre"]}, tmp_path / "watched", report=False)
    assert 500 < watched.table("periods").query("period != 'development'").rows.sum() < 1500


def test_nothing_local_reaches_the_coordinator(network):
    root, _ = network
    for number, file in enumerate(
        [*root.glob("*/*-export.zip"), *root.glob("*/*-models.zip"), root / "coordinator/final.zip"]
    ):
        shutil.unpack_archive(file, root / f"opened/{number}")
    for number, model in enumerate(list(root.glob("opened/*/models/*.zip"))):
        shutil.unpack_archive(model, root / f"opened/model{number}")
    files = [*root.glob("opened/*/*.*"), *root.glob("coordinator/pooled/*")]
    assert len(files) > 100
    for file in files:
        content = file.read_bytes()
        assert not any(secret.encode() in content for secret in (str(root), PASSWORD, "127.0.0.1", ".duckdb")), file


def test_a_site_updates_a_model_and_scores_its_people(network):
    root, files = network
    play(blocks("site.md", "sh")[2], north := root / "north")
    updates = plp.Results(north / "updated").table("updates").query("metric == 'observed_expected'")
    assert len(updates) == 3
    assert updates.value.between(0.97, 1.03).all()
    assert (abs(updates.value - 1) > 1e-9).all()  # on its own rows, an update would give exactly 1
    assert (
        "no sampled model"
        in plp.validate(
            [north / "updated/models", north / "received/south-models.zip"], {"east": files["east"]}, root / "third"
        )
        .folder.joinpath("report.html")
        .read_text()
    )
    risks = pd.read_csv(north / "risks.csv")
    assert len(risks) == 4000
    assert (risks.contribution_1.abs().fillna(0) >= risks.contribution_3.abs().fillna(0)).all()
    population = plp.extract(root / "coordinator/study.yaml", files["north"]).population("nausea")
    assert risks.index[risks.reason.isna()].tolist() == population.index.tolist()
    # People who leave early are censored, so the updated risks match the Kaplan-Meier estimate, and not the count.
    has_event, days = population.outcome_count > 0, population.survival_time
    survival = stats.ecdf(stats.CensoredData.right_censored(days, ~has_event)).sf.probabilities[-1]
    assert risks.risk.mean() == pytest.approx(1 - survival, rel=0.02)
    assert risks.risk.mean() > 1.04 * has_event.mean()


def test_mismatched_exports_are_refused(network, tmp_path):
    root, files = network
    north = root / "north"
    with pytest.raises(plp.InputError, match="both hold results of the site 'north'"):
        plp.write_report([north / "north-export.zip", north / "validated"], tmp_path)
    plp.validate(north / "received/south-models.zip", {"again": files["north"]}, tmp_path / "again", report=False)
    with pytest.raises(plp.InputError, match="one site under two names"):
        plp.write_report([north / "north-export.zip", tmp_path / "again"], tmp_path)
    study = plp.load_study(north / "study.zip").resolved() | {"learners": ["lasso"]}
    other = plp.run(study, {"other": files["west"]}, tmp_path / "other", report=False)
    with pytest.raises(plp.InputError, match="different studies: their 'learners' differ"):
        plp.write_report([north / "north-export.zip", other], tmp_path)
    plp.run(north / "study.zip", {"south": files["west"]}, tmp_path / "refit", report=False)
    with pytest.raises(plp.InputError, match="different models called 'south, nausea, lasso, none'"):
        plp.write_report([north / "north-export.zip", tmp_path / "refit"], tmp_path)


def test_a_site_without_events_is_not_estimable_and_the_rest_pool(network, tmp_path):
    root, files = network
    with duckdb.connect(shutil.copy(files["west"], tmp_path / "none.duckdb")) as db:
        db.execute(
            "DELETE FROM condition_occurrence o USING cohort c WHERE c.cohort_definition_id = 114 "
            "AND o.person_id = c.subject_id AND o.condition_start_date = c.cohort_start_date"
        )
    plp.validate(root / "north/north-models.zip", {"quiet": tmp_path / "none.duckdb"}, tmp_path / "quiet")
    plp.export(tmp_path / "quiet", tmp_path / "quiet.zip")
    report = plp.write_report([*sorted(root.glob("coordinator/exports/*")), tmp_path / "quiet.zip"], tmp_path / "all")
    assert "not estimable: there are no events" in report.read_text()
    assert (tmp_path / "all/pooled.csv").read_bytes() == (root / "coordinator/pooled/pooled.csv").read_bytes()
