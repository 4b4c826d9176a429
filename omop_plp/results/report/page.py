"""Writes a report as one file that needs no network. It holds nothing but the aggregates that it is given."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Environment
from markupsafe import Markup

from omop_plp._utils.grouping import grouped
from omop_plp._utils.html import html_templates
from omop_plp.evaluation.across_models.choosing import choice_tables
from omop_plp.evaluation.across_models.paired import CLEAR_Q, paired_tables
from omop_plp.evaluation.across_models.ranking import ranking_tables
from omop_plp.evaluation.across_models.sampling import choice_of, sampling_tables
from omop_plp.evaluation.across_models.sizes import with_full_models
from omop_plp.results.report import checklists, existing, methods, over_time, overview, problems, verdicts, wording
from omop_plp.results.report.across_sites import listed_models, of_single_sites
from omop_plp.results.report.best import best_by_outcome, latest_aurocs, outcomes_with_withheld_rivals
from omop_plp.results.report.choice import choices_of, overall
from omop_plp.results.report.horizons import horizon_table
from omop_plp.results.report.links import link_to
from omop_plp.results.report.model_notes import model_notes, problem_note
from omop_plp.results.report.omissions import with_ids_of_unnamed, with_omissions
from omop_plp.results.report.packing import packed_tables
from omop_plp.results.report.participants import participant_tables
from omop_plp.results.report.plots import plots_with_data
from omop_plp.results.report.plots.drawing import drawing_script
from omop_plp.results.report.ranges import with_ranges
from omop_plp.results.report.sample_sizes import sample_sizes
from omop_plp.results.report.skipped import skipped_tasks
from omop_plp.results.report.table_one_folds import table_one_folds
from omop_plp.results.report.work import Work
from omop_plp.results.sharing.aggregates import Aggregates
from omop_plp.results.tables import POPULATION

OPENING = "<!DOCTYPE html>\n<!-- Written by omop-plp. -->"
# The derived tables of which the page reads one model's rows, or one population's.
_READ_IN_PARTS = {"paired_tests", "existing_curves", "flow", "table_one_printed"}
_READ_IN_PARTS |= {"horizons", "flagging", "missing_curves", "calibration_groups"}


def report_tables(shared: Aggregates) -> dict[str, pd.DataFrame]:
    """Return the shared tables, and those that the report works out from them."""
    tables = with_ranges(shared.tables | paired_tables(shared.tables["pairs"]), shared.study.evaluation.thresholds)
    of_sites = of_single_sites(tables, shared.about.databases)
    step = np.max(tables["metrics"].rounded_to.to_numpy(), initial=0)
    derived = sampling_tables(of_sites) | ranking_tables(of_sites) | choice_tables(tables, shared.about.databases)
    derived["comparison_summary"] = tables["comparison_summary"]
    derived = {name: table.assign(rounded_to=step) for name, table in derived.items()}
    derived["model_sizes"] = with_full_models(tables["model_sizes"], tables["metrics"])
    derived["horizons"] = horizon_table(shared.study, tables["models"])
    tables = tables | derived | over_time.remedy_tables(of_sites) | participant_tables(tables) | with_omissions(tables)
    tables["existing_curves"] = existing.existing_curves(tables)
    # The tables `flagging` and `calibration_groups` hold these.
    return {
        name: with_ids_of_unnamed(table) for name, table in tables.items() if name not in ("thresholds", "calibration")
    }


def render(shared: Aggregates, tables: dict[str, pd.DataFrame] | None = None) -> str:
    """Return the page. A caller that already has the `report_tables` can give them."""
    with ThreadPoolExecutor(1) as helper:
        library = helper.submit(drawing_script)
        study, tables = shared.study, tables or report_tables(shared)
        names, by_key = wording.ProblemNames(study.problems), overview.models_of(tables)
        models = listed_models(by_key, tables["left_out"], shared.about.databases)
        models.sort(key=lambda one: names.number(one.key))
        leaders, choice = overview.leaders_of(models), choice_of(tables["sampler_choices"])
        said, population_of = methods.methods_of(work := Work(shared)), attrgetter(*POPULATION)
        steps = grouped(tables["attrition"].itertuples(), population_of)
        context = {
            "about": shared.about,
            "is_local": bool(shared.exact_at),
            "rounded_at": _rounded_at(shared),
            "names": names,
            "study": study,
            "problems": problems,
            "tables": tables,
            "models": models,
            "leaders": leaders,
            "best": best_by_outcome(models, leaders, choices := choices_of(tables)),
            "has_withheld_rivals": outcomes_with_withheld_rivals(models),
            "by_key": by_key,
            "choices": choices,
            "chosen": overall(choices, len({key.problem for key in by_key})) if choices else "",
            "grids": overview.grids_of(models),
            "comparisons": overview.comparisons_of(tables["comparisons"], by_key),
            "has_existing": work.is_evaluated and any(one.is_existing for one in models),
            "compared_with_existing": existing.compared_populations(tables),
            "clear_q": CLEAR_Q,
            "populations": [(row, steps[population_of(row)]) for row in tables["populations"].itertuples()],
            "table_one_folds": table_one_folds(tables, names),
            "verdicts": verdicts,
            "verdict": verdicts.sampling(tables["sampling_changes"], choice, len(tables["sampling_ranks"]) > 0),
            "choice": choice,
            "latest": latest_aurocs(tables["periods"]),
            "monitored": over_time.monitored(tables, by_key),
            "skipped": skipped_tasks(tables["skipped"], names),
            "has_external": shared.has_external,
            "only_validated": set(tables["metrics"].split) == {"external"},
            "is_evaluated": work.is_evaluated,
            "work": work,
            "said": said,
            "model_notes": model_notes(work, list(by_key.values())),
            "tripod": checklists.tripod_items(said, work),
            "probast": checklists.probast_parts(said, work),
            "sizes": sample_sizes(work, leaders),
            "plots": plots_with_data(tables),
            "problem_list": {
                "parts": names.parts,
                "links": [link_to(key) for key in by_key],
                "problems": [problem_note(work, one) for one in study.problems],
            },
            "packed": packed_tables(tables, {*shared.tables, *_READ_IN_PARTS}),
        }
        return OPENING + _environment().get_template("page.html").render(context, library=Markup(library.result()))


def _rounded_at(shared: Aggregates) -> dict[str, int]:
    """Return the databases that have rounded figures, with the step of their counts."""
    populations = shared.tables["populations"]
    have_both = set(populations.database[populations.rounded_to > 0])
    steps = shared.about.min_cell_count
    return {name: steps[name] for name in shared.about.databases if name not in shared.exact_at or name in have_both}


@cache
def _environment() -> Environment:
    environment = html_templates(Path(__file__).parent / "templates")
    environment.filters.update(wording.FILTERS, link_to=link_to)
    environment.tests["known"] = pd.notna
    return environment
