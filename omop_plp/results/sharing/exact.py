"""A site's own results in the tables that a report reads, with nothing rounded or withheld. They never leave a site."""

import pandas as pd

from omop_plp.evaluation.subgroups import wilson
from omop_plp.evaluation.thresholds import confusion_rates
from omop_plp.results.about import SharedAbout
from omop_plp.results.folder import Results
from omop_plp.results.sharing.aggregates import SHARED, Aggregates
from omop_plp.results.tables import EVALUATION, TABLES


def exact_aggregates(results: Results) -> Aggregates:
    tables = {name: results.table(name)[list(columns)] for name, (columns, _) in SHARED.items() if name in TABLES}
    tables["curves"] = _curves(results.table("risk_groups"))
    tables["rounding"] = pd.DataFrame(columns=list(SHARED["rounding"][0])).astype(SHARED["rounding"][0])
    minimums = dict.fromkeys(results.about.databases, results.minimum())
    about = SharedAbout.model_validate(dict(results.about) | {"min_cell_count": minimums, "withheld": []})
    return Aggregates(results.study, about, tables, exact_at=tuple(about.databases), is_rounded=False)


def _curves(groups: pd.DataFrame) -> pd.DataFrame:
    """Return each group of risk, with the result of flagging it and those above it."""
    groups = groups[::-1]
    # With censoring, these are more than were seen: as many as there would have been.
    events = (groups.observed * groups.rows).astype(float).fillna(0)
    cells = pd.DataFrame({"events": events, "others": groups.rows.astype(float) - events})
    by_evaluation = cells.groupby(groups.groupby(list(EVALUATION), sort=False).ngroup())
    flagged, total = by_evaluation.cumsum(), by_evaluation.transform("sum")
    rates = confusion_rates(
        flagged.events, flagged.others, total.events.to_numpy(), total.others.to_numpy(), groups.risk_from.to_numpy()
    )
    lower, upper = wilson(groups.observed, groups.rows.astype(float))
    curves = groups.assign(lower=lower, upper=upper, **rates)[(total.events > 0) & (total.others > 0)]
    return curves[list(SHARED["curves"][0])][::-1].reset_index(drop=True)
