"""Answers the summary's questions in a sentence or two."""

import math
from collections.abc import Collection

import numpy as np
import pandas as pd

from omop_plp.evaluation.across_models.choosing import NEGLIGIBLE
from omop_plp.evaluation.across_models.sampling import UNSAMPLED, Choice, quartiles
from omop_plp.results.report.overview import CALIBRATED, ModelSummary, Score
from omop_plp.results.report.wording import (
    ABOUT,
    ProblemNames,
    count,
    fixed,
    held,
    listed,
    sentences,
    signed,
    significant,
)


def trust(leaders: list[ModelSummary], names: ProblemNames) -> str:
    known = [one for one in leaders if one.headline("auroc").is_known]
    horizons = dict.fromkeys(filter(None, (names.horizon(one.key) for one in known)))
    by = "" if not horizons else f" {listed(horizons)}" if len(horizons) == 1 else " at their horizons"
    concordances = [score for one in leaders if (score := one.headline("harrell_c")).is_known]
    concordance = f"Harrell's C is {_span(concordances)}." if concordances else ""
    if 0 < len(concordances) < len(leaders):
        concordance = f"For {len(concordances)} of the {len(leaders)}, {concordance}"
    if not known:
        if any(one.is_untested for one in leaders):
            return (
                "These results do not say. The study kept no test rows, and the best of many cross-validated scores "
                "flatters. For an honest estimate, set 'outer_folds' in the split."
            )
        return sentences("These results do not say: no model has an AUROC that can be shown.", concordance)
    if len(leaders) == 1:
        auroc, ratio = (leaders[0].headline(metric) for metric in ("auroc", "observed_expected"))
        interval = "" if math.isnan(auroc.lower) else f" ({auroc.interval(2)})"
        interval = " (too few sites for an interval)" if auroc.has_too_few_sites else interval
        calibration = f", and observed over expected events is {ratio.text(2)}" if ratio.is_known else ""
        return sentences(
            f"On rows that it did not see, its AUROC{by} is {auroc.text(2)}{interval}{calibration}.",
            concordance,
            f"Take care: {'; '.join(doubts)}." if (doubts := leaders[0].doubts) else "",
        )
    unknown, doubtful = len(leaders) - len(known), sum(bool(one.doubts) for one in leaders)
    how_many = f"{doubtful if doubtful < len(leaders) else 'each'} of the {len(leaders)}"
    some = f"{len(known)} of the {len(leaders)}" if unknown else f"the {len(leaders)}"
    return sentences(
        f"On rows that they did not see, the AUROC{by} of {some} leading models is "
        f"{_span([one.headline('auroc') for one in known])}.",
        f"For the other{f' {unknown}' if unknown > 1 else ''} it is withheld or has no estimate." if unknown else "",
        concordance,
        f"Take care with {how_many}, as flagged below." if doubtful else "None is flagged.",
    )


def _span(scores: list[Score]) -> str:
    """Return the lowest and the highest value. Where they are rounded, the span holds whatever they can be."""
    least, most = min(one.ends[0] for one in scores), max(one.ends[1] for one in scores)
    if fixed(least, 2) == fixed(most, 2):
        return fixed(least, 2)
    if any(one.is_rounded for one in scores):
        return f"within {fixed(math.floor(100 * least) / 100, 2)} to {fixed(math.ceil(100 * most) / 100, 2)}"
    return f"from {fixed(least, 2)} to {fixed(most, 2)}"


def _median(scores: list[Score]) -> str:
    least, most = np.median([one.ends for one in scores], axis=0).tolist()
    return held(least, most, 2) if most > least else fixed(least, 2)


def reach(leaders: list[ModelSummary]) -> str:
    pairs = [(one.own("auroc"), score) for one in leaders for score in one.external("auroc")]
    if not pairs:
        return "These results do not say: they have no AUROC from a validation on another database."
    ratios = [score.value for one in leaders for score in one.external("observed_expected")]
    calibrated = sum(CALIBRATED[0] <= ratio <= CALIBRATED[1] for ratio in ratios)
    at_home = f", against {_median([own for own, _ in pairs])} at home" if all(own.is_known for own, _ in pairs) else ""
    unknown = sum(place[:2] == ("auroc", "external") for one in leaders for place in one.scores) - len(pairs)
    models = "the leading models" if len(leaders) > 1 else "the leading model"
    within = f"within {CALIBRATED[0]} to {CALIBRATED[1]}"
    return sentences(
        f"In {count(len(pairs), 'validation')} of {models} on other databases, the "
        f"{'median ' if len(pairs) > 1 else ''}AUROC is {_median([there for _, there in pairs])}{at_home}.",
        f"That leaves out {unknown} whose AUROC is withheld or cannot be estimated." if unknown else "",
        f"Observed over expected events is {within} in {calibrated} of {len(ratios)}." if ratios else "",
    )


