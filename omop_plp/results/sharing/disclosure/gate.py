"""Decides what may be said of each population, model and evaluation, and holds the rules that tables share."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import round_within, rounded, rounded_share, significant
from omop_plp.data.moments import share_spread, standardised_difference
from omop_plp.models.training.split import stated_test_fractions
from omop_plp.results.folder import Results
from omop_plp.results.sharing.disclosure.counts import (
    is_small,
    least_to_split,
    middle_of_half,
    rounded_like,
    rounded_part,
)
from omop_plp.results.sharing.disclosure.estimates import (
    POOLED_STEP,
    USUAL_STEP,
)
from omop_plp.results.tables import EVALUATION, POPULATION
from omop_plp.study.model_key import MODEL, PROBLEM, ProblemKey
from omop_plp.study.settings import SplitRules
from omop_plp.study.study import Study

# With this few distinct risks, a model's metrics are equations in the counts at each risk.
_SOLVABLE_LEVELS = 3
# With this few, or with all of them in this few narrow groups, the number of expected events can be worked out.
_FEW_LEVELS, _FEW_GROUPS = 16, 4
_FEW_UNITS = 5


@dataclass
class Gate:
    """A site's exact results, with the minimum cell count. Nothing that it returns is yet safe to share.

    In its tables, `least` is the smallest count of entries that may be shown for that population.
    """

    results: Results
    study: Study
    minimum: int

    @cached_property
    def exact_populations(self) -> pd.DataFrame:
        table = self.results.table("populations")
        # Fewer people than the minimum cannot have this many entries between them.
        least = ((self.minimum - 1) * table.most_entries + 1).astype(np.int64)
        fractions = self._test_fractions(table, "events")
        for fraction in fractions.dropna().unique():
            to_split = least_to_split(fraction, self.minimum)
            # This holds for validations too, since the site may also develop models on the same population.
            least = least.mask(is_small(table.events, to_split) & (fractions == fraction), least.clip(lower=to_split))
        return table.assign(least=least, whole_rows=table.rows.astype(float), whole_events=table.events.astype(float))

    @cached_property
    def exact_metrics(self) -> pd.DataFrame:
        return self.results.table("metrics").drop(columns=["rows", "events"])

    @cached_property
    def evaluations(self) -> pd.DataFrame:
        """What may be said of each model's evaluation on each set of rows."""
        table, keys = self.of_populations("evaluations", "evaluated_on"), list(EVALUATION)
        rates = self.exact_metrics.query("metric == 'event_rate'")[[*keys, "value"]].rename(columns={"value": "rate"})
        aurocs = self.exact_metrics.query("metric == 'auroc'").set_index(keys)[["value", "standard_error"]]
        aurocs.columns = ["exact_auroc", "auroc_error"]
        groups = self.results.table("risk_groups").groupby(keys).size().rename("groups")
        table = table.merge(rates, how="left").join(aurocs, keys).join(groups, keys)
        table["has_near_twin"] = self._has_near_twin(table)
        # A validation on the model's own database is of the rows that it has not seen, which may be the test rows.
        rows, events = (self.side(table, name, table[name], table.split != "cv") for name in ("rows", "events"))
        is_solvable = table.risk_levels <= _SOLVABLE_LEVELS
        has_few_risks = (table.risk_levels <= _FEW_LEVELS) | (table.groups <= _FEW_GROUPS)
        has_small_cell = is_small(table.rows - table.events, table.least) | events.isna() | rows.isna()
        has_small_level = (table.risk_levels > 1) & is_small(table.smallest_at_a_level, table.least)
        # A count's standard error is its square root. Where metrics can be solved, a step spans several of its units.
        of_a_cell = _FEW_UNITS * 2 / np.sqrt(rounded(table.smallest_at_a_level, self.minimum))
        fine_step = of_a_cell.clip(POOLED_STEP, 1).where(is_solvable, POOLED_STEP)
        table = table.assign(
            evaluation=np.arange(len(table)),
            is_solvable=is_solvable,
            has_few_risks=has_few_risks,
            # In cross-validation a model expects the events that there are, so the ratio says nothing of them.
            is_expected_known=(has_few_risks | table.has_near_twin) & (table.split != "cv"),
            is_hidden=has_small_cell | (is_solvable & has_small_level),
            fine_step=fine_step,
            auroc_step=fine_step * table.auroc_error,
        )
        return self.with_rates(table, rows, events).drop(columns=["rows", "events"])

    @cached_property
    def shown_evaluations(self) -> pd.DataFrame:
        return self.evaluations.query("not is_hidden")

    @cached_property
    def exact_models(self) -> pd.DataFrame:
        table = self.of_populations("models", "developed_on", how="left")
        return table.assign(
            least=table.least.fillna(self.minimum),
            is_listed=~(table.rarest_covariate < self.minimum).fillna(False).astype(bool),
            is_safe=~(table[["rarest_covariate", "fewest_people"]] < self.minimum).any(axis=1).astype(bool),
            # A model from R does not say how many rows it was trained on, and is not this site's to protect.
            is_as_trained=table.rounded.fillna(False).astype(bool) | table.training_rows.isna(),
        )

    def of_populations(self, name: str, database: str = "database", how: str = "inner") -> pd.DataFrame:
        traits = self.exact_populations[[*POPULATION, "least", "whole_rows", "whole_events"]]
        return self.results.table(name).merge(traits.rename(columns={"database": database}), how=how)

    def of_evaluations(self, name: str) -> pd.DataFrame:
        return self.results.table(name).merge(self.shown_evaluations, on=list(EVALUATION))

    def of_split(self, name: str, split: str) -> pd.DataFrame:
        return self.results.table(name).merge(
            self.shown_evaluations[self.shown_evaluations.split == split], on=list(MODEL)
        )

    def of_supported(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of the models whose covariates may be named."""
        return table.merge(self.exact_models[self.exact_models.is_listed][[*MODEL]])

    def counted(self, table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        """Return the table with these counts rounded, and blank where they are small."""
        shown = {name: rounded(table[name], self.minimum).mask(is_small(table[name], table.least)) for name in columns}
        return table.assign(**shown)

    def side(self, table: pd.DataFrame, kind: str, counts: pd.Series, is_test: pd.Series | bool) -> pd.Series:
        whole, fraction = table[f"whole_{kind}"], self._test_fractions(table, kind)
        return rounded_part(counts, whole, fraction, is_test, table.least, self.minimum)

    def with_sides(self, table: pd.DataFrame, *sides: str) -> pd.DataFrame:
        """Return the table with the rows and events of these sides of the split rounded."""
        columns = {f"{side}_{kind}": (side, kind) for side in sides for kind in ("rows", "events")}
        return table.assign(
            **{name: self.side(table, kind, table[name], side == "test") for name, (side, kind) in columns.items()}
        )

    def with_rates(self, table: pd.DataFrame, rows: pd.Series, events: pd.Series) -> pd.DataFrame:
        """Return the table with its exact sizes and event rate, beside those of the rounded `rows` and `events`."""
        size, seen = table.rows.astype(float), table.events.astype(float)
        rate = table.rate.fillna(seen / size)
        # With censoring, the rate stands for more events than were seen.
        shown_rate = (rounded_like(rate * size, seen, events, self.minimum) / rows).clip(upper=1)
        return table.assign(
            size=size, size_with=seen, rate=rate, shown_rows=rows, shown_events=events, shown_rate=shown_rate
        )

    def step_of_mean(self, size: pd.Series, spread: Any = 1.0) -> pd.Series:
        """Return the widest step for a mean of this many rows, in standard deviations.

        A mean of whole numbers is a fraction of the size, and would reveal it unless a step spans a few units.
        """
        size = rounded(size.astype(float), self.minimum)
        return np.fmax(USUAL_STEP / np.sqrt(size), np.minimum(_FEW_UNITS / (size * spread), 1))

    def mean(self, means: pd.Series, size: pd.Series, spread: pd.Series) -> np.ndarray:
        return round_within(means, spread * self.step_of_mean(size, spread))

    def share(self, having: pd.Series, size: pd.Series) -> pd.Series:
        return significant(rounded_share(having.astype(float), size.astype(float), self.minimum), 4)

    def difference(
        self, table: pd.DataFrame, one: pd.Series, other: pd.Series, size: pd.Series, spread: pd.Series
    ) -> np.ndarray:
        """Return the standardised differences. Between shares, they are worked out again from the rounded ones."""
        of_shares = standardised_difference(one, share_spread(one), other, share_spread(other))
        step = self.step_of_mean(size, spread.mask(table.is_share, np.inf))
        return round_within(table.difference.mask(table.is_share, of_shares), step)

    def _has_near_twin(self, evaluations: pd.DataFrame) -> pd.Series:
        """Return where the database has other rows with about as many events, and a model that is nearly the same.

        Nested targets, risk windows and outcomes are such. The models expect about as many events in both, so two exact
        ratios of observed to expected events would give the difference. No exact count decides this.
        """
        table = evaluations.merge(self.exact_models[[*MODEL, "fit"]], how="left", on=list(MODEL))
        rows = [part for part in PROBLEM if part != "covariate_set"]
        table = table.assign(rows=table.groupby(rows).ngroup(), events=rounded(table.whole_events, self.minimum))
        found = np.zeros(len(table), bool)
        for shared in ("outcome", "fit"):
            own = table[keys := ["evaluated_on", shared, "rows", "events"]]
            both = own.drop_duplicates().merge(own.drop_duplicates(), on=keys[:2], suffixes=("", "_other"))
            near = both[(both.rows != both.rows_other) & ((both.events - both.events_other).abs() <= self.minimum)]
            found |= pd.MultiIndex.from_frame(own).isin(pd.MultiIndex.from_frame(near[keys]))
        # Outcomes do not say that they are nested, but their models then rank people about equally well.
        alike = [part for part in EVALUATION if part != "outcome"]
        own = table[[*EVALUATION, "events", "exact_auroc", "auroc_error"]].assign(row=np.arange(len(table)))
        both = own.merge(own, on=alike, suffixes=("", "_other")).query("outcome != outcome_other")
        is_near = (both.events - both.events_other).abs() <= self.minimum
        found[both.row[is_near & ((both.exact_auroc - both.exact_auroc_other).abs() <= 2 * both.auroc_error)]] = True
        return pd.Series(found, evaluations.index)

    @cached_property
    def pooled_rates(self) -> pd.DataFrame:
        """The event rate behind each evaluation's pooled metrics, and the share of it that rounding may account for.

        Where the events are enough for no side of a split to be small, a validation also gives away the half of its
        rounding step that they lie in.
        """
        table, half = self.evaluations, self.minimum // 2
        is_finer = (table.size_with == table.whole_events) & ~table.has_near_twin & (half >= _FEW_UNITS)
        is_finer &= self.has_no_small_side(table, table.shown_events)
        # With censoring, the rate stands for more events than were seen. Two nearly equal counts are rounded as one.
        weighted = table.rate * table["size"]
        is_near = (weighted - table.size_with).abs() < half
        count = table.size_with.where(is_near, weighted.round())
        shown = table.shown_events.where(is_near, rounded(count, self.minimum))
        events = shown.mask(is_finer, middle_of_half(count, self.minimum)) + (weighted - count).where(is_near, 0)
        margin = np.where(is_finer, half / 2, half) / shown + half / table.shown_rows
        rate = (events / table.shown_rows).clip(upper=1).where(table.split == "external", table.shown_rate)
        return pd.DataFrame({"pooled_rate": rate, "rate_margin": margin})

    def has_no_small_side(self, table: pd.DataFrame, shown_events: pd.Series) -> pd.Series:
        """Return where these rounded events are enough for neither side of a split to have a small count of them."""
        fraction = self._test_fractions(table, "events").fillna(SplitRules().test_fraction)
        return (shown_events - self.minimum // 2 >= table.least / np.minimum(fraction, 1 - fraction)) | (
            self.minimum == 1
        )

    def _test_fractions(self, table: pd.DataFrame, kind: str) -> pd.Series:
        """Return the test set's stated share of the rows or of the events, or NaN where the study states none."""

        @cache
        def of(problem: ProblemKey) -> float:
            return stated_test_fractions(self.study.method_of(problem).split)[kind]

        problems = map(ProblemKey._make, table[list(ProblemKey._fields)].itertuples(index=False))
        return pd.Series(list(map(of, problems)), table.index, float)
