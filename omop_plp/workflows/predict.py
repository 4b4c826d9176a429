"""Gives each entry of a target cohort a risk, or the reason why the model does not apply to it."""

import logging
from collections import Counter
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from omop_plp._utils.arrays import distinct_count
from omop_plp._utils.cores import available_cores
from omop_plp._utils.errors import InputError
from omop_plp._utils.files import PathLike, replacing, require_ending, require_replaceable, starts_with
from omop_plp._utils.periods import as_date
from omop_plp._utils.progress import narrating
from omop_plp._utils.spreadsheets import frame_to_csv
from omop_plp.data.dataset import Dataset, frame
from omop_plp.evaluation.calibration import expit
from omop_plp.interop.entry_rules import EntryRules
from omop_plp.models.drift.applicability import Applicability
from omop_plp.models.explaining import main_contributions
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.site import Location, Site, locate
from omop_plp.omop.extraction import read_datasets, target_rows
from omop_plp.study.settings import Entries
from omop_plp.study.study import Study
from omop_plp.workflows import receiving
from omop_plp.workflows.extract import extract_datasets
from omop_plp.workflows.load_model import ModelLike, as_model
from omop_plp.workflows.load_study import StudyLike

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


class _Days(NamedTuple):
    first: date
    last: date

    def include(self, index_days: np.ndarray) -> np.ndarray:
        days = index_days.astype("datetime64[D]")
        return (days >= np.datetime64(self.first)) & (days <= np.datetime64(self.last))


class _Selection(NamedTuple):
    """The entries that were asked for."""

    rows: "pd.DataFrame"
    reasons: np.ndarray  # for each entry, the rule that excludes it, or None
    data: Dataset | None  # None if every entry is excluded
    data_rows: np.ndarray  # the row of `data` for each entry without a reason


def predict(
    model: ModelLike,
    database: Location,
    out: PathLike | None = None,
    *,
    explain: int = 0,
    since: date | str | None = None,
    until: date | str | None = None,
    study: StudyLike | None = None,
    allow_sql: str | None = None,
    quiet: bool = False,
) -> "pd.DataFrame":
    """Give each entry of the target cohort a risk, or the reason why the model does not apply to it.

    No follow-up is needed, and a plain table needs no outcome column.

    Parameters
    ----------
    model : Model or path
        The model. To pick one of several in a folder or a package, use `load_model`.
    database : path, str, Site or DataFrame
        A DuckDB file, a folder or zip of OMOP tables, a database URL, a site file, or a plain table.
    out : path, optional
        A CSV file to write the table to. It holds patient data.
    explain : int, default 0
        The number of each person's main covariates to add, with what each adds to the log-odds.
    since, until : date or str, optional
        The first and the last day of the entries to score.
    study : path, dict or Study, optional
        A study whose cohorts replace the model's own, as do the population rules that it states.
    allow_sql : str, optional
        The code by which you agree to run SQL that came in a package or a model. The error that shows the SQL gives it.
    quiet : bool, default False
        Whether to show only warnings, and no progress.

    Returns
    -------
    DataFrame
        A row for each entry, with either a `risk` or a `reason`. Its `attrs["drifted"]` lists the inputs that differ
        from the model's development data.

    Examples
    --------
    >>> risks = plp.predict("results", "south.duckdb", since="2018-01-01")
    >>> list(risks.columns)
    ['subject_id', 'cohort_start_date', 'risk', 'reason']
    """
    if not 0 <= explain <= 100:
        raise InputError(f"explain is {explain}. Give a number of covariates from 0 to 100.")
    days = _Days(as_date(since or date.min, "since"), as_date(until or date.max, "until"))
    if days.first > days.last:
        raise InputError(f"since ({days.first}) is after until ({days.last}). Give the earlier day as since.")
    site = locate(database)
    if out is not None:
        require_ending(Path(out), (".csv", ""), "Risks are written as CSV, so give FILE.csv.")
        require_replaceable(Path(out), (model, database, study, None if site.is_server else site.path))
    applicability = Applicability(as_model(model))
    asked = receiving.scoring_study(applicability.model, study, allow_sql)
    with narrating(quiet):
        if asked.cohort_problems:
            selection = _cohort_entries(EntryRules(asked.cohort_problems[0], applicability), site, days)
        else:
            selection = _table_rows(asked, site, days)
        table = _scored(applicability, selection, explain)
        for reason, count in Counter(table["reason"].dropna()).most_common():
            log.warning(f"{count:,} of {len(table):,} rows get no risk. {reason}.")
        if drifted := table.attrs["drifted"]:
            log.warning(f"These inputs have drifted from the development data: {'; '.join(drifted)}.")
        if not applicability.model.gives_risks:
            log.warning("This model gives points, not risks. State how they map to log-odds with --mapping.")
    if out is not None:
        with replacing(Path(out), starts_with("subject_id,")) as partial:
            partial.write_bytes(frame_to_csv(table))
    return table


