"""report.html: one file that needs no network and runs no script."""

from pathlib import Path

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from omop_plp.report import wording
from omop_plp.report.analyses import analyses_of
from omop_plp.report.curves import MOST_GROUPS, curves_of
from omop_plp.report.figures import Artist
from omop_plp.report.problems import problems_of
from omop_plp.report.sampling import effects_of
from omop_plp.results import Results

_MOST_OPEN_SECTIONS = 4


def render(results: Results) -> str:
    study = yaml.safe_load((results.folder / "resolved_study.yaml").read_bytes())
    analyses = analyses_of(results)
    models = [model for analysis in analyses for model in analysis.models]
    page = _environment().get_template("page.html")
    return page.render(
        run=results.run,
        study=study,
        analyses=analyses,
        models=models,
        problems=problems_of(results),
        notes=results.records("notes"),
        effects=effects_of(analyses),
        curves=curves_of(results, analyses),
        most_groups=MOST_GROUPS,
        artist=Artist(model.sampler for model in models),
        is_open=len(analyses) <= _MOST_OPEN_SECTIONS,
    )


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(wording.FILTERS)
    return environment
