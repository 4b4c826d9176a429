"""Whether a refitted model is as good as the better of the received model and a local one, against a known truth."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, xlogy

import omop_plp as plp
from benchmarks.harness import Bench, fresh_folder, show

# Every row trains, so that the local model has as many as the refit.
STUDY = {"table": {"outcome": "y", "id": "id"}, "split": {"test_fraction": 0}}
_FLAGS, _VALUES, _EFFECTS, _ONLY_HERE = 100, 6, 20, 3
_SENDER_ROWS, _TEST_ROWS, _TRUTHS = 8000, 10_000, 10
_SIZES, _EFFECTS_HERE = (300, 1500, 8000), ("the same", "shifted", "unrelated")
_QUIETLY = {"report": False, "quiet": True}


class Truth(NamedTuple):
    """Flags that go with a hidden frailty, and then measured values. The sender does not record the first flags."""

    prevalence: np.ndarray
    effects: np.ndarray
    event_rate: float

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Truth":
        return cls(np.exp(rng.uniform(np.log(0.02), np.log(0.4), _FLAGS)), _effects(rng), 0.1)

    def elsewhere(self, effects: str, rng: np.random.Generator) -> "Truth":
        """Return the truth at another site. Where effects differ, so does the level, and the first flags matter."""
        if effects == "the same":
            return self
        changed = self.effects * rng.normal(1, 0.7, len(self.effects)) if effects == "shifted" else _effects(rng)
        changed[:_ONLY_HERE] = 0.7
        return self._replace(effects=changed, event_rate=0.14)

    def sample(self, rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
        """Return a table, and each row's true risk."""
        frailty = rng.normal(size=(rows, 1))
        flags = rng.random((rows, _FLAGS)) < expit(np.log(self.prevalence) + 0.6 * frailty)
        values = (0.4 * frailty + rng.normal(size=(rows, _VALUES))).round(2)
        table = pd.DataFrame(1 * flags).add_prefix("flag").join(pd.DataFrame(values).add_prefix("value"))
        scores = (table.to_numpy() - np.r_[self.prevalence, np.zeros(_VALUES)]) @ self.effects
        risks = expit(np.log(self.event_rate) + scores)
        return table.assign(id=np.arange(rows), y=1 * (rng.random(rows) < risks)), risks


def _effects(rng: np.random.Generator) -> np.ndarray:
    effects = np.zeros(_FLAGS + _VALUES)
    effects[rng.choice(np.arange(_ONLY_HERE, _FLAGS), _EFFECTS, replace=False)] = rng.normal(0.2, 0.5, _EFFECTS)
    effects[_FLAGS : _FLAGS + _VALUES // 2] = rng.normal(0, 0.35, _VALUES // 2)
    return effects


def against_truth(risks: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Return the expected AUROC, and by how much the expected log-loss exceeds that of the true risks."""
    level = np.unique(risks, return_inverse=True)[1]
    events, others = np.bincount(level, truth), np.bincount(level, 1 - truth)
    auroc = events @ (np.cumsum(others) - others / 2) / (events.sum() * others.sum())
    return float(auroc), float(np.mean(xlogy(truth, truth / risks) + xlogy(1 - truth, (1 - truth) / (1 - risks))))


def scores(seed: int, sizes: Sequence[int], kinds: Sequence[str], folder: Path) -> Iterator[dict[str, object]]:
    """Yield how the received, a local and the refitted model do on new rows, for one truth and each kind of site."""
    rng = np.random.default_rng(seed)
    truth = Truth.drawn(rng)
    sent = truth.sample(_SENDER_ROWS, rng)[0].iloc[:, _ONLY_HERE:]
    received = plp.run(STUDY, {"sender": sent}, folder / "sender", **_QUIETLY)
    for kind in kinds:
        here = truth.elsewhere(kind, rng)
        table, risks = here.sample(_TEST_ROWS, rng)
        new_rows = plp.extract(STUDY, table)
        for rows in sizes:
            site, out = {"here": here.sample(rows, rng)[0]}, folder / f"{kind}-{rows}"
            found = {
                "received": received,
                "local": plp.run(STUDY, site, out / "local", **_QUIETLY),
                "refit": plp.validate(received.folder, site, out / "refit", update="refit", **_QUIETLY),
            }
            for name, results in found.items():
                auroc, excess = against_truth(plp.load_model(results.folder).predict(new_rows), risks)
                yield {"effects": kind, "rows": rows, "model": name, "auroc": auroc, "excess": excess}


def refit(bench: Bench) -> None:
    """AUROC and 1,000 times the excess log-loss, as received, local and refitted. Means over 10 simulated truths."""
    seeds = range(_TRUTHS * bench.seed, _TRUTHS * (bench.seed + 1))
    table = pd.DataFrame(
        row | {"seed": seed} for seed in seeds for row in scores(seed, _SIZES, _EFFECTS_HERE, fresh_folder("refit"))
    )
    for (effects, rows), own in table.groupby(["effects", "rows"], sort=False):
        auroc, excess = (own.pivot(index="seed", columns="model", values=name) for name in ("auroc", "excess"))
        gaps = auroc.refit - auroc[auroc[["received", "local"]].mean().idxmax()]
        means = (f"{auroc[one].mean():.3f}, {1000 * excess[one].mean():.1f}" for one in ("received", "local", "refit"))
        show(f"effects {effects}, {rows:,} rows", f"{'; '.join(means)}; gain {gaps.mean():+.4f} (SE {gaps.sem():.4f})")
