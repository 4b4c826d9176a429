"""How often a model's own data are missed, and how often an independent site of the same distribution loses rows.

Usage: python benchmarks/unseen.py [MODELS SITES_PER_MODEL]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import omop_plp as plp
from omop_plp.models.unseen.marks import Marks
from omop_plp.models.unseen.recognition import matched_roles, recognise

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


def trial(seed: int, kind: tuple[int, int, float], sites: int) -> Counter[str]:
    rng = np.random.default_rng([seed, *kind[:2]])
    own = table(rng, ROWS, *kind)
    with tempfile.TemporaryDirectory() as folder:
        plp.run(STUDY, {"a": own}, Path(folder), jobs=1, report=False, quiet=True)
        model = plp.load_model(folder)
    data = plp.extract(STUDY, own)
    marks = Marks.of(data, "y", data.select("y").rows).to_bytes()
    counts = Counter[str]()

    def count(label: str, rows: pd.DataFrame, is_right_to_find: bool) -> None:
        data = plp.extract(STUDY, rows.assign(id=rng.permutation(len(rows))))
        found = {"folder": matched_roles(data, "y", marks).any()}
        for way, has_its_name in (("travelled", False), ("same name", True)):
            found[way] = recognise(model, data, "y", None, [], has_its_name).roles.any()
        counts.update({f"{label}, {way}": int(one != is_right_to_find) for way, one in found.items()})

    count("missed", own, True)
    count("missed with 5% more", pd.concat([own, table(rng, ROWS // 20, *kind)]), True)
    for _ in range(sites):
        count("false", table(rng, ROWS, *kind), False)
    return counts


if __name__ == "__main__":
    models, sites = map(int, sys.argv[1:] or (20, 25))
    for kind in KINDS:
        total = Counter[str]()
        for seed in range(models):
            total.update(trial(seed, kind, sites))
        print(
            f"{kind[0]} flags and {kind[1]} values, {models} homes and {models * sites} other sites:",
            dict(total),
            flush=True,
        )
