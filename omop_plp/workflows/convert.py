"""Writes a model in another tool's form."""

from dataclasses import replace
from pathlib import Path

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.files import PathLike, replacing, require_ending, starts_with
from omop_plp._utils.rounding import checked_minimum
from omop_plp.models.predictors import Published
from omop_plp.omop.database.site import Location, Site, locate
from omop_plp.results.sharing.package import reason_to_withhold
from omop_plp.workflows import receiving
from omop_plp.workflows.load_model import ModelLike, as_model
from omop_plp.workflows.load_study import StudyLike


def convert(
    model: ModelLike,
    to: PathLike,
    *,
    dialect: str = "postgresql",
    site: Location | None = None,
    study: StudyLike | None = None,
    allow_sql: str | None = None,
    min_cell_count: int | None = None,
) -> Path:
    """Write a linear model or a points score as a calculator, an equation, a script or a model for R.

    Parameters
    ----------
    model : Model or path
        The model.
    to : path
        An `.html` file for a calculator with a chart to print, a `.csv` file for the whole equation, a `.sql` file for
        a scoring script, or a name without an ending for a PatientLevelPrediction folder.
    dialect : {"postgresql", "duckdb"}, default "postgresql"
        The script's dialect.
    site : path or Site, optional
        The site whose schemas the script names.
    study : path, dict or Study, optional
        A study whose cohorts replace the model's own.
    allow_sql : str, optional
        The code by which you agree to run SQL that came in a package or a model. The error that shows the SQL gives it.
    min_cell_count : int, optional
        The smallest count of people that may leave the site. By default it is the site file's, or 10.

    Returns
    -------
    Path
        What was written.

    Examples
    --------
    >>> plp.convert("results", "score.sql", dialect="duckdb").name
    'score.sql'
    """
    from omop_plp.interop import equation
    from omop_plp.interop.calculator import page
    from omop_plp.interop.r_models.writing import write_r_model
    from omop_plp.interop.sql_script import DIALECTS, OPENING, scoring_script

    advice = "Give FILE.html for a calculator, FILE.csv for the equation, FILE.sql for a script, or no ending for R."
    require_ending(Path(to), (".html", ".csv", ".sql", ""), advice)
    loaded, path, located = as_model(model), Path(to), locate(site) if site else Site(location=".")
    if reason := reason_to_withhold(loaded.development, checked_minimum(min_cell_count, located.min_cell_count)):
        raise InputError(f"This model is withheld: {reason}. If your site approves, give a lower --min-cell-count.")
    for_people = {".html": (page.calculator_page, page.OPENING), ".csv": (equation.equation_csv, equation.OPENING)}
    if path.suffix.lower() in for_people:
        if loaded.design.problem.is_unstated:
            (problem,) = receiving.study_for(loaded, study, allow_sql).problems
            design = loaded.design.model_copy(update={"problem": problem})
            loaded = replace(loaded, key=loaded.key._replace(**problem.key._asdict()), design=design)
        elif study is not None:
            raise InputError("A calculator or an equation is for the model's own cohorts. Leave out the study.")
        write, opening = for_people[path.suffix.lower()]
        content = write(loaded)
        with replacing(path, starts_with(opening)) as partial:
            partial.write_bytes(content)
        return path
    if isinstance(loaded.predictor, Published):
        raise InputError(
            "A published model cannot be converted to SQL or for R. Give FILE.html or FILE.csv, or use 'predict'."
        )
    if not loaded.study.cohort_problems or loaded.standardising:
        raise InputError(
            "A model of a plain table, or one that standardises, cannot be converted to SQL or for R. Use 'predict'."
        )
    if path.suffix.lower() != ".sql":
        write_r_model(loaded, receiving.study_for(loaded, study, allow_sql).cohort_problems[0], path)
        return path
    if dialect not in DIALECTS:
        raise InputError(f"A script cannot be written for '{dialect}'. {suggest(dialect, DIALECTS)}")
    (asked,) = receiving.scoring_study(loaded, study, allow_sql).cohort_problems
    with replacing(path, starts_with(OPENING)) as partial:
        partial.write_text(scoring_script(loaded, asked, located, dialect), encoding="utf-8", newline="")
    return path
