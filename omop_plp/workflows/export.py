"""Writes results as aggregates that may leave the site."""

from collections.abc import Sequence
from pathlib import Path

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.files import PathLike, require_ending, require_replaceable
from omop_plp.results.folder import Results
from omop_plp.study.model_key import ModelKey
from omop_plp.workflows.gathering import Source, gathered, paths_of

FORMATS = ("omop-plp", "ohdsi")


def export(
    results: Source | Sequence[Source], to: PathLike, *, format: str = "omop-plp", min_cell_count: int | None = None
) -> list[str]:
    """Write results as aggregates that are safe to send.

    Parameters
    ----------
    results : Results, path or list of these
        This site's results folders.
    to : path
        The zip file to write.
    format : {"omop-plp", "ohdsi"}, default "omop-plp"
        With "ohdsi", the zip holds PatientLevelPrediction's results tables, and the linear models as its folders.
    min_cell_count : int, optional
        The smallest count of people that may leave the site. By default it is the site file's, or 10.

    Returns
    -------
    list of str
        A sentence for each kind of figure that was withheld.

    Examples
    --------
    >>> withheld = plp.export("results", "north-export.zip")
    >>> left_out = plp.export("results", "north-ohdsi.zip", format="ohdsi")
    """
    from omop_plp.results.sharing.export import write_export

    if format not in FORMATS:
        raise InputError(f"There is no export format '{format}'. {suggest(format, FORMATS)}")
    require_ending(Path(to), (".zip", ""), "Give FILE.zip.")
    require_replaceable(Path(to), sources := paths_of(results))
    shared = gathered(results, min_cell_count)
    if format == "ohdsi":
        from omop_plp.interop.results_model.export import write_results_model

        return write_results_model(shared, _model_files(sources), Path(to))
    write_export(shared, Path(to))
    return shared.about.withheld


def _model_files(sources: Sequence[Path]) -> dict[ModelKey, Path]:
    """Return the file of each model that was developed in these results. An export has none."""
    folders = [Results(one) for one in sources if one.is_dir()]
    return {
        ModelKey.of(row): results.folder / row["file"]
        for results in folders
        if results.about.command == "run"
        for row in results.records("models")
        if row["file"]
    }
