"""The calendar changes in every period, which is no drift."""

import numpy as np

import omop_plp as plp
from omop_plp.models.drift.changes import covariate_shifts
from tests.helpers import SIMULATED


def test_the_index_year_and_month_never_alert(sites, tmp_path):
    study = SIMULATED | {"covariates": ["gender", "index_year", "index_month"], "learners": "naive_bayes"}
    plp.run(study, {"a": sites["site1"]}, tmp_path, report=False, quiet=True)
    model, data = plp.load_model(tmp_path), plp.extract(study, sites["site1"])
    entries = data.entries
    rows = np.flatnonzero((entries.index_month <= 3) & (entries.gender == 8532))
    shifts = covariate_shifts(model, model.profile, model.cells_in(data, rows), len(rows), 1)
    assert min(one.p_value for one in shifts if one.name.startswith("index month")) < 1e-20
    assert {one.name.split()[0] for one in shifts if one.alert} == {"gender"}
