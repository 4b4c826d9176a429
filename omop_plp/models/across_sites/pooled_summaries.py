"""What a pooled model says of its data.

Every count is a sum of the sites' rounded counts. Rounding the total instead would narrow a site's count down, once the
other sites' counts or the totals without each site were taken from it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from omop_plp._utils.rounding import DEFAULT_MINIMUM, rounded, significant
from omop_plp.data.moments import Moments, share_spread
from omop_plp.data.tabular.dataset import TableDataset
from omop_plp.evaluation.predictions import Predictions
from omop_plp.models.across_sites.parts import as_part, limits_of, summed_counts
from omop_plp.models.across_sites.pooled_rows import PooledRows
from omop_plp.models.assessment.description import described_columns, rounded_training_counts
from omop_plp.models.assessment.development import Developer
from omop_plp.models.drift.profile import profile_of
from omop_plp.models.model import Columns, Model
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.summaries import Development
from omop_plp.models.training.split import WHOLE
from omop_plp.study.across_sites import BuiltFrom

# This many columns identify a site's rows well, and are quick to compare.
_IDENTIFYING_COLUMNS = 60
_NO_PREDICTIONS = Predictions(np.zeros(0, bool), np.zeros(0))


def with_summaries_by_site(model: Model, sites: Sequence[Developer], pooled: PooledRows) -> Model:
    """Return the model with a part for each site, and with no count that was rounded from the pooled rows."""
    parts, width = [_part(model, site) for site in sites], len(model.covariate_ids)
    counts = summed_counts(parts)
    rows, events = counts.values()
    changes: dict[str, object] = {
        "settings": model.development.settings | {"sites": len(sites)},
        "case_mix": {"event rate": float(significant(events / rows, 3))} if rows and events else {},
        "cutoffs": None,
    }
    if BuiltFrom.of(model.key.developed_on).left_out is not None:
        changes |= {"only_for_evaluation": True, "fewest_people": 1}
    profile = profile_of(model, pooled.data, pooled.population.rows, _NO_PREDICTIONS, False)
    limits = limits_of([replace(model, profile=profile)], [np.arange(width)], width)
    persons = sum(one.profile.persons for one in parts if one.profile)
    return replace(
        model,
        columns=_with_summed_shares(model, pooled),
        development=model.development.model_copy(update=counts | changes),
        profile=limits and limits.model_copy(update={"persons": persons}),
        parts=tuple(parts),
    )


def _with_summed_shares(model: Model, pooled: PooledRows) -> Columns:
    design, columns, found = pooled.data.design, model.columns, model.columns_in(pooled.data)
    ones, counted, is_binary = np.zeros(len(found)), np.zeros(len(found)), np.ones(len(found), bool)
    for site in np.unique(pooled.site):
        rows = np.flatnonzero(pooled.site == site)
        having, mean, spread, *_ = (part[found] for part in Moments.of(design, rows))
        size = np.where(design.is_imputed[found], having, len(rows))
        ones, counted = ones + rounded(np.round(mean * size)), counted + rounded(size)
        is_binary &= np.isclose(spread**2, mean * (1 - mean), rtol=1e-9)
    # Enough people have the column, and lack it, even where each site's few were rounded away.
    counted = np.maximum(counted, 2 * DEFAULT_MINIMUM)
    shares = np.clip(ones, DEFAULT_MINIMUM, counted - DEFAULT_MINIMUM) / counted
    return replace(
        columns,
        means=np.where(is_binary, significant(shares, 3), columns.means),
        spreads=np.where(is_binary, significant(share_spread(shares), 3), columns.spreads),
    )


def _part(model: Model, site: Developer) -> Model:
    """Return the rounded summaries that identify a site's rows. They are of columns that are common at that site."""
    data, split, moments = site.data, site.split, site.trainer.moments
    columns = site.trainer.preparation.inputs_of(WHOLE).columns
    columns = columns[moments.behind[columns] >= DEFAULT_MINIMUM]
    if isinstance(data, TableDataset):
        # Only the columns that the model reads will be extracted where it is used.
        is_read = np.isin(list(data.kinds), list(model.design.predictors))
        columns = columns[is_read[data.origins[data.design.covariate[columns]]]]
    evenness = np.where(moments.is_binary, moments.spread, 1)[columns]
    columns = np.sort(columns[np.argsort(-evenness, kind="stable")[:_IDENTIFYING_COLUMNS]])
    (rows, events), (exact_events, exact_rows) = rounded_training_counts(split), split.training_counts
    has_small_class = min(exact_events, exact_rows - exact_events) < DEFAULT_MINIMUM
    problem = data.problem_reading(model.design.problem, data.design.covariate[columns])
    part = replace(
        model,
        columns=described_columns(data, Inputs(columns, np.zeros(len(columns))), moments, exact_rows),
        key=model.key._replace(developed_on=site.assessment.database),
        design=model.design.model_copy(update={"problem": problem}),
        development=Development(training_rows=rows, training_events=None if has_small_class else events, rounded=True),
        standardising=None,
    )
    if not len(columns):
        return as_part(part)
    # As for a site's own model, a later test period is left out.
    is_described = split.is_training | (split.is_test & (site.method.split.by != "time"))
    profile = profile_of(part, data, split.population.rows[is_described], _NO_PREDICTIONS, False)
    return as_part(replace(part, profile=profile))
