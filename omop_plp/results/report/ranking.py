"""The samplers in order, as in Demircioğlu (2024): each by its best model on each data set."""

import numpy as np
import pandas as pd

from omop_plp.evaluation.comparisons import rank_methods
from omop_plp.results.report.sampling import UNSAMPLED
from omop_plp.results.report.wording import count, fixed, significant
from omop_plp.results.tables import AGREEMENTS, DEVELOPMENT
from omop_plp.study.model_key import MODEL

_DATA_SET, _PAIR = list(DEVELOPMENT), ["sampler", "against"]
_RANKS = [
    "sampler",
    "mean_rank",
    "lower",
    "upper",
    "gain",
    "least_gain",
    "most_gain",
    "data_sets",
    "friedman_p",
    "split",
]


def ranking_tables(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    scores, split = _best_scores(tables)
    ranks, wins = pd.DataFrame(columns=_RANKS), pd.DataFrame(columns=[*_PAIR, "wins", "nemenyi_p"])
    if len(scores) and len(scores.columns) > 1:
        found = rank_methods(scores.to_numpy())
        gains, means = scores.sub(scores.get(UNSAMPLED, np.nan), axis=0), found.of_each.mean(axis=0)
        ends = (means + side * found.critical_difference / 2 for side in (-1, 1))
        columns = (
            scores.columns,
            means,
            *ends,
            gains.mean(),
            gains.min(),
            gains.max(),
            len(scores),
            found.friedman_p,
            split,
        )
        ranks = pd.DataFrame(dict(zip(_RANKS, columns, strict=True))).sort_values("mean_rank", kind="stable")
        every = pd.MultiIndex.from_product([scores.columns] * 2, names=_PAIR)
        wins = pd.DataFrame({"wins": found.wins.ravel(), "nemenyi_p": found.nemenyi_p.ravel()}, every)
        wins = wins.loc[pd.MultiIndex.from_product([ranks.sampler] * 2, names=_PAIR)].reset_index()
    agreement = _both_ways(tables["agreement"]).groupby(_PAIR, sort=False)[list(AGREEMENTS)].mean()
    return {
        "sampling_ranks": ranks.reset_index(drop=True),
        "sampling_wins": wins[wins.sampler != wins.against],
        "sampling_pairs": _significant_wins(tables["pairs"]),
        "sampling_agreement": agreement.reset_index(),
    }


def verdict(ranks: pd.DataFrame) -> str:
    if ranks.empty:
        return ""
    first, basis = (
        ranks.iloc[0],
        "AUROC on test rows" if ranks.split.iloc[0] == "test" else "cross-validated AUROC, which flatters them all",
    )
    said = (
        f"On {count(int(first.data_sets), 'data set')}, each sampler is ranked by its best model's {basis}. "
        f"{first.sampler} comes first, with a mean rank of {fixed(first.mean_rank, 1)} of {len(ranks)}. "
    )
    if np.isnan(first.friedman_p):
        return said + "Friedman's test needs two data sets and three samplers."
    finding = "the samplers differ" if first.friedman_p < 0.05 else "the order could be chance"
    return said + f"By Friedman's test, {finding} (p = {significant(first.friedman_p, 2)})."


def _best_scores(tables: dict[str, pd.DataFrame]) -> tuple[pd.DataFrame, str]:
    """Data sets by samplers. Cross-validation picks each best model, and test rows score it if there are any."""
    tuned = tables["tuning"].query("chosen").drop_duplicates(list(MODEL))
    best = tuned.sort_values("cv_auroc", ascending=False, kind="stable").drop_duplicates([*_DATA_SET, "sampler"])
    tested = tables["metrics"].query("metric == 'auroc' and split == 'test'")[[*MODEL, "value"]]
    best, split = (best.merge(tested), "test") if len(tested) else (best.assign(value=best.cv_auroc), "cv")
    scores = best.pivot(index=_DATA_SET, columns="sampler", values="value").dropna(how="all")
    # The tests need every sampler on every data set, so one that failed anywhere is left out.
    return scores[[name for name in tables["models"].sampler.unique() if name in scores]].dropna(axis=1), split


def _both_ways(table: pd.DataFrame, *signed: str) -> pd.DataFrame:
    mirrored = table.assign(sampler=table.against, against=table.sampler, **{name: -table[name] for name in signed})
    return pd.concat([table, mirrored], ignore_index=True)


def _significant_wins(pairs: pd.DataFrame) -> pd.DataFrame:
    table = _both_ways(pairs.query("metric == 'auroc' and differs_in == 'sampler'"), "value")
    groups = table.assign(wins=(table.value > 0) & (table.q_value < 0.05)).groupby(_PAIR, sort=False)
    return groups.agg(tests=("wins", "size"), wins=("wins", "sum")).reset_index()
