"""Runs a small study on simulated sites."""

from pathlib import Path

from omop_plp._utils import bundled
from omop_plp._utils.files import PathLike, scratch_in
from omop_plp._utils.progress import narrating
from omop_plp.results.folder import Results
from omop_plp.workflows.run import run
from omop_plp.workflows.simulate_sites import simulate_sites

_DEMO_PERSONS = 6_000


def demo(out: PathLike = "demo", *, quiet: bool = False) -> Results:
    """Simulate two sites, and run a small version of the study of Yang et al. (2024) on them.

    Parameters
    ----------
    out : path, default "demo"
        The folder for the sites, the results and the report.
    quiet : bool, default False
        Whether to show only warnings, and no progress.

    Returns
    -------
    Results
        The finished folder.

    Examples
    --------
    >>> results = plp.demo("demo")  # doctest: +SKIP
    """
    folder = Path(out) / "sites"
    sites = {name: folder / f"{name}.duckdb" for name in ("site1", "site2")}
    if not folder.exists():
        # The folder gets its name once both sites are complete, so that an interrupted demo can be run again.
        with narrating(quiet), scratch_in(folder.parent) as scratch:
            simulate_sites(_DEMO_PERSONS, len(sites), Path(scratch) / "sites")
            (Path(scratch) / "sites").rename(folder)
    return run(bundled.STUDIES / "demo.yaml", sites, out, quiet=quiet)
