"""A site's own results in the tables that a report reads, with nothing rounded or withheld. They never leave a site."""

import pandas as pd

from omop_plp.evaluation.subgroups import wilson
from omop_plp.evaluation.thresholds import confusion_rates
from omop_plp.results.folder import Results
from omop_plp.results.sharing.aggregates import SHARED, Aggregates
from omop_plp.results.tables import EVALUATION, TABLES


def exact_aggregates(results: Results, released: Aggregates) -> Aggregates:
    """Return the exact counterpart of these released aggregates. It also has the thresholds and the calibration."""
    tables = {name: results.table(name)[list(columns)] for name, (columns, _) in SHARED.items() if name in TABLES}
    bins = results.table("calibration").query("split != 'cv'")
    tables |= {name: results.table(name) for name in ("thresholds", "cutoffs")}
    tables |= {"curves": _curves(results.table("risk_groups")), "calibration": _calibration(bins)}
    tables["rounding"] = released.tables["rounding"][:0]
    about = released.about.model_copy(update={"withheld": []})
    return Aggregates(released.study, about, tables, exact_at=tuple(about.databases), is_rounded=False)


def _calibration(bins: pd.DataFrame) -> pd.DataFrame:
    """Return each bin with its interval, and with its mean risk before the correction for sampling."""
    before = bins[~bins.corrected][[*EVALUATION, "bin", "predicted"]]
    table = bins[bins.corrected].merge(before, "left", [*EVALUATION, "bin"], suffixes=("", "_uncorrected"))
    lower, upper = wilson(table.observed, table.rows.astype(float))
    return table.assign(lower=lower, upper=upper).drop(columns="corrected")


def _curves(groups: pd.DataFrame) -> pd.DataFrame:
    """Return each group of risk, with the result of flagging it and those above it."""
    groups = groups[::-1]
    # With censoring, these are more than were seen: as many as there would have been.
    events = (groups.observed * groups.rows).astype(float).fillna(0)
    cells = pd.DataFrame({"events": events, "others": groups.rows.astype(float) - events})
    evaluation = groups.groupby(list(EVALUATION), sort=False).ngroup()
    # Flagging the lowest group is flagging everyone, at any lower threshold too.
    groups = groups.assign(risk_from=groups.risk_from.where(evaluation.duplicated(keep="last"), 0.0))
    by_evaluation = cells.groupby(evaluation)
    flagged, total = by_evaluation.cumsum(), by_evaluation.transform("sum")
    rates = confusion_rates(
        flagged.events, flagged.others, total.events.to_numpy(), total.others.to_numpy(), groups.risk_from.to_numpy()
    )
    lower, upper = wilson(groups.observed, groups.rows.astype(float))
    curves = groups.assign(lower=lower, upper=upper, **rates)[(total.events > 0) & (total.others > 0)]
    return curves[list(SHARED["curves"][0])][::-1].reset_index(drop=True)
