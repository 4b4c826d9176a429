"""Small studies, hand-made databases and matrices for tests."""

import hashlib
import io
import re
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from datetime import date, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import yaml
from scipy import sparse

import omop_plp as plp
from omop_plp._utils.cores import Cores
from omop_plp.cli import main
from omop_plp.data.design import DesignMatrix
from omop_plp.data.population import Population
from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.predictions import Predictions
from omop_plp.evaluation.tables import evaluate
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.training.recipe import recipes_of
from omop_plp.models.training.split import Split
from omop_plp.models.training.trainer import Trainer
from omop_plp.omop.cohorts.build import cohort_rows
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.site import locate
from omop_plp.study.settings import Evaluation

GI_BLEED = {"target": {"table": "cohort", "id": 4}, "outcomes": {"gi_bleed": {"table": "cohort", "id": 3}}}
SIMULATED = {"target": "treated_depression", "outcomes": {"nausea": "nausea"}}
TABLE = {"table": {"outcome": "y", "id": "id"}}
SMALL_TREES = [
    {"random_forest": {"n_estimators": 10, "max_samples": 1.0}},
    {"xgboost": {"n_estimators": [10, 20], "max_depth": 3, "learning_rate": [0.1, 0.3]}},
]
DOCS = Path(__file__).parents[1] / "docs"
STORED = Path(__file__).parent / "stored"
DAY_0 = date(2015, 6, 1)
# Colditz et al. (1994): the vaccinated with and without tuberculosis, and then the controls, in each of 13 trials.
BCG_TRIALS = np.array(
    [
        [4, 6, 3, 62, 33, 180, 8, 505, 29, 17, 186, 5, 27],
        [119, 300, 228, 13536, 5036, 1361, 2537, 87886, 7470, 1699, 50448, 2493, 16886],
        [11, 29, 11, 248, 47, 372, 10, 499, 45, 65, 141, 3, 29],
        [128, 274, 209, 12619, 5761, 1079, 619, 87892, 7232, 1600, 27197, 2338, 17825],
    ]
)

COLUMNS = {
    "person": "person_id year_of_birth gender_concept_id race_concept_id ethnicity_concept_id care_site_id",
    "observation_period": "person_id observation_period_start_date observation_period_end_date",
    "cohort": "cohort_definition_id subject_id cohort_start_date cohort_end_date",
    "condition_occurrence": "person_id condition_concept_id condition_start_date provider_id condition_end_date",
    "condition_era": "person_id condition_concept_id condition_era_start_date condition_era_end_date",
    "drug_exposure": "person_id drug_concept_id drug_exposure_start_date drug_exposure_end_date days_supply",
    "drug_era": "person_id drug_concept_id drug_era_start_date drug_era_end_date",
    "procedure_occurrence": "person_id procedure_concept_id procedure_date",
    "device_exposure": "person_id device_concept_id device_exposure_start_date",
    "measurement": "person_id measurement_concept_id measurement_date value_as_number unit_concept_id "
    "range_low range_high value_as_concept_id",
    "observation": "person_id observation_concept_id observation_date value_as_number unit_concept_id "
    "value_as_concept_id value_as_string visit_occurrence_id",
    "visit_occurrence": "person_id visit_concept_id visit_start_date visit_end_date care_site_id",
    "visit_detail": "person_id care_site_id visit_detail_start_date visit_detail_end_date",
    "cohort_definition": "cohort_definition_id",
    "provider": "provider_id specialty_concept_id",
    "concept": "concept_id concept_name domain_id vocabulary_id concept_class_id standard_concept concept_code "
    "invalid_reason",
    "concept_ancestor": "ancestor_concept_id descendant_concept_id min_levels_of_separation",
    "concept_relationship": "concept_id_1 concept_id_2 relationship_id invalid_reason",
}
TEXT = {*COLUMNS["concept"].split()[1:], "relationship_id", "value_as_string"}
REAL = {"value_as_number", "range_low", "range_high"}


def day(number):
    return DAY_0 + timedelta(number)


def write_cdm(folder, **tables):
    """A Parquet folder. Rows follow COLUMNS, may stop short, and give dates as days from DAY_0."""
    folder.mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as db:
        for table, rows in tables.items():
            columns = COLUMNS[table].split()
            kinds = [
                "DATE" if "_date" in name else "VARCHAR" if name in TEXT else "DOUBLE" if name in REAL else "BIGINT"
                for name in columns
            ]
            db.execute(f"CREATE TABLE {table} ({', '.join(map(' '.join, zip(columns, kinds, strict=True)))})")
            for row in rows:
                cells = [*row, *[None] * (len(columns) - len(row))]
                cells = [day(x) if k == "DATE" and x is not None else x for x, k in zip(cells, kinds, strict=True)]
                db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(cells))})", cells)
            own_id = "" if f"{table}_id" in columns else f", row_number() OVER () AS {table}_id"
            db.sql(f"SELECT * {own_id} FROM {table}").write_parquet(str(folder / f"{table}.parquet"))
    return folder


