"""All 118 analyses of FeatureExtraction, against R's own cells and names."""

import pandas as pd
import pytest

import omop_plp as plp
from omop_plp.omop.database.site import locate
from tests.helpers import assert_same_rows, cells_of

# R leaves a unit's name empty where the vocabulary lacks it.
NAMED_WITH_UNITS = [*range(705, 709), *range(809, 813)]
MISSING_ENDS = dict.fromkeys(
    ("visit_occurrence.visit_end_date", "condition_era.condition_era_end_date", "drug_era.drug_era_end_date"), 0.07
)


@pytest.fixture(scope="module")
def reference(shared):
    return shared / "reference/all_analyses"


def test_all_analyses_equal_r(reference, on_engine):
    as_in_r = {"accept_broken_rows": MISSING_ENDS, "merge_periods": False}
    site = locate(on_engine(reference / "cdm")).model_copy(update=as_in_r)
    data = plp.extract(reference / "study.yaml", site)
    theirs = pd.read_csv(reference / "covariates.csv.gz")
    assert (theirs.covariate_id % 1000).nunique() == 118
    assert_same_rows(cells_of(data), theirs)
    names = pd.read_csv(reference / "covariates_ref.csv.gz").merge(data.covariates, how="outer")
    differing = names[names.name != names.covariate_name]
    assert (differing.covariate_id % 1000).isin(NAMED_WITH_UNITS).all()