def _table_rows(study: Study, site: Site, days: _Days) -> _Selection:
    (data,) = extract_datasets(study, site, available_cores()).values()
    if not data.has_dates and days != (date.min, date.max):
        raise InputError("since and until select by date, and this table has none. Name its column as table.date.")
    rows = np.flatnonzero(days.include(data.entries.index_day))
    return _Selection(data.rows.iloc[rows], np.full(len(rows), None, object), data, rows)


def _cohort_entries(rules: EntryRules, site: Site, days: _Days) -> _Selection:
    """Return the entries on these days. The rules see all of a person's entries, so that the first one is known."""
    problem, cores = rules.problem.model_copy(update={"entries": Entries(), "outcome_cohort": None}), available_cores()
    with connect(site, cores) as db:
        target = target_rows(db, [problem], seed=0)
        if not len(target) and days == (date.min, date.max):
            raise InputError("The target cohort is empty. Check its id or its concepts against this database.")
        entries, reasons = rules.judge(db, target[np.isin(target.person, target.person[days.include(target.start)])])
        entries, reasons = entries[days.include(entries.start)], reasons[days.include(entries.start)]
        admitted = entries[~reasons.astype(bool)]
        data = read_datasets(db, [problem], 0, cores, [admitted])[problem.key] if len(admitted) else None
    assert data is None or np.array_equal(data.entries.subject_id, admitted.person)
    rows = frame(subject_id=entries.person, cohort_start_date=entries.start.astype("datetime64[D]"))
    return _Selection(rows, reasons, data, np.arange(len(admitted)))


def _scored(applicability: Applicability, selection: _Selection, explain: int) -> "pd.DataFrame":
    model, (rows, reasons, data, data_rows), drifted = applicability.model, selection, []
    scores = np.full(len(rows), np.nan)
    columns, sizes = np.full((len(rows), explain), -1), np.full((len(rows), explain), np.nan)
    if data is not None and len(data_rows):
        cells, admitted = model.cells_in(data, np.arange(len(data.entries))), ~reasons.astype(bool)
        reasons[admitted] = applicability.reasons(data, cells)[data_rows]
        has_risk = ~reasons.astype(bool)
        scored = data_rows[has_risk[admitted]]
        if len(scored):
            scores[has_risk] = model.correction.apply(model.predictor.log_odds(cells.rows(scored)))
        if len(scored) and explain:
            columns[has_risk], sizes[has_risk] = main_contributions(model, cells.rows(scored), explain)
        persons = distinct_count(data.entries.subject_id[data_rows])
        drifted = applicability.shifted_inputs(cells.rows(data_rows), persons)
        is_present = np.append(np.bincount(data.design.cells.indices, minlength=data.design.cells.width) > 0, False)
        if lacking := model.weights[~is_present[model.columns_in(data)]].sum():
            log.warning(f"Covariates that carry {lacking:.1%} of the model's weight are absent here.")
    table = rows.assign(**{"risk": expit(scores)} if model.gives_risks else {"points": scores}, reason=reasons)
    names = np.array([*model.covariate_names, ""], object)
    for rank in range(explain):
        table[f"covariate_{rank + 1}"], table[f"contribution_{rank + 1}"] = names[columns[:, rank]], sizes[:, rank]
    table.attrs["drifted"] = list(dict.fromkeys(applicability.often_refused_inputs(reasons.tolist()) + drifted))
    return table
