"""The one gate between a site's results and anything that leaves it.

There is one rule. Every count is rounded to a multiple of the minimum, and every other figure either comes from the
rounded counts or has only the digits that its standard error warrants. What rests on a small cell is left out.
"""

from typing import Any

import numpy as np
import pandas as pd

from omop_plp.results.about import SharedAbout
from omop_plp.results.folder import Results
from omop_plp.results.sharing.aggregates import SHARED, Aggregates
from omop_plp.results.sharing.disclosure import (
    by_subgroup,
    characteristics,
    models,
    monitoring,
    participants,
    performance,
    refits,
    small_models,
)
from omop_plp.results.sharing.disclosure.gate import Gate
from omop_plp.results.tables import TABLES
from omop_plp.study.model_key import MODEL, PROBLEM, ModelKey, ProblemKey
from omop_plp.study.reading import read_stored_study
from omop_plp.study.stored_formats import FORMAT_VERSION


def release(results: Results, minimum: int | None = None) -> Aggregates:
    """Return the results as they may leave the site. Each shared table is made by the function of its name."""
    gate, tables = Gate(results, results.study, results.minimum(minimum)), {}
    rules = vars(models) | vars(monitoring) | vars(participants) | vars(performance) | vars(small_models)
    rules |= vars(by_subgroup) | vars(characteristics) | vars(refits)
    with np.errstate(all="ignore"):
        for name, (columns, _) in SHARED.items():
            # Most studies fill few of the tables, and a rule takes as long for no rows as for a hundred.
            is_empty = name in TABLES and results.table(name).empty
            table = pd.DataFrame(columns=list(columns)) if is_empty else rules[name](gate)
            tables[name] = table[list(columns)].astype(columns).reset_index(drop=True)
    about = SharedAbout.model_validate(
        dict(results.about)
        | {"min_cell_count": dict.fromkeys(results.about.databases, gate.minimum)}
        | {"withheld": _withheld(gate, tables["importance"])}
    )
    study = read_stored_study(_without_files(gate.study.resolved()), FORMAT_VERSION, "The study")
    return Aggregates(study, about, tables)


def _withheld(gate: Gate, importance: pd.DataFrame) -> list[str]:
    hidden = gate.evaluations.query("is_hidden").groupby(["evaluated_on", *PROBLEM], sort=False).split.unique()
    lines = [
        f"{ProblemKey(*problem)} in {database}: metrics and curves that could reveal a small count are withheld "
        f"({', '.join(splits)})."
        for (database, *problem), splits in hidden.items()
    ]
    every, shown = (
        {*table[list(MODEL)].drop_duplicates().itertuples(index=False)}
        for table in (gate.results.table("importance"), importance)
    )
    return lines + [
        f"{ModelKey(*key)}: its covariates are not listed, since a part of it rests on too few people."
        for key in sorted(every - shown)
    ]


def _without_files(settings: Any) -> Any:
    """Return the settings without the name and checksum of any file of cohort rows, which are local."""
    if isinstance(settings, dict):
        return (
            {"file": "a local file"}
            if "sha256" in settings
            else {key: _without_files(one) for key, one in settings.items()}
        )
    return list(map(_without_files, settings)) if isinstance(settings, list) else settings
