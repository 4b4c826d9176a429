"""Plain tables with a known truth, in the shape of two published data sets that are not public."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.special import expit

from omop_plp.simulate.drift import Drift

_SURGERIES = ["general", "orthopaedic", "urology", "gynaecology", "vascular", "thoracic", "neuro", "plastic", "other"]
_FIRST_DAY, _LAST_DAY = np.array(["2015-01-01", "2019-12-31"], "datetime64[D]").astype(int)
_MEASURES, _HISTORIES, _DEATH_RATE = 20, 12, 0.0204
_PROTEINS, _HARMFUL, _HORIZON, _EVENT_RATE = 200, 10, 4.0, 0.08


def surgery(persons: int, rng: np.random.Generator, drift: Drift) -> pd.DataFrame:
    """Return five years of operations, 2% of them followed by death within 30 days, as in Ke et al. (2024)."""
    day = rng.integers(_FIRST_DAY, _LAST_DAY, persons, endpoint=True)
    sicker = drift.strength(day, "case_mix")
    frailty = rng.normal(size=persons) + 0.25 * sicker
    age = np.clip(np.round(66 + 5 * frailty + rng.normal(0, 9.5, persons) + 2 * sicker), 45, 100)
    kind = rng.choice(len(_SURGERIES), persons, p=(shares := 1 / np.arange(2.0, 11)) / shares.sum())
    emergency = rng.random(persons) < expit(-1.5 + 0.5 * frailty)
    history = rng.random((persons, _HISTORIES)) < expit(np.linspace(-0.5, -3, _HISTORIES) + 0.6 * frailty[:, None])
    measures = np.linspace(0.6, 0, _MEASURES) * frailty[:, None] + rng.normal(size=(persons, _MEASURES))
    score = 0.04 * (age - 66) + 1.1 * emergency + np.linspace(0.5, -0.7, len(_SURGERIES))[kind]
    score += history[:, :5] @ [0.5, 0.4, 0.4, 0.3, 0.3] + measures[:, :6] @ [0.45, 0.35, 0.3, 0.25, 0.2, 0.1]
    score += 0.5 * emergency * (measures[:, 0] > 1) + 0.15 * measures[:, 6] ** 2
    usual = score[sicker == 0] if (sicker == 0).sum() > 100 else score
    level = optimize.brentq(lambda level: expit(level + usual).mean() - _DEATH_RATE, -30, 10)
    risk = drift.risks(day, expit(level + score)[:, None])[:, 0]
    # Half of the measures are skewed, as durations are, and a few are not always taken.
    measures[:, 1::2] = 10 * np.exp(measures[:, 1::2] / 2)
    measures[:, 2:5][rng.random((persons, 3)) < 0.08] = np.nan
    return pd.DataFrame(
        {"id": np.arange(1, persons + 1), "date": day.astype("datetime64[D]"), "died": 1 * (rng.random(persons) < risk)}
        | {"true_risk": risk, "age": age, "sex": rng.choice(["female", "male"], persons)}
        | {"surgery": np.array(_SURGERIES)[kind], "emergency": np.where(emergency, "yes", "no")}
        | {f"history_{number}": 1 * column for number, column in enumerate(history.T, start=1)}
        | {f"measure_{number}": column.round(2) for number, column in enumerate(measures.T, start=1)}
    )


def proteins(persons: int, rng: np.random.Generator, drift: Drift) -> pd.DataFrame:
    """Return correlated protein levels and survival times with proportional hazards.

    As in Datta et al. (2019), 8% have an event seen within four years, and a quarter are lost before then.
    """
    levels = rng.normal(size=(persons, _PROTEINS)) + 0.6 * np.tile(rng.normal(size=(persons, 20)), _PROTEINS // 20)
    relative = np.exp(levels[:, :_HARMFUL] @ np.linspace(0.4, 0.1, _HARMFUL))
    followed = np.minimum(rng.exponential(13, persons), rng.uniform(4.2, 5.5, persons))
    exposure = relative * np.minimum(followed, _HORIZON)
    rate = optimize.brentq(lambda rate: -np.expm1(-rate * exposure).mean() - _EVENT_RATE, 1e-9, 1e3)
    onset = rng.exponential(1 / (rate * relative))
    return pd.DataFrame(
        {"id": np.arange(1, persons + 1), "infarction": 1 * (onset <= followed)}
        | {"years": np.minimum(onset, followed).round(3), "true_risk": -np.expm1(-rate * relative * _HORIZON)}
        | {f"protein_{number}": column.round(3) for number, column in enumerate(levels.T, start=1)}
    )


TABLES: dict[str, Callable[[int, np.random.Generator, Drift], pd.DataFrame]] = {
    "surgery": surgery,
    "proteins": proteins,
}
