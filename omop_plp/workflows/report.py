"""Writes the report, or one of its plots, from results folders and exports."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from omop_plp._utils.errors import InputError
from omop_plp._utils.files import PathLike, record_written, replacing, require_replaceable, starts_with
from omop_plp._utils.hashing import text_checksum
from omop_plp.results.folder import LOCAL_REPORT, REPORT, REPORTS
from omop_plp.workflows.gathering import Gathering, Source
from omop_plp.workflows.runner.folder import WRITTEN
from omop_plp.workflows.runner.store import Store

if TYPE_CHECKING:
    from omop_plp.results.report.plots import Plot


_REPORT_MARK, _REPORT_VERSION = "report.json", 1


def write_report(
    sources: Source | Sequence[Source], out: PathLike, *, min_cell_count: int | None = None, exact: bool = False
) -> Path:
    """Write one report over any number of sites, with its tables beside it as CSV files.

    Every file may be shared, unless `exact` adds `report-local.html`.

    Parameters
    ----------
    sources : Results, path or list of these
        Results folders, and exports from other sites.
    out : path
        The folder to write to.
    min_cell_count : int, optional
        The smallest count of people that may leave the site. By default it is the site file's, or 10.
    exact : bool, default False
        Whether to write `report-local.html` too. It gives the figures of results folders exactly, so it stays at the
        site. If `out` is itself a results folder, which stays at the site anyway, it is written without asking.

    Returns
    -------
    Path
        The file `report.html`, which may be shared.

    Examples
    --------
    >>> plp.write_report("results", "report").name
    'report.html'
    """
    from omop_plp.results.report.packing import table_file
    from omop_plp.results.report.page import OPENING, render, report_tables

    gathering, folder = _gathering(sources, min_cell_count, exact), Path(out)
    is_of_a_run = (folder / "run.json").exists()
    tables = report_tables(shared := gathering.shared)
    files = {REPORT: render(shared, tables).encode()}
    if exact or (is_of_a_run and gathering.has_folders):
        files[LOCAL_REPORT] = render(gathering.local()).encode()
    # A results folder keeps its own exact tables.
    if not is_of_a_run:
        files |= {f"{name}.csv": table_file(table) for name, table in tables.items()}
        about = {"format": "omop-plp report", "version": _REPORT_VERSION, **shared.about.model_dump()}
        files = {_REPORT_MARK: json.dumps(about, indent=1).encode()} | files
    files = {name: content for name, content in files.items() if not _holds(folder / name, content)}
    for name in REPORTS:
        if name in files and _is_the_runs(folder / name):
            record_written(folder / name)
    # An earlier exact report would make the folder unsafe to send, and may no longer match the one beside it.
    outdated = [] if exact or is_of_a_run else [LOCAL_REPORT]
    # All are checked before the first is written, so that a refusal changes nothing.
    for name in (*files, *outdated):
        require_replaceable(folder / name)
    for name in outdated:
        (folder / name).unlink(missing_ok=True)
    for name, content in files.items():
        with replacing(folder / name, starts_with(OPENING if name in REPORTS else "")) as partial:
            partial.write_bytes(content)
    return folder / REPORT


def _gathering(sources: Source | Sequence[Source], min_cell_count: int | None, exact: bool) -> Gathering:
    gathering = Gathering(sources, min_cell_count)
    if exact and not gathering.has_folders:
        raise InputError("An export has no exact figures. Give a results folder, or leave out 'exact'.")
    return gathering


def _is_the_runs(report: Path) -> bool:
    """Return whether a run wrote this report into its results folder, and it is unchanged."""
    written = Store(report.parent / ".store").record(WRITTEN) or {}
    return report.is_file() and text_checksum(report.read_bytes()) in written.get(report.name, ())


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def plot(
    sources: Source | Sequence[Source],
    name: str,
    *,
    min_cell_count: int | None = None,
    exact: bool = False,
    **where: str,
) -> "Plot":
    """Return one of the report's plots, for a notebook or a paper. By default it may be shared.

    Parameters
    ----------
    sources : Results, path or list of these
        Results folders, and exports from other sites.
    name : str
        The plot, such as `roc` or `calibration`.
    min_cell_count : int, optional
        The smallest count of people that may leave the site. By default it is the site file's, or 10.
    exact : bool, default False
        Whether to draw the results folders' exact figures. Such a plot must stay at the site, and says so.
    **where : str
        The model to show, if there are several, as in `learner="lasso"`. The figures `flow` and `table_one` are
        picked by `database`, `target`, `outcome` and `population`.

    Returns
    -------
    Plot
        It shows itself in a notebook, and its method `save` writes it to a file.

    Examples
    --------
    >>> calibration = plp.plot("results", "calibration", learner="lasso")
    >>> saved = calibration.save("calibration.html")
    """
    from omop_plp.results.report.page import report_tables
    from omop_plp.results.report.plots import Plot

    gathering = _gathering(sources, min_cell_count, exact)
    found = Plot.of(report_tables(gathering.local() if exact else gathering.shared), name, where)
    return found.noted("Exact figures: this plot stays at the site." if exact else "Drawn from rounded figures.")
