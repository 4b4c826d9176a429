"""How often a model's own data are missed, and how often an independent site of the same distribution loses rows.

Usage: python benchmarks/unseen.py [MODELS SITES]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import omop_plp as plp
from omop_plp.data.dataset import Dataset
from omop_plp.models.assessment.description import model_row
from omop_plp.models.unseen.recognition import matched_roles, recognise
from omop_plp.workflows.runner.known_rows import RowIndex
from omop_plp.workflows.runner.store import Store

ROWS = 3000
STUDY = {"table": {"outcome": "y", "id": "id", "date": "date"}, "learners": "ridge"}
# Flags, measured values, and the correlation behind them.
KINDS = [(1, 0, 0.0), (3, 0, 0.3), (6, 0, 0.3), (1, 1, 0.3), (30, 0, 0.9), (10, 5, 0.5)]


def table(rng: np.random.Generator, rows: int, flags: int, values: int, correlation: float) -> pd.DataFrame:
    shared = rng.normal(size=(rows, 1))
    latent = correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=(rows, flags + values))
    columns = np.c_[latent[:, :flags] > np.linspace(0.3, 1.5, flags), (50 + 10 * latent[:, flags:]).round(1)]
    days = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, 1461, rows), "D")
    has_event = rng.random(rows) < 1 / (1 + np.exp(2 - latent[:, 0]))
    return pd.DataFrame(columns).add_prefix("x").assign(id=rng.permutation(rows), date=days, y=1 * has_event)


def trial(rng: np.random.Generator, kind: tuple[int, int, float], others: list[Dataset]) -> Counter[str]:
    """Develop one model, and count the wrong conclusions on a renumbered copy of its data and on the other sites."""
    own = table(rng, ROWS, *kind)
    with tempfile.TemporaryDirectory() as folder:
        plp.run(STUDY, {"a": own}, Path(folder), jobs=1, report=False, quiet=True)
        model = plp.load_model(folder)
        marks = RowIndex(Path(folder)).find(model_row(model)).read(Store(Path(folder, ".store"))).development
    counts = Counter[str]()

    def count(label: str, data: Dataset, is_right_to_find: bool) -> None:
        found = {"folder": matched_roles(data, "y", marks).any()}
        for way, has_its_name in (("travelled", False), ("same name", True)):
            found[way] = recognise(model, data, "y", None, [], has_its_name).roles.any()
        counts.update({f"{label}, {way}": int(one != is_right_to_find) for way, one in found.items()})

    count("missed", plp.extract(STUDY, own.assign(id=own.id + ROWS)), True)
    for data in others:
        count("mistaken", data, False)
    return counts


if __name__ == "__main__":
    models, sites = map(int, sys.argv[1:] or (20, 25))
    for kind in KINDS:
        rng, total = np.random.default_rng(kind[:2]), Counter[str]()
        others = [plp.extract(STUDY, table(rng, ROWS, *kind)) for _ in range(sites)]
        for _ in range(models):
            total.update(trial(rng, kind, others))
        print(f"{kind[0]} flags, {kind[1]} values; {models} homes, {models * sites} pairs:", dict(total), flush=True)
