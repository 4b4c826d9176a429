"""Rows that carry too little to be told apart are no evidence that two sites are one."""

import numpy as np
import pytest

from omop_plp._utils.hashing import seeded_hash
from omop_plp.models.unseen.marks import FITTED, OMOP_FIELDS, Marks
from omop_plp.models.unseen.matching import match

ROWS = 3000
DAYS = np.random.default_rng(0).integers(0, 1500, ROWS)


def site(seed, is_omop, sex_follows_id, ids=0):
    """Every site has the same index dates, and on OMOP everyone is observed from the same day."""
    rng, row = np.random.default_rng(seed), np.arange(ROWS)
    sex = row % 2 if sex_follows_id else rng.integers(2, size=ROWS)
    parts = [sex, 2 * rng.integers(1930, 2000, ROWS) + sex, DAYS] if is_omop else [sex]
    hashes = np.column_stack([seeded_hash(part, 0, "test").astype(np.uint32) for part in parts])
    fields, labels = np.array(OMOP_FIELDS if is_omop else ["sex"]), (rng.random(ROWS) < 0.2).astype(np.int8)
    return Marks(fields, np.arange(1), hashes, row + ids, DAYS.astype(np.int32), labels, np.full(ROWS, FITTED, np.int8))


@pytest.mark.parametrize("ids", [0, 10**6])
@pytest.mark.parametrize("sex_follows_id", [False, True])
@pytest.mark.parametrize("is_omop", [False, True])
def test_the_same_dates_and_one_flag_do_not_make_a_home(is_omop, sex_follows_id, ids):
    home = site(1, is_omop, sex_follows_id)
    for seed in range(2, 12):
        assert not match(home, site(seed, is_omop, sex_follows_id, ids)).any()
    assert match(home, site(1, is_omop, sex_follows_id, ids)).all()