def _about(table: pd.DataFrame) -> str:
    """Return the mark for a figure that is worked out from this table, if its figures are rounded."""
    return ABOUT if "rounded_to" in table and table.rounded_to.any() else ""


def comparisons(summary: pd.DataFrame, is_rounded: bool) -> list[str]:
    """Return a sentence on the two covariate sets that differ most, and one on the two learners."""
    about = ABOUT if is_rounded else ""
    return [
        f"{row.compared} against {row.against}: the test AUROC differs by "
        + (
            f"a median of {about}{signed(row.median)}. It is clearly higher in {row.clearly_higher} "
            f"of {row.tests} comparisons, and clearly lower in {row.clearly_lower}."
            if row.tests > 1
            else f"{about}{signed(row.median)}, which {'is a clear gain' if row.clearly_higher else 'could be chance'}."
        )
        for row in summary.drop_duplicates("differs_in").itertuples()
    ]


def sampling(changes: pd.DataFrame, choice: Choice | None, is_ranked: bool) -> str:
    usable = changes.dropna(subset="auroc_change")
    if usable.empty and len(changes):
        return "These results do not say: the AUROCs that would tell are withheld, or cannot be estimated."
    if usable.empty and is_ranked:
        return "Without a test set, this study can only rank the samplers by their best cross-validated scores."
    if usable.empty:
        return "These results do not say: they have no sampled model to compare with an unsampled one."
    split = "test" if (usable.split == "test").any() else "external"
    own = usable[usable.split == split].auroc_change
    lower, median, upper = quartiles(own)
    change = _about(changes) + signed(median)
    spread = f" (interquartile range {signed(lower)} to {signed(upper)})" if len(own) > 3 else ""
    figures = f"In {count(len(own), 'comparison')}, it changed the {split} AUROC by a median of {change}{spread}."
    if unknown := int((changes.split == split).sum()) - len(own):
        figures += f" That leaves out {count(unknown, 'comparison')} whose AUROC is withheld or cannot be estimated."
    if choice and choice.median >= NEGLIGIBLE and choice.p_value < 0.05:
        gain = _about(changes) + signed(choice.median)
        return f"Sampling helped, by {gain}, if cross-validation chose the sampler. {figures}"
    if median >= NEGLIGIBLE or (choice and choice.median >= NEGLIGIBLE):
        return f"Sampling may have helped, but the gain could be chance. {figures}"
    return f"Sampling did not help{': it is a tie' if median > -NEGLIGIBLE else ''}. {figures}"


def ranking(ranks: pd.DataFrame, samplers: Collection[str]) -> str:
    """Return who leads, and whether that is more than a tie or chance. `samplers` are all that were applied."""
    if ranks.empty:
        return ""
    first = ranks.iloc[0]
    basis = "mean AUROC on test rows" if first.split == "test" else "best cross-validated AUROC, which flatters all"
    left_out = [name for name in samplers if name not in set(ranks.sampler)]
    return sentences(
        f"On {count(int(first.data_sets), 'data set')}, samplers are ranked by their {basis}.",
        "Only the learners, selectors and remedies that all of them share are counted.",
        "The AUROCs are rounded, so close samplers may be in the wrong order." if _about(ranks) else "",
        _first_place(ranks),
        _friedman(ranks),
        f"Left out for lack of an estimate on every data set: {listed(map(_sampler, left_out))}." if left_out else "",
    )


def _sampler(name: str) -> str:
    return "no sampling" if name == UNSAMPLED else name


def _first_place(ranks: pd.DataFrame) -> str:
    first = ranks.iloc[0]
    leading = ranks.sampler[np.isclose(ranks.mean_rank, first.mean_rank)].tolist()
    names, rank = listed(map(_sampler, leading)), f"a mean rank of {fixed(first.mean_rank, 1)} of {len(ranks)}"
    if len(leading) > 1:
        return f"First place is a tie between {names}, with {rank}."
    if first.sampler != UNSAMPLED and first.gain < NEGLIGIBLE:
        gain = f"its mean change in AUROC is {_about(ranks)}{signed(first.gain)}"
        return f"Although {names} has {rank}, it does no better than tie with no sampling: {gain}."
    return f"First place goes to {names}, with {rank}."


def _friedman(ranks: pd.DataFrame) -> str:
    first = ranks.iloc[0]
    if first.data_sets < 2 or len(ranks) < 3:
        return "Any order could be chance: Friedman's test needs two data sets and three samplers."
    if math.isnan(first.friedman_p):
        return "They have the same score on every data set."
    finding = "the samplers differ" if first.friedman_p < 0.05 else "the order could be chance"
    return f"By Friedman's test, {finding} (p = {significant(first.friedman_p, 2)})."
