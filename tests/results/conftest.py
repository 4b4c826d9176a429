"""The browsers, and one small run of each kind with its reports. Tests read the runs and must not change them."""

import shutil
from datetime import date
from functools import partial

import duckdb
import numpy as np
import pytest

import omop_plp as plp
from omop_plp.simulate.drift import Drift
from omop_plp.simulate.plain_tables import surgery
from tests.helpers import TABLE, mixed_table, write_yaml
from tests.results import browsers

ODD = "=</script><script>document.title='x'</script> \"$x$\", & <b>"
HOME = f"home {ODD}"
EVERYONE, NAUSEA = {"table": "cohort", "id": 4}, {"table": "cohort", "id": 114}
# A lasso could be left with too few distinct risks for every figure to be shown.
RIDGE = {"learners": {"ridge": {"n_lambdas": 4}}, "training": {"calibrate": False}}
RIDGE |= {"covariates": ["gender", "age", "condition_occurrence"]}
_RUNS = {"development_run", "survival_run", "awkward_run", "many_problems_run", "chromium", "opened_in_each"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _RUNS & set(getattr(item, "fixturenames", ())):  # one process, so that each is made once
            item.add_marker(pytest.mark.xdist_group("report"))


@pytest.fixture(scope="package")
def chromium():
    with browsers.chromium() as new_page:
        yield new_page


@pytest.fixture(scope="package")
def firefox(tmp_path_factory):
    with browsers.firefox(tmp_path_factory.mktemp("firefox")) as new_page:
        yield new_page


@pytest.fixture
def opened(chromium):
    """Opens a report in Chromium, as a Playwright page."""
    return partial(browsers.opened, chromium)


@pytest.fixture(params=["chromium", "firefox"])
def opened_in_each(request):
    """Opens a report in each browser, as a page with only the calls that `browsers` gives both."""
    return partial(browsers.opened, request.getfixturevalue(request.param))


@pytest.fixture(scope="session")
def development_run(tmp_path_factory):
    """A plain table at `north` and `south`: ridge, best subset and the existing model `old`, with every evaluation."""
    folder = tmp_path_factory.mktemp("development")
    terms = {"x0": {"column": "x0", "minus": 50, "coefficient": 0.07, "if_missing": "refuse"}}
    study = TABLE | {
        "name": "Wound infection",
        "learners": [RIDGE["learners"], {"best_subset": {"max_predictors": 3}}],
        "existing_models": {"old": write_yaml(folder / "old.yaml", {"terms": terms, "risk": {"intercept": -1.5}})},
        "evaluation": {"subgroups": "kind", "thresholds": [0.1, 0.2], "instability": 20},
    }
    return plp.run(study, {"north": mixed_table(0, 2000), "south": mixed_table(1, 1500)}, folder / "out", quiet=True)


@pytest.fixture(scope="session")
def models_package(development_run, tmp_path_factory):
    return plp.package(development_run, tmp_path_factory.mktemp("package") / "models.zip").path


@pytest.fixture(scope="session")
def validation_run(models_package, tmp_path_factory):
    """The models of `development_run` at `east`, where the outcome is more common."""
    table = mixed_table(2, 1500, intercept=-1.1)
    return plp.validate(models_package, {"east": table}, tmp_path_factory.mktemp("validation"), quiet=True)


@pytest.fixture(scope="session")
def pooled_folder(development_run, validation_run, models_package, tmp_path_factory):
    """A coordinator's report, with its CSV files, over the exports of `north` and `south`, `east` and `west`."""
    folder, table = tmp_path_factory.mktemp("pooled"), mixed_table(3, 1200, signal=0.7)
    west = plp.validate(models_package, {"west": table}, folder / "west", report=False, quiet=True)
    exports = [folder / f"{number}.zip" for number in range(3)]
    for results, file in zip((development_run, validation_run, west), exports, strict=True):
        plp.export(results, file)
    return plp.write_report(exports, folder / "report").parent


def surgery_table(seed):
    """Deaths within 30 days of surgery. The case mix changes on 1 January 2019."""
    rng = np.random.default_rng(seed)
    rows = surgery(4000, rng, Drift("sudden", "case_mix", date(2019, 1, 1), 2))
    rows["died"] = 1 * (rng.random(4000) < 10 * rows.true_risk)
    return rows.assign(days=np.where(rows.died, rng.integers(1, 31, 4000), rng.integers(10, 200, 4000)))


@pytest.fixture(scope="session")
def survival_run(tmp_path_factory):
    """Cox models at `a` and `b`, split by time, with samplers, a selector, a remedy and the automatic search."""
    study = {
        "table": {"outcome": "died", "time": "days", "id": "id", "date": "date", "risk_days": 30, "ignore": "true_*"},
        "survival": {"horizon": 30},
        "split": {"by": "time", "test_from": "2018-01-01"},
        "evaluation": {"before_and_after": "2019-01-01"},
        "learners": [{"coxnet": {"l1_ratio": 1, "n_lambdas": 8}}, {"automl": {"trials": 2, "samplers": ["none"]}}],
        "samplers": ["none", "undersample", "near_miss"],
        "selectors": {"anova": 8},
        "remedies": ["none", "recent_weights"],
    }
    return plp.run(study, {"a": surgery_table(0), "b": surgery_table(1)}, tmp_path_factory.mktemp("cox"), quiet=True)


@pytest.fixture(scope="session")
def monitoring_run(survival_run, tmp_path_factory):
    """One model of `survival_run`, followed by quarter at `a`."""
    out, name = tmp_path_factory.mktemp("monitoring"), "a.died.coxnet.none.anova-8.zip"
    return plp.monitor(survival_run.folder, {"a": surgery_table(0)}, out, name=name, quiet=True)


@pytest.fixture(scope="session")
def awkward_run(sites, tmp_path_factory):
    """OMOP sites with odd names: three that develop models, one without events and one whose population is empty."""
    folder = tmp_path_factory.mktemp("awkward")

    def site(name, change):
        with duckdb.connect(copy := shutil.copy(sites["site1"], folder / f"{name}.duckdb")) as db:
            db.execute(change)
        return copy

    earlier_outcome = "114 AS cohort_definition_id, cohort_start_date - 1 AS cohort_start_date"
    databases = {
        HOME: sites["site1"],
        "part": site("part", "DELETE FROM cohort WHERE subject_id % 3 = 0"),
        "rest": site("rest", "DELETE FROM cohort WHERE subject_id % 4 = 0"),
        "eventless": site("eventless", "DELETE FROM cohort WHERE cohort_definition_id <> 4"),
        "empty": site(
            "empty",
            f"INSERT INTO cohort SELECT * REPLACE ({earlier_outcome}) FROM cohort WHERE cohort_definition_id = 4",
        ),
    }
    study = {"name": ODD, "target": EVERYONE, "outcomes": {ODD: NAUSEA}}
    study |= RIDGE | {"population": {"leaving": "no_event"}}
    study |= {"samplers": ["none", {"undersample": [100, 1]}], "evaluation": {"learning_curve": [0.5]}}
    return plp.run(study, databases, folder / "out", quiet=True)


@pytest.fixture(scope="session")
def many_problems_run(sites, tmp_path_factory):
    """Two targets, two risk windows and two covariate sets at the OMOP site `a`."""
    study = {
        "targets": {"all": EVERYONE, "women": {"cohort": EVERYONE, "gender": [8532], "age": [18, 120]}},
        "outcomes": {"nausea": NAUSEA},
        "learners": RIDGE["learners"],
        "training": RIDGE["training"],
        "populations": {"half": {"risk_window": [1, 180]}, "year": None},
        "covariate_sets": {"age_sex": ["gender", "age"], "full": ["gender", "age", "condition_occurrence"]},
    }
    return plp.run(study, {"a": sites["site1"]}, tmp_path_factory.mktemp("many"), quiet=True)
