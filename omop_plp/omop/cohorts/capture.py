"""Finds out why a database's observation periods end."""

import numpy as np

from omop_plp.data.entries import TargetEntries
from omop_plp.data.leaving import Capture
from omop_plp.omop.database.base import Database
from omop_plp.study.settings import PopulationRules


def read_capture(db: Database, entries: TargetEntries, rules: PopulationRules) -> Capture:
    return Capture(False, np.full(len(entries), np.inf))
