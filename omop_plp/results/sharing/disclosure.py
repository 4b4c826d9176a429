"""The one gate between a site's results and anything that leaves it.

There is one rule. Every count is rounded to a multiple of the minimum, and every other figure either comes from the
rounded counts or has only the digits that its standard error warrants. What rests on a small cell is left out.
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import round_within, rounded, rounded_share, short_settings, significant
from omop_plp.data.moments import share_spread, standardised_difference
from omop_plp.evaluation.metrics import metrics_in
from omop_plp.evaluation.tables import SMOOTH_TRIM
from omop_plp.models.training.split import stated_test_fractions
from omop_plp.results.folder import Results
from omop_plp.results.sharing.aggregates import SHARED, Aggregates
from omop_plp.results.sharing.counts import is_safe, is_small, least_to_split, rounded_like, rounded_part
from omop_plp.results.sharing.curves import merged_curves, thinned_survival
from omop_plp.results.sharing.estimates import (
    POOLED_STEP,
    USUAL_STEP,
    applies,
    are_where,
    relative_error,
    shown_estimates,
    with_shown_metrics,
)
from omop_plp.results.tables import AGREEMENTS, ESTIMATE, EVALUATION, POPULATION
from omop_plp.study.model_key import MODEL, ModelKey, ProblemKey, described
from omop_plp.study.reading import read_stored_study
from omop_plp.study.skipping import SHARED_REASONS
from omop_plp.study.stored_formats import FORMAT_VERSION
from omop_plp.study.study import Study

# With this few distinct risks, a model's metrics are equations in the counts at each risk.
_SOLVABLE_LEVELS = 3
# With this few, or with all of them in this few narrow groups, the number of expected events can be worked out.
_FEW_LEVELS, _FEW_GROUPS = 16, 4
_TRAINING = [*MODEL, "training_rows", "training_events"]
# Of a model's checksum, enough to notice nearly every refit, and too little to confirm a guess at its counts.
_SHORT_FIT = 2
_FEW_UNITS = 5


def release(results: Results, minimum: int | None = None) -> Aggregates:
    gate = _Gate(results, study := results.study, results.minimum(minimum))
    with np.errstate(all="ignore"):
        tables = {
            name: getattr(gate, name)()[list(columns)].astype(columns).reset_index(drop=True)
            for name, (columns, _) in SHARED.items()
        }
    about = {key: results.run[key] for key in ("study", "seed", "databases", "is_whole_study", "versions")}
    about |= {"min_cell_count": dict.fromkeys(about["databases"], gate.minimum), "withheld": gate.withheld()}
    return Aggregates(read_stored_study(_without_files(study.resolved()), FORMAT_VERSION, "The study"), about, tables)


@dataclass
class _Gate:
    """Has a method for each shared table."""

    results: Results
    study: Study
    minimum: int

    def populations(self) -> pd.DataFrame:
        table = self._populations
        shown = self._counted(self._with_sides(table, "training", "test"), "rows", "events", "left_early")
        for name in ("event_rate_censored", "event_rate_no_event"):
            events = rounded_like(table[name] * table.rows, table.events, shown.events.astype(float), self.minimum)
            shown[name] = significant(events / shown.rows.astype(float), 3)
            shown[name] = shown[name].where(is_safe(table.events, table.rows, table.least))
        return shown

    def attrition(self) -> pd.DataFrame:
        return self._counted(self._of_populations("attrition"), "entries", "persons", "events")

    def covariates(self) -> pd.DataFrame:
        table = self._of_populations("covariates")
        is_shown, spread = pd.Series(True, table.index), (table.mean_with - table.mean_without) / table.difference
        for group, size in (("with", table.whole_events), ("without", table.whole_rows - table.whole_events)):
            having = table[f"having_{group}"]
            is_shown &= is_safe(having, size, table.least) & (size >= table.least)
            is_shown &= ~is_small(table[f"behind_{group}"], table.least)
            means = self._mean(table[f"mean_{group}"], size, spread)
            table[f"mean_{group}"] = self._share(having, size).where(table.is_share, means)
        fewer = np.minimum(table.whole_events, table.whole_rows - table.whole_events)
        table["difference"] = self._difference(table, table.mean_with, table.mean_without, fewer, spread)
        # In their own order, the exact differences would show through.
        shown = self._counted(table[is_shown], "having_with", "having_without")
        return shown.assign(order=-shown.difference.abs()).sort_values([*POPULATION, "order", "covariate_id"])

    def metrics(self) -> pd.DataFrame:
        table = self._metrics.merge(self._evaluations, on=list(EVALUATION))
        is_fine = are_where(table.metric, lambda one: one.disclosure.is_fine)
        step = table.fine_step.where(is_fine, table.fine_step.clip(lower=USUAL_STEP))
        has_no_interval = are_where(table.metric, lambda one: one.disclosure.hides_error == "with_small_cell")
        has_no_interval &= is_small(table.smallest_at_max_f1, table.least)
        has_no_interval |= are_where(table.metric, lambda one: one.disclosure.hides_error == "always")
        table = shown_estimates(table.assign(standard_error=table.standard_error.mask(has_no_interval)), step)
        is_hidden = table.is_hidden | (applies(table, lambda rule: rule.withheld) & table.value.notna())
        table.loc[is_hidden, [*ESTIMATE, "standard_error"]] = np.nan
        note = table.note.mask(is_hidden, f"withheld: it could reveal a count under {self.minimum}")
        return table.assign(note=note, rows=table.shown_rows, events=table.shown_events)

    def curves(self) -> pd.DataFrame:
        return merged_curves(self._of_evaluations("risk_groups").query("0 < rate < 1"), self.minimum)

    def smooth_calibration(self) -> pd.DataFrame:
        table = self._of_evaluations("smooth_calibration").query("0 < rate < 1 and not has_few_risks")
        table = table[np.maximum(table["size"] // 100, SMOOTH_TRIM) >= table.least]
        # No point of the curve is more certain than it would be if it rested on all the rows.
        width = USUAL_STEP * table.observed * relative_error(table.observed, table.shown_rows)
        return table.assign(observed=round_within(table.observed, width))

    def subgroups(self) -> pd.DataFrame:
        table = self._of_evaluations("subgroups")
        # A subgroup has fewer risks still, and smaller cells.
        table = table[~(table.is_solvable | (table.has_few_risks & is_small(table.smallest_at_a_level, table.least)))]
        cells, keys = {"ill": table.events, "well": table.rows - table.events}, [table.evaluation, table.grouping]
        is_hidden = (cells["ill"] < table.least) | (cells["well"] < table.least)
        # Small groups could be had by subtraction, so the next smallest goes with them.
        exposed = np.any(
            [is_small((cell * is_hidden).groupby(keys).transform("sum"), table.least) for cell in cells.values()],
            axis=0,
        )
        is_next = table.events.mask(is_hidden).astype(float).groupby(keys).rank(method="first") == 1
        table = table[~is_hidden & ~(exposed & is_next)]
        rows = rounded_like(table.rows, table["size"], table.shown_rows, self.minimum)
        events = rounded_like(table.events, table.size_with, table.shown_events, self.minimum)
        table = self._with_rates(table.assign(rate=np.nan), rows, events)
        return with_shown_metrics(table, metrics_in("subgroups")).assign(rows=rows, events=events)

    def cutoffs(self) -> pd.DataFrame:
        table = self._of_evaluations("cutoffs").query("0 < rate < 1")
        others = table["size"] - table.size_with
        is_shown = is_safe(table.flagged_events, table.size_with, table.least)
        is_shown &= is_safe(table.flagged_rows - table.flagged_events, others, table.least)
        sizes = {
            "flagged": (table["size"], table.shown_rows),
            "sensitivity": (table.size_with, table.shown_events),
            "specificity": (others, table.shown_rows - table.shown_events),
        }
        for name, (size, shown) in sizes.items():
            share = rounded_like(table[name] * size, size, shown, self.minimum) / shown
            table[name] = significant(share.clip(upper=1), 3)
        return table[is_shown]

    def survival_curves(self) -> pd.DataFrame:
        return thinned_survival(self._of_evaluations("survival_curves"), self.minimum)

    def differences(self) -> pd.DataFrame:
        table = self._of_supported(self._of_evaluations("differences"))
        is_of_risks = table.covariate_id.isna() & (table["item"] == "spread of the log-odds")
        is_shown = is_safe(table.having, table["size"], table.least) & ~is_small(table.behind, table.least)
        table = table[is_shown & ~(is_of_risks & table.has_few_risks)].merge(self.models()[_TRAINING], how="left")
        spread = (table.here - table.development) / table.difference
        here, development = (self._mean(table[name], table["size"], spread) for name in ("here", "development"))
        here = self._share(table.having, table["size"]).where(table.is_share, here)
        trained_rate = (table.training_events / table.training_rows).astype(float)
        is_rate = table.covariate_id.isna() & (table["item"] == "event rate")
        development = significant(trained_rate, 3).where(is_rate, development)
        difference = self._difference(table, here, development, table["size"], spread)
        return table.assign(here=here, development=development, difference=difference)

    def absent(self) -> pd.DataFrame:
        table = self._of_supported(self._of_evaluations("absent"))
        return table.assign(weight=table.weight.round(2))

    def updates(self) -> pd.DataFrame:
        # An update on these rows expects as many events as they have, whatever the model was.
        return shown_estimates(self._of_evaluations("updates").query("not is_solvable").assign(is_expected_known=False))

    def models(self) -> pd.DataFrame:
        table = self._with_sides(self._models, "training")
        slope, intercept = table.correction_slope, table.correction_intercept
        return table.assign(
            correction_intercept=intercept.where(table.is_as_trained, round_within(intercept, 0.5)).where(
                table.is_safe
            ),
            correction_slope=slope.where(table.is_as_trained, slope.round(1)).where(table.is_safe),
            settings=[_settings(one, None) for one in table.settings],
            fit=table.fit.where(table.is_as_trained & table.is_safe, table.fit.str[:_SHORT_FIT]),
            seconds=significant(table.seconds, 2),
            note=table.note.str.replace(r"\b\d[\d,.]*\b", "some", regex=True),
        )

    def importance(self) -> pd.DataFrame:
        table = self._of_supported(self.results.table("importance"))
        table = table.merge(self._models[[*MODEL, "is_safe", "is_as_trained"]])
        # The others are shares of a whole, from which no risk can be worked out.
        is_parameter = ~table.measure.str.startswith("share of")
        is_unaltered = table.is_as_trained & (table.measure.isin(("coefficient", "log hazard coefficient")))
        is_intercept = table["rank"] == 0
        coarse = significant(table.importance, np.where(is_parameter, 1, 2))
        coarse = coarse.mask(is_intercept, round_within(table.importance, 0.5))
        return table.assign(
            importance=table.importance.where(is_unaltered | (is_intercept & table.is_as_trained), coarse),
            value_if_missing=table.value_if_missing.where(is_unaltered, significant(table.value_if_missing, 2)),
            weight=significant(table.weight, np.where(is_parameter, 1, 2)),
        )[table.is_safe | ~is_parameter]

    def tuning(self) -> pd.DataFrame:
        table = self._of_split("tuning", "cv")
        penalties = pd.Series([json.loads(one).get("lambda") for one in table.settings], table.index, float)
        largest = penalties.groupby(table.evaluation).transform("max")
        keys = map(ModelKey.of, table.to_dict("records"))
        metric = pd.Series(
            [self.study.method_of(key.problem, key.learner).training.metric for key in keys], table.index
        )
        # An empty model's score is a function of the event rate: its entropy, or the rate itself.
        shown, exact = (_entropy(rate).where(metric == "log_loss", rate) for rate in (table.shown_rate, table.rate))
        score = table.score.where(metric == "auroc", table.score * shown / exact)
        width = table.auroc_step.where(
            metric == "auroc", POOLED_STEP * score * relative_error(table.shown_rate, table.shown_rows)
        )
        return table.assign(
            settings=list(map(_settings, table.settings, largest)),
            cv_auroc=round_within(table.cv_auroc, table.auroc_step),
            score=round_within(score, width),
        )

    def permutation(self) -> pd.DataFrame:
        table = self._of_supported(self._of_split("permutation", "test"))
        return table.assign(auroc_lost=round_within(table.auroc_lost, table.auroc_step))

    def overlap(self) -> pd.DataFrame:
        return self.results.table("overlap")

    def pairs(self) -> pd.DataFrame:
        table = self._of_split("pairs", "test").query("not is_solvable")
        others = self._shown.query("split == 'test' and not is_solvable")[[*MODEL]]
        parts = ("covariate_set", "learner", "sampler")
        table = pd.concat(
            [table[table.differs_in == part].merge(others.rename(columns={part: "against"})) for part in parts],
            ignore_index=True,
        )
        shown = shown_estimates(table.assign(metric="difference")).assign(metric=table.metric)
        for name in ("p_value", "q_value"):
            # Rounded down, each stays on its side of 0.05.
            scale = 10.0 ** -np.floor(np.log10(chance := table[name].clip(lower=1e-4)))
            shown[name] = np.floor(chance * scale + 1e-9) / scale
        return shown

    def agreement(self) -> pd.DataFrame:
        return self.results.table("agreement").round(dict.fromkeys(AGREEMENTS, 2))

    def periods(self) -> pd.DataFrame:
        exact = self._periods
        shown = self._counted(exact, "rows", "events", "training_rows")
        table = exact.assign(rate=exact.event_rate, has_few_risks=False, is_expected_known=True)
        table = self._with_rates(table, shown.rows.astype(float), shown.events.astype(float))
        table = with_shown_metrics(table, ("mean_risk", *metrics_in("periods")))
        table = table.assign(**{name: shown[name] for name in ("rows", "events", "training_rows")})
        table["risk_distance"] = round_within(table.risk_distance, self._step_of_mean(exact.rows))
        of_outcomes, of_risks = (
            [*exact.filter(regex=name)] for name in ("|".join(metrics_in("periods")), "mean_risk|risk_dist")
        )
        table.loc[~is_safe(exact.events, exact.rows, exact.least), [*of_outcomes, "events"]] = None
        table.loc[exact.rows < exact.least, [*of_outcomes, *of_risks, "events"]] = None
        return table.assign(alerts=table.alerts.mask(exact.rows < exact.least, ""))

    def shifts(self) -> pd.DataFrame:
        table = self.results.table("shifts").merge(self._periods[[*MODEL, "evaluated_on", "period", "rows", "least"]])
        table = self._of_supported(table[is_safe(table.having, table.rows, table.least) & (table.rows >= table.least)])
        # The table has no spread, so a mean is rounded to a third of its change, and to three digits at most.
        step, size = self._step_of_mean(table.rows), table.here.abs()
        width = np.maximum(
            (table.here - table.development).abs() / 3, np.maximum(size / 200, step * size.clip(upper=1))
        )
        here = self._share(table.having, table.rows).where(table.is_share, round_within(table.here, width))
        change, development = here - table.development, significant(table.development, np.where(table.is_share, 2, 3))
        distance = round_within(change.where(table.is_share, table.distance), step.mask(table.is_share, np.nan))
        # Each of these would give back the exact mean.
        impact = (table.impact * change / (table.here - table.development)).where(table.impact != 0, 0.0)
        p_value = 10.0 ** np.ceil(np.log10(table.p_value.clip(lower=1e-6)))
        return table.assign(
            here=here, development=development, distance=distance, impact=significant(impact, 1), p_value=p_value
        )

    def learning(self) -> pd.DataFrame:
        table = self._of_split("learning", "test")
        table = table[is_safe(table.training_events, table.training_rows, table.least)]
        shown = shown_estimates(table.assign(metric="auroc", value=table.auroc), table.fine_step)
        return self._with_sides(shown.assign(auroc=shown.value), "training")

    def notes(self) -> pd.DataFrame:
        return self.results.table("notes")

    def broken_rows(self) -> pd.DataFrame:
        return self._counted(self.results.table("broken_rows").assign(least=self.minimum), "rows", "of_rows")

    def skipped(self) -> pd.DataFrame:
        """A reason may quote counts, data or a path, so only its cause leaves."""
        table = self.results.table("skipped")
        return table.assign(reason=table.cause.map(SHARED_REASONS))

    def withheld(self) -> list[str]:
        hidden = self._evaluations.query("is_hidden").groupby(["evaluated_on", "outcome"], sort=False).split.unique()
        lines = [
            f"{outcome} in {database}: metrics and curves that could reveal a small count are withheld "
            f"({', '.join(splits)})."
            for (database, outcome), splits in hidden.items()
        ]
        listed = {
            name: {*table[[*MODEL]].itertuples(index=False)}
            for name, table in (("all", self.results.table("importance")), ("shown", self.importance()))
        }
        return lines + [
            f"{described(names._asdict())}: its covariates are not listed, since a part of it rests on too few people."
            for names in sorted(listed["all"] - listed["shown"])
        ]

    def _test_fractions(self, table: pd.DataFrame, kind: str) -> pd.Series:
        """Return the test set's stated share of the rows or of the events, or NaN where the study states none."""

        @cache
        def of(problem: ProblemKey) -> float:
            return stated_test_fractions(self.study.method_of(problem).split)[kind]

        problems = map(ProblemKey._make, table[list(ProblemKey._fields)].itertuples(index=False))
        return pd.Series(list(map(of, problems)), table.index, float)

    @cached_property
    def _populations(self) -> pd.DataFrame:
        table = self.results.table("populations")
        # Fewer people than the minimum cannot have this many entries between them.
        least = ((self.minimum - 1) * table.most_entries + 1).astype(np.int64)
        fractions = self._test_fractions(table, "events")
        for fraction in fractions.dropna().unique():
            to_split = least_to_split(fraction, self.minimum)
            is_too_few = is_small(table.events, to_split) & table.training_rows.notna() & (fractions == fraction)
            least = least.mask(is_too_few, least.clip(lower=to_split))
        return table.assign(least=least, whole_rows=table.rows.astype(float), whole_events=table.events.astype(float))

    @cached_property
    def _metrics(self) -> pd.DataFrame:
        return self.results.table("metrics").drop(columns=["rows", "events"])

    @cached_property
    def _evaluations(self) -> pd.DataFrame:
        """What may be said of each model's evaluation on each set of rows."""
        table, keys = self._of_populations("evaluations", "evaluated_on"), list(EVALUATION)
        rates = self._metrics.query("metric == 'event_rate'")[[*keys, "value"]].rename(columns={"value": "rate"})
        errors = self._metrics.query("metric == 'auroc'").set_index(keys).standard_error.rename("auroc_error")
        groups = self.results.table("risk_groups").groupby(keys).size().rename("groups")
        table = table.merge(rates, how="left").join(errors, keys).join(groups, keys)
        # A validation on the model's own database is of the rows that it has not seen, which may be the test rows.
        rows, events = (self._side(table, name, table[name], table.split != "cv") for name in ("rows", "events"))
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
            is_expected_known=has_few_risks & (table.split != "cv"),
            is_hidden=has_small_cell | (is_solvable & has_small_level),
            fine_step=fine_step,
            auroc_step=fine_step * table.auroc_error,
        )
        return self._with_rates(table, rows, events).drop(columns=["rows", "events"])

    @cached_property
    def _shown(self) -> pd.DataFrame:
        return self._evaluations.query("not is_hidden")

    @cached_property
    def _models(self) -> pd.DataFrame:
        table = self._of_populations("models", "developed_on", how="left")
        return table.assign(
            least=table.least.fillna(self.minimum),
            is_listed=~(table.rarest_covariate < self.minimum).fillna(False).astype(bool),
            is_safe=~(table[["rarest_covariate", "fewest_people"]] < self.minimum).any(axis=1).astype(bool),
            is_as_trained=self.study.training.rounding,
        )

    @cached_property
    def _periods(self) -> pd.DataFrame:
        return self._of_populations("periods", "evaluated_on")

    def _of_populations(self, name: str, database: str = "database", how: str = "inner") -> pd.DataFrame:
        traits = self._populations[[*POPULATION, "least", "whole_rows", "whole_events"]]
        return self.results.table(name).merge(traits.rename(columns={"database": database}), how=how)

    def _of_evaluations(self, name: str) -> pd.DataFrame:
        return self.results.table(name).merge(self._shown, on=list(EVALUATION))

    def _of_split(self, name: str, split: str) -> pd.DataFrame:
        return self.results.table(name).merge(self._shown[self._shown.split == split], on=list(MODEL))

    def _of_supported(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of the models whose covariates may be named."""
        return table.merge(self._models[self._models.is_listed][[*MODEL]])

    def _counted(self, table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        """A small count is left blank."""
        shown = {name: rounded(table[name], self.minimum).mask(is_small(table[name], table.least)) for name in columns}
        return table.assign(**shown)

    def _side(self, table: pd.DataFrame, kind: str, counts: pd.Series, is_test: pd.Series | bool) -> pd.Series:
        whole, fraction = table[f"whole_{kind}"], self._test_fractions(table, kind)
        return rounded_part(counts, whole, fraction, is_test, table.least, self.minimum)

    def _with_sides(self, table: pd.DataFrame, *sides: str) -> pd.DataFrame:
        """Return the table with the rows and events of these sides of the split rounded."""
        columns = {f"{side}_{kind}": (side, kind) for side in sides for kind in ("rows", "events")}
        return table.assign(
            **{name: self._side(table, kind, table[name], side == "test") for name, (side, kind) in columns.items()}
        )

    def _with_rates(self, table: pd.DataFrame, rows: pd.Series, events: pd.Series) -> pd.DataFrame:
        """Return the table with its exact sizes and event rate, beside those of the rounded `rows` and `events`."""
        size, seen = table.rows.astype(float), table.events.astype(float)
        rate = table.rate.fillna(seen / size)
        # With censoring, the rate stands for more events than were seen.
        shown_rate = (rounded_like(rate * size, seen, events, self.minimum) / rows).clip(upper=1)
        return table.assign(
            size=size, size_with=seen, rate=rate, shown_rows=rows, shown_events=events, shown_rate=shown_rate
        )

    def _step_of_mean(self, size: pd.Series, spread: Any = 1.0) -> pd.Series:
        """Return the widest step for a mean of this many rows, in standard deviations.

        A mean of whole numbers is a fraction of the size, and would reveal it unless a step spans a few units.
        """
        size = rounded(size.astype(float), self.minimum)
        return np.fmax(USUAL_STEP / np.sqrt(size), np.minimum(_FEW_UNITS / (size * spread), 1))

    def _mean(self, means: pd.Series, size: pd.Series, spread: pd.Series) -> np.ndarray:
        return round_within(means, spread * self._step_of_mean(size, spread))

    def _share(self, having: pd.Series, size: pd.Series) -> pd.Series:
        return significant(rounded_share(having.astype(float), size.astype(float), self.minimum), 4)

    def _difference(
        self, table: pd.DataFrame, one: pd.Series, other: pd.Series, size: pd.Series, spread: pd.Series
    ) -> np.ndarray:
        """Return the standardised differences. Between shares, they are worked out again from the rounded ones."""
        of_shares = standardised_difference(one, share_spread(one), other, share_spread(other))
        step = self._step_of_mean(size, spread.mask(table.is_share, np.inf))
        return round_within(table.difference.mask(table.is_share, of_shares), step)


def _entropy(rate: pd.Series) -> pd.Series:
    return -rate * np.log(rate) - (1 - rate) * np.log1p(-rate)


def _settings(text: str, largest_penalty: float | None) -> str:
    """Return a model's settings with its penalty as a share of the largest one tried, or else as a power of ten.

    The largest is a function of the strongest covariate's counts, and the others are known shares of it.
    """
    settings = json.loads(text)
    if (penalty := settings.get("lambda", 0)) > 0:
        del settings["lambda"]
        if largest_penalty:
            settings["share_of_largest_lambda"] = penalty / largest_penalty
        else:
            settings["lambda_about"] = 10.0 ** round(np.log10(penalty))
    return json.dumps(short_settings(settings))


def _without_files(settings: Any) -> Any:
    """A file of cohort rows is local, and so are its name and checksum."""
    if isinstance(settings, dict):
        return (
            {"file": "a local file"}
            if "sha256" in settings
            else {key: _without_files(one) for key, one in settings.items()}
        )
    return list(map(_without_files, settings)) if isinstance(settings, list) else settings
