"""Writes synthetic sites."""

from datetime import date
from pathlib import Path

from omop_plp._utils.files import PathLike
from omop_plp._utils.periods import as_date


def simulate_sites(
    persons: int,
    sites: int,
    out: PathLike,
    seed: int = 0,
    *,
    table: str | None = None,
    drift: str | None = None,
    drift_in: str = "case_mix",
    drift_from: date | str = "2018-01-01",
    drift_size: float = 1.0,
) -> list[Path]:
    """Write `site1.duckdb` and so on: synthetic OMOP databases with a known true risk.

    With `table`, which is `surgery` or `proteins`, they are plain tables: `site1.csv` and so on.
    `drift` is `sudden` or `gradual`, and `drift_in` is `case_mix`, `event_rate` or `relationship`.
    """
    from omop_plp.simulate import simulate
    from omop_plp.simulate.drift import Drift

    change = Drift(drift, drift_in, as_date(drift_from, "drift_from"), drift_size)
    return simulate(persons, sites, Path(out), seed, change, table)
