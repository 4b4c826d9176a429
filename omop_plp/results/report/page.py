"""report.html: one file that needs no network. It is made from aggregates alone, so it may leave a site."""

import base64
import gzip
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from omop_plp._utils.rounding import significant
from omop_plp._utils.spreadsheets import frame_to_csv
from omop_plp.results.report import checklists, methods, over_time, overview, ranking, sampling, wording
from omop_plp.results.report.plots import PLOTS, tables_of
from omop_plp.results.report.plots.drawing import drawing_script
from omop_plp.results.report.problems import problems_of
from omop_plp.results.sharing.aggregates import Aggregates
from omop_plp.results.tables import POPULATION
from omop_plp.study.model_key import MODEL

OPENING = "<!DOCTYPE html>\n<!-- Written by omop-plp. -->"


def report_tables(shared: Aggregates) -> dict[str, pd.DataFrame]:
    tables = shared.tables
    return tables | sampling.sampling_tables(tables) | ranking.ranking_tables(tables) | over_time.remedy_tables(tables)


def render(shared: Aggregates) -> str:
    with ThreadPoolExecutor(1) as helper:
        library = helper.submit(drawing_script)
        tables = report_tables(shared)
        models, said = overview.models_of(tables), methods.sentences_of(shared)
        leaders, choice = overview.leaders_of(models), sampling.choice_of(tables["sampler_choices"])
        context = {
            "about": shared.about,
            "study": (study := methods.as_written(shared.study)),
            "tables": tables,
            "population_key": list(POPULATION),
            "key_of": attrgetter(*POPULATION),
            "models": models,
            "leaders": leaders,
            "grids": overview.grids_of(models),
            "trust": overview.trust(leaders),
            "reach": overview.reach(leaders),
            "verdict": sampling.verdict(tables["sampling_changes"], choice, len(tables["sampling_ranks"]) > 0),
            "choice": choice,
            "ranking": ranking.verdict(tables["sampling_ranks"]),
            "watched": over_time.watched(tables["periods"], models),
            "problems": problems_of(tables["skipped"]),
            "has_external": bool((tables["metrics"].split == "external").any()),
            "is_evaluated": len(tables["metrics"]) > 0 or not len(tables["periods"]),
            "said": said,
            "tripod": checklists.tripod_items(said, tables),
            "probast": checklists.probast_items(said, study),
            "sizes": checklists.sample_sizes(tables["populations"], leaders),
            "plots": {name: {"spec": spec, "tables": tables_of(spec)} for name, spec in PLOTS.items()},
            "packed": {name: _packed(name, tables, name not in shared.tables) for name in tables},
        }
        page = _environment().get_template("page.html")
        return OPENING + page.render(context, library=Markup(library.result()))


def _packed(name: str, tables: dict[str, pd.DataFrame], is_of_all: bool) -> dict[str, Any]:
    """A table as compressed CSV. Each line starts with the number of its model or population, and those of one number
    are adjacent, so that the page can read one model's rows without parsing the rest."""
    table, part = tables[name], np.zeros(len(tables[name]), int)
    for owner, keys in (("models", list(MODEL)), ("populations", list(POPULATION))):
        if set(keys) <= set(table) and not is_of_all:
            part = pd.MultiIndex.from_frame(tables[owner][keys]).get_indexer(pd.MultiIndex.from_frame(table[keys]))
    floats = table.select_dtypes(float)
    # Short numbers are quicker to write and to pack.
    short = table.assign(**{column: significant(floats[column], 6) for column in floats})
    if "name" in table or "item" in table:
        short = short.replace({"name": r"[\r\n]", "item": r"[\r\n]"}, " ", regex=True)
    short.insert(0, "part", part)
    text = frame_to_csv(short.sort_values("part", kind="stable"))
    numbers = [column for column in table.select_dtypes("number") if column != "covariate_id"]
    return {"numbers": numbers, "content": base64.b64encode(gzip.compress(text, 3, mtime=0)).decode()}


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(wording.FILTERS)
    environment.tests["known"] = pd.notna
    return environment
