"""Each plot as a Vega-Lite specification over named tables. The report draws them in the browser, and `Plot` draws the
same ones in Python."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import wrap

import pandas as pd

from omop_plp._utils.errors import InputError, suggest
from omop_plp.results.report import existing
from omop_plp.results.report.plots import of_a_model, of_a_population, of_a_study
from omop_plp.results.report.plots.at_the_horizon import with_horizon
from omop_plp.results.report.plots.drawing import ENDINGS, drawn
from omop_plp.results.report.plots.parts import Spec
from omop_plp.results.tables import POPULATION
from omop_plp.study.cohort import json_values
from omop_plp.study.model_key import MODEL, PROBLEM, described

PLOTS = {name: with_horizon(name, spec) for name, spec in of_a_model.PLOTS.items()}
PLOTS |= of_a_population.PLOTS | of_a_study.PLOTS


def tables_of(spec: Spec) -> list[str]:
    return list(dict.fromkeys(json_values(spec["layer"], "name")))


def plots_with_data(tables: Mapping[str, pd.DataFrame]) -> dict[str, Spec]:
    """Return the specification and the tables of each plot whose first table has rows."""
    plots: dict[str, Spec] = {name: {"spec": spec, "tables": tables_of(spec)} for name, spec in PLOTS.items()}
    return {name: plot for name, plot in plots.items() if len(tables[plot["tables"][0]])}


def _of_database(table: pd.DataFrame, name: str) -> pd.DataFrame:
    if name not in set(table.database):
        raise InputError(
            f"No existing model has a curve in the database '{name}'. {suggest(name, set(table.database))}"
        )
    return table[table.database == name]


def _of_a_population(
    tables: Mapping[str, pd.DataFrame], name: str, where: Mapping[str, str]
) -> tuple[dict[str, object], str]:
    """Return a figure's data, and the name of its population.

    Table 1 sets the databases side by side. Without a choice, both figures take the first covariate set.
    """
    chosen, (table,) = tables["populations"][list(POPULATION)], tables_of(PLOTS[name])
    for key, value in where.items():
        if key not in POPULATION:
            raise InputError(
                f"This figure is of a population, so it cannot be picked by '{key}'. {suggest(key, POPULATION)}"
            )
        if value not in set(chosen[key]):
            raise InputError(f"No population has the {key} '{value}'. {suggest(value, set(chosen[key]))}")
        chosen = chosen[chosen[key] == value]
    free = ("covariate_set", "database") if name == "table_one" else ("covariate_set",)
    if keys := [f"{key}='{chosen[key].iloc[0]}'" for key in chosen if key not in free and chosen[key].nunique() > 1]:
        raise InputError(f"This figure is of one population, and several match. Pick one, as in {', '.join(keys)}.")
    rows = tables[table].merge(chosen[chosen.covariate_set == chosen.covariate_set.iloc[0]])
    subject = f"{described(chosen.iloc[0].to_dict(), PROBLEM)} in {', '.join(chosen.database.unique())}"
    return {table: json.loads(rows.to_json(orient="records"))}, subject


@dataclass(frozen=True)
class Plot:
    """It shows in a notebook. `spec` is Vega-Lite, with its data."""

    spec: Spec = field(repr=False)

    @classmethod
    def of(cls, tables: Mapping[str, pd.DataFrame], name: str, where: Mapping[str, str]) -> "Plot":
        if name not in PLOTS:
            raise InputError(f"There is no plot '{name}'. {suggest(name, PLOTS)}")
        if name in of_a_population.PLOTS:
            return cls._titled(name, *_of_a_population(tables, name, where))
        models, picked = tables["models"], list(where.values())
        if name == existing.PLOT and "database" in where:
            tables = {**tables, "existing_curves": _of_database(tables["existing_curves"], where["database"])}
            where = {key: value for key, value in where.items() if key != "database"}
        for key, value in where.items():
            if key not in MODEL:
                raise InputError(f"A model cannot be picked by '{key}'. {suggest(key, MODEL)}")
            if value not in set(models[key]):
                raise InputError(f"No model has the {key} '{value}'. {suggest(value, set(models[key]))}")
            models = models[models[key] == value]
        if len(models) > 1 and name in of_a_model.PLOTS:
            keys = [f"{key}='{models[key].iloc[0]}'" for key in MODEL if models[key].nunique() > 1]
            raise InputError(f"This plot is of one model, and {len(models)} match. Pick one, as in {', '.join(keys)}.")
        if name == existing.PLOT:
            own = tables["existing_curves"].merge(models[list(MODEL)])
            if keys := [f"{key}='{own[key].iloc[0]}'" for key in POPULATION if own[key].nunique() > 1]:
                raise InputError(f"This plot is of one population. Pick one, as in {', '.join(keys)}.")
        for key in (key for table in tables_of(PLOTS[name]) for key in where if key not in tables[table]):
            raise InputError(f"This plot is of medians or ranks over every {key}, so it cannot be picked by one.")
        datasets, reasons = {}, []
        for table in tables_of(PLOTS[name]):
            keys = [key for key in MODEL if key in tables[table]]
            rows = tables[table].merge(models[keys].drop_duplicates())
            if table == "curves":
                rows, missing = rows[rows.is_drawn], tables["missing_curves"].merge(models[keys])
                reasons = [f"{row.evaluated_on}: {row.reason}" for row in missing.itertuples()]
            datasets[table] = json.loads(rows.to_json(orient="records"))
        is_of_one_model = name in of_a_model.PLOTS and len(models) == 1
        subject = described(models.iloc[0].to_dict()) if is_of_one_model else ", ".join(picked)
        return cls._titled(name, datasets, subject).noted(*reasons)

    @classmethod
    def _titled(cls, name: str, datasets: Mapping[str, object], subject: str) -> "Plot":
        title = {"text": PLOTS[name]["title"], "subtitle": wrap(subject, 55) or ""}
        return cls(PLOTS[name] | {"title": title, "datasets": datasets})

    def noted(self, *notes: str) -> "Plot":
        """Return the plot with these notes under its title."""
        title, lines = self.spec["title"], [line for note in notes for line in wrap(note, 55)]
        return Plot(self.spec | {"title": title | {"subtitle": [*title["subtitle"], *lines] or ""}})

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the plot as SVG, PDF, PNG or a web page, by the name's ending, and return the file's path."""
        file = Path(path)
        if (ending := file.suffix.lower()) not in ENDINGS:
            raise InputError(f"Cannot tell what to save {file} as. End its name in {', '.join(ENDINGS)}.")
        file.write_bytes(drawn(self.spec, ending))
        return file

    def _repr_svg_(self) -> str:
        return drawn(self.spec, ".svg").decode()
