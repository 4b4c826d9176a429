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
    """Write synthetic OMOP databases, or plain tables, in which each person's true risk is known.

    Parameters
    ----------
    persons : int
        The number of persons at each site.
    sites : int
        The number of sites.
    out : path
        The folder to write to. No file in it is overwritten.
    seed : int, default 0
        Another seed gives other people.
    table : {"surgery", "proteins"}, optional
        The kind of plain table to write in place of each database.
    drift : {"sudden", "gradual"}, optional
        How the sites change over time. By default they do not.
    drift_in : {"case_mix", "event_rate", "relationship"}, default "case_mix"
        What changes.
    drift_from : date or str, default "2018-01-01"
        The day on which the change begins.
    drift_size : float, default 1
        The size of the change, as a multiple of the usual one. The limit is 2.5.

    Returns
    -------
    list of Path
        The files `site1.duckdb`, `site2.duckdb` and so on. Plain tables end in `.csv`.

    Examples
    --------
    >>> [file.name for file in plp.simulate_sites(100, 2, "tables", table="surgery")]
    ['site1.csv', 'site2.csv']
    """
    from omop_plp.simulate import simulate
    from omop_plp.simulate.drift import Drift

    change = Drift(drift, drift_in, as_date(drift_from, "drift_from"), drift_size)
    return simulate(persons, sites, Path(out), seed, change, table)
