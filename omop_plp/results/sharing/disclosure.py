"""The one gate between a site's results and anything that leaves it.

Every count is rounded to a multiple of the minimum, so that no difference between two is small. Whatever is worked
out from counts is worked out from the rounded ones. A metric in full precision is a fraction that gives its
population's size away, so it is coarsened wherever that size could be subtracted from another.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import rounded, rounded_share, short_settings, significant
from omop_plp.data.moments import share_spread, standardised_difference
from omop_plp.evaluation.metric_names import MONITORED
from omop_plp.evaluation.tables import SMOOTH_TRIM
from omop_plp.results.folder import Results
from omop_plp.results.sharing.aggregates import SHARED, Aggregates
from omop_plp.results.sharing.curves import merged_curves, thinned_survival
from omop_plp.results.tables import AGREEMENTS, ESTIMATE, EVALUATION, POPULATION
from omop_plp.study.model_key import MODEL, described
from omop_plp.study.skipping import SHARED_REASONS

# With this few distinct risks, a model's metrics are equations in the counts at each risk.
_SOLVABLE_LEVELS, _FEW_LEVELS = 3, 16
_FULL = 99
_VALUES = [*ESTIMATE, "standard_error"]


def release(results: Results, minimum: int | None = None) -> Aggregates:
    gate = _Gate(results, results.minimum(minimum))
    tables = {
        name: getattr(gate, name)()[list(columns)].astype(columns).reset_index(drop=True)
        for name, (columns, _) in SHARED.items()
    }
    about = {key: results.run[key] for key in ("study", "seed", "databases", "is_whole_study", "versions")}
    about |= {"min_cell_count": dict.fromkeys(about["databases"], gate.minimum), "withheld": gate.withheld()}
    return Aggregates(_without_files(results.study), about, tables)


@dataclass
class _Gate:
    """Has a method for each shared table."""

    results: Results
    minimum: int

    def populations(self) -> pd.DataFrame:
        table = self._populations
        return self._counted(table, *(name for name in table if name.endswith(("rows", "events", "early"))))

    def attrition(self) -> pd.DataFrame:
        return self._counted(self._of_populations("attrition"), "entries", "persons", "events")

    def covariates(self) -> pd.DataFrame:
        table = self._of_populations("covariates", size="rows", size_with="events")
        is_shown = pd.Series(True, table.index)
        for group, size in (("with", table.size_with), ("without", table["size"] - table.size_with)):
            having = table[f"having_{group}"]
            is_shown &= _is_safe(having, size, table.least) & (size >= table.least)
            is_shown &= ~_is_small(table[f"behind_{group}"], table.least)
            table[f"mean_{group}"] = self._mean(table[f"mean_{group}"], having, size, table.is_share)
        table["difference"] = _coarse_difference(table, table.mean_with, table.mean_without)
        # In their own order, the exact differences would show through.
        shown = self._counted(table[is_shown], "having_with", "having_without")
        return shown.assign(order=-shown.difference.abs()).sort_values([*POPULATION, "order", "covariate_id"])

    def metrics(self) -> pd.DataFrame:
        table = self._of_evaluations("metrics", also_hidden=True)
        is_f1, is_auroc = (table.metric.str.startswith(name) for name in ("max_f1", ("auroc", "harrell_c", "uno_c")))
        table["digits"] = table.digits.mask(is_f1 & table.has_small_f1_cell, 2)
        is_coarse = table.digits < _FULL
        # With few distinct risks, a calibration error is one level's event rate.
        table["is_hidden"] |= table.has_few_levels & table.metric.str.startswith("calibration_error")
        for name in _VALUES:
            by_places = np.round(table[name] * 10.0**table.places) / 10.0**table.places
            coarse = significant(table[name], table.digits.clip(upper=3))
            coarse = coarse.mask(is_auroc & (name != "standard_error"), by_places)
            # The largest error is at one person's risk.
            coarse = coarse.mask(
                is_extreme := table.metric.str.startswith("calibration_error_max"), significant(table[name], 2)
            )
            table[name] = table[name].mask(is_coarse | is_extreme, coarse).mask(table.is_hidden)
        # With its standard error, F1 could be solved for its cells.
        table.loc[is_f1 & table.has_small_f1_cell, _VALUES[1:]] = np.nan
        table["note"] = table.note.mask(table.is_hidden, f"withheld: it would reveal a count under {self.minimum}")
        return self._counted(table, "rows", "events")

    def curves(self) -> pd.DataFrame:
        table = self._of_evaluations("risk_groups").query("has_both")
        return merged_curves(table.assign(digits=table.digits.clip(upper=3)), self.minimum)

    def smooth_calibration(self) -> pd.DataFrame:
        table = self._of_evaluations("smooth_calibration")
        table = table[
            table.has_both & ~table.has_few_levels & (np.maximum(table["size"] // 100, SMOOTH_TRIM) >= table.least)
        ]
        return table.assign(observed=significant(table.observed, 2))

    def subgroups(self) -> pd.DataFrame:
        table = self._of_evaluations("subgroups")
        table = table[~table.has_few_levels]
        cells, keys = {"ill": table.events, "well": table.rows - table.events}, [table.evaluation, table.grouping]
        is_hidden = (cells["ill"] < table.least) | (cells["well"] < table.least)
        # Small groups could be had by subtraction, so the next smallest goes with them.
        exposed = np.any(
            [_is_small((cell * is_hidden).groupby(keys).transform("sum"), table.least) for cell in cells.values()],
            axis=0,
        )
        is_next = table.events.mask(is_hidden).astype(float).groupby(keys).rank(method="first") == 1
        table = table[~is_hidden & ~(exposed & is_next)]
        return self._counted(_with_short_metrics(table), "rows", "events")

    def cutoffs(self) -> pd.DataFrame:
        table = self._of_evaluations("cutoffs").query("has_both and not has_few_levels")
        others = table["size"] - table.size_with
        is_shown = _is_safe(table.flagged_events, table.size_with, table.least)
        is_shown &= _is_safe(table.flagged_rows - table.flagged_events, others, table.least)
        sizes = {"flagged": table["size"], "sensitivity": table.size_with, "specificity": others}
        return table.assign(**{name: self._share(table[name], size) for name, size in sizes.items()})[is_shown]

    def survival_curves(self) -> pd.DataFrame:
        table = self._of_evaluations("survival_curves").query("not has_few_levels")
        return self._counted(thinned_survival(table, self.minimum), "at_risk", "rows", "events")

    def differences(self) -> pd.DataFrame:
        table = self._of_supported(self._of_evaluations("differences"))
        table = table[table.having.isna() | _is_safe(table.having, table["size"], table.least)]
        table = table[~_is_small(table.behind, table.least)]
        here = self._mean(table.here, table.having, table["size"], table.is_share)
        return table.assign(here=here, difference=_coarse_difference(table, here, table.development))

    def absent(self) -> pd.DataFrame:
        table = self._of_supported(self._of_evaluations("absent"))
        return table.assign(weight=significant(table.weight, 3))

    def updates(self) -> pd.DataFrame:
        table = self._of_evaluations("updates")
        return table.assign(**{name: significant(table[name], table.digits.clip(upper=3)) for name in ESTIMATE})

    def models(self) -> pd.DataFrame:
        table = self.results.table("models").assign(least=self.minimum)
        corrections = {name: table[name].round(2) for name in ("correction_intercept", "correction_slope")}
        return self._counted(table.assign(**corrections), "training_rows", "training_events")

    def importance(self) -> pd.DataFrame:
        table = self._of_supported(self.results.table("importance"))
        return table.assign(importance=significant(table.importance, 3), weight=significant(table.weight, 3))

    def tuning(self) -> pd.DataFrame:
        table = self._of_split("tuning", "cv")
        table["settings"] = [json.dumps(short_settings(json.loads(one))) for one in table.settings]
        return table.assign(**{name: _coarse_auroc(table[name], table.places) for name in ("cv_auroc", "score")})

    def permutation(self) -> pd.DataFrame:
        table = self._of_supported(self._of_split("permutation", "test"))
        return table.assign(auroc_lost=_coarse_auroc(table.auroc_lost, table.places))

    def overlap(self) -> pd.DataFrame:
        return self.results.table("overlap")

    def pairs(self) -> pd.DataFrame:
        table = self._of_split("pairs", "test")
        table = table.merge(self._shown("test")[[*MODEL]].rename(columns={"sampler": "against"}))
        chances = {name: significant(table[name].clip(lower=1e-4), 2) for name in ("p_value", "q_value")}
        return table.assign(**chances, **{name: _coarse_auroc(table[name], table.places) for name in ESTIMATE})

    def agreement(self) -> pd.DataFrame:
        return self.results.table("agreement").round(dict.fromkeys(AGREEMENTS, 2))

    def periods(self) -> pd.DataFrame:
        table = _with_short_metrics(self._periods)
        table["event_rate"] = self._share(table.event_rate, table.rows)
        for name in table.filter(regex="^(mean_risk|event_rate_|risk_distance)"):
            table[name] = significant(table[name], 2)
        of_outcomes, of_risks = (list(table.filter(regex=name)) for name in ("|".join(MONITORED), "risk"))
        table.loc[~_is_safe(table.events, table.rows, table.least), [*of_outcomes, "events"]] = None
        table.loc[table.rows < table.least, [*of_outcomes, *of_risks, "events"]] = None
        table["alerts"] = table.alerts.mask(table.rows < table.least, "")
        return self._counted(table, "rows", "events", "training_rows")

    def shifts(self) -> pd.DataFrame:
        table = self.results.table("shifts").merge(self._periods[[*MODEL, "evaluated_on", "period", "rows", "least"]])
        table = self._of_supported(table[_is_safe(table.having, table.rows, table.least) & (table.rows >= table.least)])
        here = self._mean(table.here, table.having, table.rows, table.is_share)
        distance = (here - table.development).where(table.is_share, table.distance)
        # Each of these would give back the exact share.
        coarse = {"impact": table.impact.round(2), "p_value": 10.0 ** np.ceil(np.log10(table.p_value.clip(lower=1e-6)))}
        return table.assign(here=here, distance=significant(distance, 2), **coarse)

    def learning(self) -> pd.DataFrame:
        table = self._of_split("learning", "test")
        table = table[_is_safe(table.training_events, table.training_rows, table.least)]
        coarse = {name: _coarse_auroc(table[name], table.places) for name in ("auroc", "lower", "upper")}
        return self._counted(table.assign(**coarse), "training_rows", "training_events")

    def notes(self) -> pd.DataFrame:
        return self.results.table("notes")

    def broken_rows(self) -> pd.DataFrame:
        return self._counted(self.results.table("broken_rows").assign(least=self.minimum), "rows", "of_rows")

    def skipped(self) -> pd.DataFrame:
        """A reason may quote counts, data or a path, so only its cause leaves."""
        table = self.results.table("skipped")
        return table.assign(reason=table.cause.map(SHARED_REASONS))

    def withheld(self) -> list[str]:
        lines, table = [], self._evaluations
        for (database, outcome), own in table.groupby(["evaluated_on", "outcome"], sort=False):
            where = f"{outcome} in {database}"
            if splits := own.split[own.is_hidden].unique().tolist():
                lines.append(
                    f"{where}: metrics and curves that would reveal a small count are withheld ({', '.join(splits)})."
                )
            if ((own.digits < _FULL) & ~own.is_hidden).any():
                lines.append(f"{where}: metrics that would reveal a small difference have fewer digits.")
        return lines + [
            f"{described(names._asdict())}: its covariates are not listed, since one rests on too few people."
            for names in self._unsupported.itertuples(index=False)
        ]

    @cached_property
    def _populations(self) -> pd.DataFrame:
        table = self.results.table("populations")
        # Fewer people than the minimum cannot have this many entries between them.
        table["least"] = ((self.minimum - 1) * table.most_entries + 1).astype(np.int64)
        pairs = table.merge(table, on="database", suffixes=("", "_other"))
        near = pairs[_is_small((pairs.rows - pairs.rows_other).abs(), np.maximum(pairs.least, pairs.least_other))]
        table["is_delicate"] = pd.MultiIndex.from_frame(table[[*POPULATION]]).isin(
            pd.MultiIndex.from_frame(near[[*POPULATION]])
        )
        table["is_delicate"] |= _is_small(table.rows - table.training_rows - table.test_rows, table.least)
        table["has_small_split"] = ~(
            _is_safe(table.test_events.fillna(0), table.test_rows.fillna(0), table.least)
            & _is_safe(table.training_events.fillna(0), table.training_rows.fillna(0), table.least)
        )
        return table

    @cached_property
    def _evaluations(self) -> pd.DataFrame:
        """What may be said of each model's evaluation on each set of rows."""
        traits = self._populations[[*POPULATION, "least", "is_delicate", "has_small_split"]]
        table = self.results.table("evaluations").merge(traits.rename(columns={"database": "evaluated_on"}))
        rows, events = table.rows.astype(float), table.events.astype(float)
        has_small_level = (table.risk_levels > 1) & _is_small(table.smallest_at_a_level, table.least)
        few = has_small_level & (table.risk_levels <= _FEW_LEVELS)
        # A remedy may train on nearly all rows, and the rest could be had by subtraction.
        most = table.groupby(["developed_on", "evaluated_on", "outcome", "split"]).rows.transform("max")
        table["is_delicate"] |= _is_small(most - table.rows, table.least)
        is_coarse = few | table.is_delicate
        pairs = np.maximum(events * (rows - events), 1)
        return table.assign(
            evaluation=np.arange(len(table)),
            size=table.rows,
            size_with=table.events,
            has_both=(events > 0) & (events < rows),
            has_few_levels=few,
            has_small_f1_cell=_is_small(table.smallest_at_max_f1, table.least),
            is_hidden=~_is_safe(table.events, table.rows, table.least)
            | (table.has_small_split & (table.split != "external"))
            | (has_small_level & (table.risk_levels <= _SOLVABLE_LEVELS)),
            digits=np.select([~is_coarse, (rows >= 5000) | ~table.is_delicate], [_FULL, 3], 2),
            places=np.select([~is_coarse, ~table.is_delicate], [15, 3], np.clip(np.floor(np.log10(pairs)) - 1, 2, 4)),
        ).drop(columns=["rows", "events"])

    @cached_property
    def _periods(self) -> pd.DataFrame:
        table = self.results.table("periods")
        return table.merge(self._populations[[*POPULATION, "least"]].rename(columns={"database": "evaluated_on"}))

    @cached_property
    def _unsupported(self) -> pd.DataFrame:
        models = self.results.table("models")
        return models[(models.rarest_covariate < self.minimum).fillna(False)][[*MODEL]]

    def _of_populations(self, name: str, **renamed: str) -> pd.DataFrame:
        wanted = self._populations[[*POPULATION, "least"]].assign(
            **{new: self._populations[old] for new, old in renamed.items()}
        )
        return self.results.table(name).merge(wanted)

    def _of_evaluations(self, name: str, also_hidden: bool = False) -> pd.DataFrame:
        wanted = self._evaluations if also_hidden else self._evaluations[~self._evaluations.is_hidden]
        return self.results.table(name).merge(wanted, on=list(EVALUATION))

    def _of_split(self, name: str, split: str) -> pd.DataFrame:
        return self.results.table(name).merge(self._shown(split), on=list(MODEL))

    def _shown(self, split: str) -> pd.DataFrame:
        return self._evaluations[(self._evaluations.split == split) & ~self._evaluations.is_hidden]

    def _share(self, shares: pd.Series, size: pd.Series) -> pd.Series:
        size = size.astype(float)
        return significant(rounded_share((shares * size).round(), size, self.minimum), 3)

    def _of_supported(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.merge(self._unsupported, how="left", indicator=True).query("_merge == 'left_only'")

    def _counted(self, table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        """A small count is left blank."""
        shown = {name: rounded(table[name], self.minimum).mask(_is_small(table[name], table.least)) for name in columns}
        return table.assign(**shown)

    def _mean(self, means: pd.Series, having: pd.Series, size: pd.Series, is_share: pd.Series) -> pd.Series:
        shares = rounded_share(having.astype(float), size.astype(float), self.minimum)
        return significant(shares, 4).where(is_share, significant(means, np.where(size >= 5000, 3, 2)))


def _coarse_difference(table: pd.DataFrame, one: pd.Series, other: pd.Series) -> pd.Series:
    """Between shares, it is worked out again from the rounded ones."""
    of_shares = standardised_difference(one, share_spread(one), other, share_spread(other))
    return table.difference.mask(table.is_share, of_shares).round(2)


def _with_short_metrics(table: pd.DataFrame) -> pd.DataFrame:
    names = [name for name in table if name.startswith(("auroc", "auprc", "observed_expected", "calibration_slope"))]
    return table.round(dict.fromkeys(names, 2))


def _coarse_auroc(values: pd.Series, places: pd.Series) -> pd.Series:
    return values.round(3).mask(places < 3, values.round(2))


def _is_small(counts: pd.Series, least: pd.Series) -> pd.Series:
    return ((counts > 0) & (counts < least)).fillna(False).astype(bool)


def _is_safe(part: pd.Series, whole: pd.Series, least: pd.Series) -> pd.Series:
    return ~_is_small(part, least) & ~_is_small(whole - part, least)


def _without_files(settings: Any) -> Any:
    """A file of cohort rows is local, and so are its name and checksum."""
    if isinstance(settings, dict):
        return (
            {"file": "a local file"}
            if "sha256" in settings
            else {key: _without_files(one) for key, one in settings.items()}
        )
    return list(map(_without_files, settings)) if isinstance(settings, list) else settings
