"""Table 1 in the form that may leave a site."""

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import round_within, rounded, significant
from omop_plp.data.moments import share_spread, standardised_difference
from omop_plp.evaluation.table_one import ALL, CATEGORY, GROUPS, MEAN, MISSING, WITH, WITHOUT
from omop_plp.results.sharing.disclosure.counts import is_few, is_small
from omop_plp.results.sharing.disclosure.gate import Gate
from omop_plp.results.tables import POPULATION

RARE = "rarer categories"
_LINE = [*POPULATION, "characteristic", "kind", "level"]
_ByGroup = dict[str, pd.Series]


def table_one(gate: Gate) -> pd.DataFrame:
    """Counts are rounded as the table `covariates` rounds them, so that the two never narrow each other."""
    table, step = gate.of_populations("table_one"), gate.minimum
    table = _with_rare_pooled(table[~is_few(rounded(table.whole_rows, step), table.least, step)], step)
    exact = {group: table[table.group == group].reset_index(drop=True) for group in GROUPS}
    line = exact[ALL]
    sizes = {ALL: rounded(line.whole_rows, step), WITH: rounded(line.whole_events, step)}
    sizes[WITHOUT] = sizes[ALL] - sizes[WITH]
    has_both = ~is_few(sizes[WITH], line.least, step) & ~is_few(sizes[WITHOUT], line.least, step)
    sizes |= {group: sizes[group].where(has_both) for group in (WITH, WITHOUT)}

    counts = {group: rounded(own.rows.astype(float), step) for group, own in exact.items()}
    # Where one of the two is few, the other would say how few.
    is_parted = has_both & ~is_few(counts[WITH], line.least, step) & ~is_few(counts[WITHOUT], line.least, step)
    # The cells of a column bound its total from below, and with it a test set's share that may be small.
    has_counts = is_parted & gate.has_no_small_side(line, sizes[WITH])
    whole = counts[ALL].mask(is_few(counts[ALL], line.least, step)).mask(has_counts, counts[WITH] + counts[WITHOUT])
    counts = {ALL: whole} | {group: counts[group].where(has_counts) for group in (WITH, WITHOUT)}
    counts = {group: own.clip(upper=sizes[group]) for group, own in counts.items()}

    means, spreads = _means(gate, exact, is_parted)
    shares = {group: (counts[group] / sizes[group]).where(line.kind != MEAN) for group in GROUPS}
    (one, one_spread), (other, other_spread) = (
        (means[group].fillna(shares[group]), spreads[group].fillna(share_spread(shares[group])))
        for group in (WITH, WITHOUT)
    )
    difference = standardised_difference(one, one_spread, other, other_spread).round(2)
    shown = [
        own.assign(rows=counts[group], of_rows=sizes[group], share=significant(shares[group], 3)).assign(
            mean=means[group], sd=spreads[group], difference=difference
        )
        for group, own in exact.items()
    ]
    return pd.concat(shown).sort_index(kind="stable")


def _with_rare_pooled(table: pd.DataFrame, step: int) -> pd.DataFrame:
    """Return the table with a characteristic's rare categories as one, so that not even their names leave."""
    in_all = table.rows.where(table.group == ALL).ffill()
    is_rare = (table.kind == CATEGORY) & is_few(rounded(in_all, step), table.least, step)
    table = table.assign(
        level=table.level.mask(is_rare, RARE),
        # The place of the pooled row must not say where the rare categories came.
        place=table.groupby([*POPULATION, "characteristic"], sort=False).ngroup() * 3
        + is_rare
        + 2 * (table.kind == MISSING),
    )
    table["rows"] = table.groupby([*_LINE, "group"], sort=False).rows.transform("sum")
    return table.drop_duplicates([*_LINE, "group"]).sort_values("place", kind="stable")


def _means(gate: Gate, exact: dict[str, pd.DataFrame], is_parted: pd.Series) -> tuple[_ByGroup, _ByGroup]:
    """Return the means and the standard deviations, blank where they rest on few rows."""
    line, step = exact[ALL], gate.minimum
    counts = {group: own.rows.astype(float) for group, own in exact.items()}
    is_shown = {
        group: ~is_few(rounded(counts[group], step), line.least, step) & ~is_small(own.behind, line.least)
        for group, own in exact.items()
    }
    is_parted = is_parted & is_shown[WITH] & is_shown[WITHOUT]
    variances = (exact[group].sd ** 2 * (1 - 1 / counts[group]) for group in (WITH, WITHOUT))
    spread = np.sqrt(sum(variances) / 2).where(is_parted, line.sd)
    means, spreads = {}, {}
    for group, own in exact.items():
        size, is_kept = own.of_rows.astype(float), is_shown[ALL] if group == ALL else is_parted
        means[group] = pd.Series(gate.mean(own["mean"], size, spread)).where(is_kept)
        spreads[group] = pd.Series(round_within(own.sd, own.sd * gate.step_of_mean(counts[group]))).where(is_kept)
    # Rounded apart, the three means would narrow each other and the ratio of the groups' sizes.
    weights = {group: rounded(counts[group], step) for group in (WITH, WITHOUT)}
    joined = sum(means[group] * weights[group] for group in weights) / sum(weights.values())
    means[ALL] = means[ALL].mask(is_parted, gate.mean(joined, line.of_rows, spread))
    return means, spreads
