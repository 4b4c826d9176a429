"""Ranks the samplers over the data sets, by models that differ in nothing but their sampler."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from omop_plp.evaluation.across_models.sampling import TWINS, UNSAMPLED
from omop_plp.evaluation.comparisons import rank_methods
from omop_plp.study.model_key import DEVELOPMENT, MODEL

_PAIR = ["sampler", "against"]
# Equal scores must tie, whatever the order in which they were summed.
_PLACES = 9


def ranking_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return the samplers' mean ranks, their wins over each other, and how alike their selected covariates are."""
    scores, split = _scores(tables)
    ranks, wins = pd.DataFrame(columns=["sampler", "mean_rank"]), pd.DataFrame(columns=[*_PAIR, "wins", "nemenyi_p"])
    if len(scores) and len(scores.columns) > 1:
        ranks, wins = _ranks_and_wins(scores, split)
    agreement = tables["agreement"]
    mirrored = agreement.assign(sampler=agreement.against, against=agreement.sampler)
    return {
        "sampling_ranks": ranks,
        "sampling_wins": wins[wins.sampler != wins.against],
        "sampling_agreement": pd.concat([agreement, mirrored])
        .groupby(_PAIR, sort=False, as_index=False)
        .mean(numeric_only=True),
    }


def _ranks_and_wins(scores: pd.DataFrame, split: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    found = rank_methods(scores.to_numpy())
    gains, means = scores.sub(scores.get(UNSAMPLED, np.nan), axis=0), found.of_each.mean(axis=0)
    ranks = pd.DataFrame({"sampler": scores.columns, "mean_rank": means}).assign(
        lower=means - found.critical_difference / 2,
        upper=means + found.critical_difference / 2,
        gain=gains.mean().to_numpy(),
        least_gain=gains.min().to_numpy(),
        most_gain=gains.max().to_numpy(),
        data_sets=len(scores),
        friedman_p=found.friedman_p,
        split=split,
    )
    ranks = ranks.sort_values("mean_rank", kind="stable", ignore_index=True)
    every = pd.MultiIndex.from_product([scores.columns] * 2, names=_PAIR)
    wins = pd.DataFrame({"wins": found.wins.ravel(), "nemenyi_p": found.nemenyi_p.ravel()}, every)
    return ranks, wins.loc[pd.MultiIndex.from_product([ranks.sampler] * 2, names=_PAIR)].reset_index()


def _scores(tables: Mapping[str, pd.DataFrame]) -> tuple[pd.DataFrame, str]:
    """Return a row for each data set and a column for each sampler, and the split that the scores are from.

    Every sampler is scored by the same learners, selectors and remedies, so one whose models all lose to their twins
    cannot win. The score is their mean test AUROC. Without test rows it is the best cross-validated AUROC, as in
    Demircioğlu (2024), averaged over the remedies, since those are not cross-validated on the same rows.
    """
    tested = tables["metrics"].query("metric == 'auroc' and split == 'test'")
    tuned = tables["tuning"].query("chosen").drop_duplicates(list(MODEL)).rename(columns={"cv_auroc": "value"})
    rows, split = (tested, "test") if len(tested) else (tuned, "cv")
    twins = rows.pivot(index=TWINS, columns="sampler", values="value").dropna(thresh=2)
    # A sampler that was never needed is no sampling under another name.
    samplers = tables["models"].query("sampling != 'not needed'").sampler.unique()
    # The tests need every sampler on every data set, so one that lacks a score on one is left out.
    is_everywhere = twins.notna().groupby(list(DEVELOPMENT)).any().all()
    twins = twins[[name for name in samplers if is_everywhere.get(name, False)]].dropna()
    if split == "cv":
        twins = twins.groupby([*DEVELOPMENT, "remedy"]).max()
    return twins.groupby(list(DEVELOPMENT)).mean().round(_PLACES), split
