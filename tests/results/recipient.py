"""A recipient who knows the study and the documented rules, and lists the integer tables that fit the written files.

Each figure is read as true to the digits that it shows, unless the rounded counts beside it explain it.
"""

import base64
import gzip
import io
import re
import zipfile
from itertools import product

import numpy as np
import pandas as pd

from omop_plp.study.model_key import MODEL

STEPS = np.array([step * 10.0**power for power in range(0, -13, -1) for step in (5, 2, 1)])


def tables_of_export(path):
    with zipfile.ZipFile(path) as archive:
        return {name[:-4]: pd.read_csv(archive.open(name)) for name in archive.namelist() if name.endswith(".csv")}


def tables_of_report(path):
    packed = re.findall(r'id="table-(\w+)"[^>]*>([^<]*)', path.read_text(encoding="utf-8"))
    return {name: pd.read_csv(io.BytesIO(gzip.decompress(base64.b64decode(text)))) for name, text in packed}


def tens(count):
    return (count + 5) // 10 * 10


def counts_behind(shown):
    if pd.isna(shown):
        return np.arange(1, 25)
    return np.arange(max(int(shown) - 5, 10), int(shown) + 5) if shown else np.array([0])


def ends(figure):
    """The range of a metric's value: half a step each way, for the widest step that its figures allow."""
    shown = np.array([one for one in (figure.value, figure.lower, figure.upper) if not np.isnan(one)])
    multiples = shown / STEPS[:, None]
    fits = (np.abs(multiples - multiples.round()) < 1e-6).all(axis=1)
    fits &= ~(1.2 * figure.standard_error < STEPS) & (max(abs(figure.value), 0.1) >= STEPS)
    return figure.value + np.array([-0.5, 0.5]) * (STEPS[fits].max(initial=0) + 1e-13)


def fits_rate(figures, rows, events):
    """Return which of these sizes fit each way in which one evaluation's metrics give its event rate.

    The figures have a column `exact_mean_risk` if the recipient is taken to have worked that out.
    """
    of = {one.metric: one for one in figures.dropna(subset="value").itertuples()}
    fits = np.ones(len(rows), bool)
    if "event_rate" not in of:
        return fits
    # A validation's observed/expected may come from the middle of either half of the events' rounding step.
    halves = [-3, 2] if of["event_rate"].split == "external" and of["event_rate"].events >= 50 else []
    rate, shown_rates = events / rows, (of["event_rate"].events + np.array([0, *halves])) / of["event_rate"].rows
    ranges = [(lambda p: p, ends(of["event_rate"]))]
    if "exact_mean_risk" in figures and "observed_expected" in of and of["event_rate"].split != "cv":
        ranges.append((lambda p: p, ends(of["observed_expected"]) * of["event_rate"].exact_mean_risk))
    for end in ("", "_uncorrected"):
        if {f"observed_expected{end}", f"mean_risk{end}"} <= of.keys():
            ranges.append((lambda p: p, ends(of[f"observed_expected{end}"]) * ends(of[f"mean_risk{end}"])))
        if {f"brier{end}", f"brier_scaled{end}"} <= of.keys():
            ranges.append((lambda p: p * (1 - p), ends(of[f"brier{end}"]) / (1 - ends(of[f"brier_scaled{end}"]))))
    for of_rate, (low, high) in ranges:
        if not ((low <= of_rate(shown_rates)) & (of_rate(shown_rates) <= high)).any():
            fits &= (low <= of_rate(rate)) & (of_rate(rate) <= high)
    return fits