def one_person(folder, **tables):
    usual = {"person": [(1, 1970, 8507)], "observation_period": [(1, -900, 900)], "cohort": [(4, 1, 0, 0)]}
    return write_cdm(folder, **usual | {"concept": []} | tables)


def cells_of(data):
    """A dataset in FeatureExtraction's long form."""
    matrix = data.matrix.tocoo()
    long = data.rows.iloc[matrix.row].assign(covariate_id=data.covariate_ids[matrix.col], value=matrix.data)
    return tidy(long)


def rows_of(cohort, location):
    with connect(locate(location)) as db:
        spans = cohort_rows(db, plp.load_study(GI_BLEED | {"target": cohort}).problems[0].target_cohort)
    start, end = (days.astype("datetime64[D]") for days in (spans.start, spans.end))
    return pd.DataFrame({"subject_id": spans.person, "cohort_start_date": start, "cohort_end_date": end})


def tidy(table):
    """Comparable whatever its source: dates as text, rows sorted."""
    dates = {name: pd.to_datetime(table[name]).dt.strftime("%Y-%m-%d") for name in table if name.endswith("_date")}
    return table.assign(**dates).sort_values(list(table)).reset_index(drop=True)


def assert_same_rows(found, expected):
    pd.testing.assert_frame_equal(tidy(found), tidy(expected[list(found)]), check_dtype=False, check_exact=True)


def trainer_for(matrix, labels, persons=None, **settings):
    rows = np.arange(len(labels))
    population = Population(rows, rows if persons is None else persons, labels.astype(int), *[rows] * 4, [], rows, rows)
    design = DesignMatrix.of(SparseRows.from_scipy(sparse.csr_matrix(matrix)), np.zeros(matrix.shape[1], bool))
    return Trainer(Split(population, plp.load_study(GI_BLEED | settings)), design)


def train(trainer, cores=1):
    return trainer.train(recipes_of(trainer.method)[0], Cores(cores))


def risky_matrix(seed, rows=3000, columns=80, intercept=-2.5):
    """Binary columns, and labels that depend on the first eight."""
    rng = np.random.default_rng(seed)
    matrix = (rng.random((rows, columns)) < rng.uniform(0.02, 0.3, columns)).astype(float)
    log_odds = intercept + matrix[:, :8] @ rng.normal(0.6, 0.8, 8)
    return matrix, rng.random(rows) < 1 / (1 + np.exp(-log_odds))


def evaluated(labels, scores, uncorrected=None, **settings):
    labels, scores = np.array(labels, bool), np.array(scores, float)
    uncorrected = scores if uncorrected is None else uncorrected
    return evaluate(Predictions(labels, scores), uncorrected, Evaluation(**settings), groupings={})


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def write_yaml(path, content):
    path.write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
    return path


def command_line(*arguments):
    return [sys.executable, "-m", "omop_plp", *map(str, arguments)]


def command(*arguments, **options):
    return subprocess.run(command_line(*arguments), capture_output=True, text=True, check=False, **options)


def command_here(*arguments):
    """As `command`, without the seconds that a new process takes to import the libraries."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
        status = main(list(map(str, arguments)))
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), errors.getvalue())


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def mixed_table(seed, rows=600, signal=1.0, intercept=-1.6):
    """Measured values, some of them missing, a flag and a category. The outcome `y` depends on three."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(50, 10, (rows, 5)).round(2), columns=[f"x{number}" for number in range(5)])
    table = table.assign(flag=1 * (rng.random(rows) < 0.3), kind=rng.choice(["a", "b", "c"], rows))
    log_odds = intercept + signal * ((table.x0 - table.x1) / 12 + (table.kind == "b") - 0.3)
    table["x2"] = table.x2.mask(rng.random(rows) < 0.1)
    return table.assign(id=np.arange(rows), y=1 * (rng.random(rows) < 1 / (1 + np.exp(-log_odds))))


def metric(results, name, split="test"):
    """Of the only model."""
    return results.metrics.query("metric == @name and split == @split").value.item()


def everyone(cells, labels):
    """Return the sample that has each row once, with one person for each."""
    rows = np.arange(len(labels))
    inputs, ones = Inputs(np.arange(cells.width), np.zeros(cells.width)), np.ones(len(rows))
    return Sample(cells, rows, inputs, rows, 1, labels, ones.astype(int), ones)
