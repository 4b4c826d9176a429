"""How often the monitor alerts, on sites that are stable and on sites that change."""

import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd

import omop_plp as plp
from benchmarks.harness import SURGERY, Bench, fresh_folder
from omop_plp.simulate.drift import Drift
from omop_plp.simulate.plain_tables import surgery

SEEDS, TABLE_SEEDS = 10, 60
OUTCOMES = [
    "nausea",
    "insomnia",
    "constipation",
    "diarrhea",
    "vertigo",
    "hypotension",
    "hyponatremia",
    "suicide_and_ideation",
]
# Sized to raise the event rate by about a quarter, or to cost about 0.05 of AUROC.
SHIFTS = {"stable": None, "case_mix": 1.0, "event_rate": 1.0, "relationship": 0.8}
TABLE_SHIFTS = SHIFTS | {"case_mix": 0.5, "relationship": 0.37}


def alerts(bench: Bench) -> None:
    """Sites of 5,000 persons a year. A lasso from before 2016 is watched by year, and 2018 brings the shift."""
    _summarise(_one_site, range(1000 * bench.seed, 1000 * bench.seed + SEEDS))


def alerts_on_tables(bench: Bench) -> None:
    """The same on tables, which are quick enough for many seeds. Each model is developed on 40,000 operations."""
    _summarise(_one_table, range(1000 * bench.seed, 1000 * bench.seed + TABLE_SEEDS))


def _summarise(one_seed: Callable[[int], pd.DataFrame], seeds: range) -> None:
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        runs = pd.concat(pool.map(one_seed, seeds))
    stable = runs[runs["shift"] == "stable"].set_index(["seed", "outcome"])
    runs = runs.join(stable[["auroc", "mean_risk", "event_rate"]], on=["seed", "outcome"], rsuffix="_stable")
    runs["auroc_lost"] = runs.auroc_stable - runs.auroc
    runs["risk_ratio"], runs["rate_ratio"] = (
        runs[name] / runs[f"{name}_stable"] for name in ("mean_risk", "event_rate")
    )
    runs.to_csv(fresh_folder("drift") / "runs.csv", index=False)
    columns = ["any_alert", "caught", "events", "auroc_lost", "risk_ratio", "rate_ratio"]
    print(runs.groupby("shift")[columns].mean().round(3).assign(runs=runs.groupby("shift").size()).to_string())
    print(runs.groupby(["shift", "outcome"], sort=False)[columns].mean().round(3).to_string())


def _one_site(seed: int) -> pd.DataFrame:
    folder, rows = fresh_folder(f"drift-{seed}"), []
    study = {"target": {"table": "cohort", "id": 4}, "outcomes": {name: name for name in OUTCOMES}}
    for shift, size in SHIFTS.items():
        change = {"drift": "sudden", "drift_in": shift, "drift_size": size} if size else {}
        (site,) = plp.simulate_sites(50_000, 1, folder / shift, seed, **change)
        if not size:
            developed = plp.run(
                study | {"entries": {"before_date": "2016-01-01"}},
                {"a": site},
                folder / "models",
                jobs=1,
                report=False,
                quiet=True,
            )
        for model in developed.table("models").itertuples():
            watched = plp.monitor(
                developed.folder / model.file,
                {"a": site},
                folder / "out",
                by="year",
                since="2016-01-01",
                report=False,
                quiet=True,
            )
            rows.append({"seed": seed, "shift": shift, "outcome": model.outcome} | _of_2018(watched))
    shutil.rmtree(folder)
    return pd.DataFrame(rows)


def _one_table(seed: int) -> pd.DataFrame:
    folder, rows, rng = fresh_folder(f"drift-{seed}"), [], np.random.default_rng(seed)
    quietly: dict[str, Any] = {"report": False, "quiet": True}

    def table(size: int, odds: float, drift: Drift) -> pd.DataFrame:
        made = surgery(size, rng, drift if drift.kind == "case_mix" else Drift())
        risk = (odds * made.true_risk / (1 + (odds - 1) * made.true_risk)).to_numpy()
        days = made.date.to_numpy("datetime64[D]").astype(int)
        return made.assign(died=1 * (rng.random(size) < drift.risks(days, risk[:, None])[:, 0]))

    for outcome, odds in (("2% events", 1), ("10% events", 9)):
        early = table(40_000, odds, Drift()).assign(date=lambda made: made.date - pd.Timedelta(days=1826))
        plp.run(SURGERY, {"a": early}, folder / outcome, jobs=1, **quietly)
        for shift, size in TABLE_SHIFTS.items():
            later = table(25_000, odds, Drift("sudden", shift, size=size) if size else Drift())
            watched = plp.monitor(
                folder / outcome,
                {"a": later},
                folder / "out",
                by="year",
                since="2016-01-01",
                until="2020-06-01",
                **quietly,
            )
            rows.append({"seed": seed, "shift": shift, "outcome": outcome} | _of_2018(watched))
    shutil.rmtree(folder)
    return pd.DataFrame(rows)


def _of_2018(watched: plp.Results) -> dict[str, Any]:
    first = watched.table("periods").set_index("period").loc["2018"]
    found = first[["events", "auroc", "mean_risk", "event_rate", "alerts"]].to_dict()
    return found | {"any_alert": len(watched.alerts) > 0, "caught": first.alerts != ""}