class Recipient:
    """Reads the figures of one population, whose test set is a quarter of it. `problem` is a query that picks it."""

    def __init__(self, tables, database, problem, by_time):
        self.tables, self.by_time = tables, by_time
        self._own = f"{problem} and database == '{database}'"
        self.shown = tables["populations"].query(self._own).iloc[0]
        self._metrics = tables["metrics"].query(f"{problem} and evaluated_on == @database")
        # A validation that left rows out is not of the whole population.
        self._metrics = self._metrics[(self._metrics.split != "external") | (self._metrics.rows == self.shown.rows)]
        self._models = tables["models"].query(f"{problem} and developed_on == @database")

    def splits(self):
        """Every table of the whole population and its two sides that fits, one to a row."""
        table = pd.DataFrame(product(*map(counts_behind, self.shown[["rows", "events"]])), columns=["rows", "events"])
        table = self._fitting(table, "", "split == 'external'")
        if self.by_time:
            table["test_rows"] = table.rows // 4
            table = table.merge(self._near(test_events=self.shown.test_events), how="cross")
        else:
            table["test_events"] = table.events // 4
            table["test_rows"] = table.test_events + (table.rows - table.events) // 4
        table = self._fitting(self._side(table, "test_", self.shown, 0.25), "test_", "split == 'test'")
        if self.by_time:
            table = table.merge(self._near(**self.shown[["training_rows", "training_events"]]), how="cross")
        else:
            table = table.eval("training_rows = rows - test_rows\ntraining_events = events - test_events")
        for shown in (self.shown, *(model for _, model in self._models.query("remedy == 'none'").iterrows())):
            table = self._side(table, "training_", shown, 0.75)
        table = self._fitting(table, "training_", "split == 'cv' and remedy == 'none'")
        table = table.eval("dropped_rows = rows - training_rows - test_rows")
        return table.eval("dropped_events = events - training_events - test_events").query(
            "0 <= dropped_events <= dropped_rows"
        )

    def windows(self, splits):
        """Every number of rows and of events that a model's recent window can have left out of the training rows."""
        model = self._models.query("remedy != 'none'").iloc[0]
        window = self._near(training_rows=model.training_rows, training_events=model.training_events)
        window = self._fitting(window, "training_", "split == 'cv' and remedy != 'none'")
        whole = splits[["rows", "events", "training_rows", "training_events"]].drop_duplicates()
        whole = whole.groupby(["training_rows", "training_events"], as_index=False).first() if self.by_time else whole
        table = window.merge(whole, how="cross", suffixes=("", "_all"))
        if not self.by_time:
            table = self._side(table, "training_", model, 0.75)
        elif not np.isnan(model.training_events):
            table = table[(tens(table.training_events) == model.training_events)]
        table = table.eval("old_rows = training_rows_all - training_rows")
        return table.eval("old_events = training_events_all - training_events").query("0 <= old_events <= old_rows")

    def excluded(self, splits):
        """Every number of entries that the last rules can have removed from those of the first step."""
        first = counts_behind(self.tables["attrition"].query(self._own).entries.iloc[0])
        removed = np.subtract.outer(first, splits.rows.unique())
        return removed[removed >= 0]

    def flagged_events(self, splits):
        """Every number of events with and without the only covariate, from a two-by-two table of the population."""
        listed = self.tables["covariates"].query(self._own)
        aurocs = self._metrics.query("split == 'external' and metric == 'auroc' and standard_error > 0")
        ill, well = (
            counts_behind(listed[name].item()) if len(listed) else np.arange(120)
            for name in ("having_with", "having_without")
        )
        cells = pd.DataFrame(product(ill, well), columns=["ill", "well"])
        table = splits[["rows", "events"]].drop_duplicates().merge(cells, how="cross").query("ill <= events")
        for auroc in aurocs.itertuples():
            table = table[(0.5 + table.eval("ill / events - well / (rows - events)") / 2).between(*ends(auroc))]
        return table

    def _near(self, **shown):
        ranges = (np.arange(25) if pd.isna(one) else np.arange(max(one - 12, 0), one + 13) for one in shown.values())
        return pd.DataFrame(product(*ranges), columns=list(shown)).astype(int)

    def _side(self, table, side, shown, share):
        for kind in ("rows", "events"):
            count, whole, given = table[side + kind], table[kind], shown[side + kind]
            tested = tens(tens(whole) / 4)
            is_stated = ((count - share * whole).abs() < 5) & (kind == "rows" or not self.by_time)
            if np.isnan(given):
                table = table[(count < 10) | (whole < 25) | (is_stated & (share * (tens(whole) - 5) < 10))]
            else:
                stated = tested if side == "test_" else tens(whole) - tested
                table = table[(tens(count) == given) | (is_stated & (stated == given))]
        return table

    def _fitting(self, table, side, which):
        for _, figures in self._metrics.query(which).groupby(list(MODEL)):
            table = table[fits_rate(figures, table[f"{side}rows"].to_numpy(), table[f"{side}events"].to_numpy())]
        return table
