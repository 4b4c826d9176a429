"""The analyses of Yang et al. (2024): each sampled model against the same learner without sampling."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from omop_plp.study.model_key import DEVELOPMENT, METHOD, MODEL, described

UNSAMPLED = "none"
# The parts of the key that a sampled model shares with its unsampled twin.
TWINS = [key for key in MODEL if key != "sampler"]
_EVALUATION = [*MODEL, "evaluated_on", "split"]
_COMPARED = ["auroc", "max_f1"]
_CALIBRATION = [name + when for name in ("observed_expected", "calibration_slope") for when in ("_uncorrected", "")]
# With fewer pairs, the signed-rank test cannot reach 0.05.
_FEWEST_TO_TEST = 6


class Quartiles(NamedTuple):
    lower: float
    median: float
    upper: float


def quartiles(values: "pd.Series | Sequence[float]") -> Quartiles:
    return Quartiles(*np.quantile(values, [0.25, 0.5, 0.75]).tolist())


class Choice(NamedTuple):
    """The change in test AUROC from letting cross-validation pick each task's sampler, against not sampling."""

    tasks: int
    sampled: int
    median: float
    lower_quartile: float
    upper_quartile: float
    p_value: float


def sampling_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return the imbalance of each population, the changes that sampling made, and the samplers that were chosen."""
    wanted = tables["metrics"][tables["metrics"].metric.isin([*_COMPARED, *_CALIBRATION])]
    scores = wanted.pivot(index=_EVALUATION, columns="metric", values="value")
    scores = scores.reindex(columns=[*_COMPARED, *_CALIBRATION]).reset_index().rename_axis(columns=None)
    # A sampler that was not needed adds nothing: its zeros would pass for evidence.
    scores = tables["models"].query("sampling in ('none', 'applied')")[[*MODEL]].merge(scores)
    unsampled = scores[scores.sampler == UNSAMPLED][[*TWINS, "evaluated_on", "split", *_COMPARED]]
    paired = scores.merge(unsampled, on=[*TWINS, "evaluated_on", "split"], suffixes=("", "_unsampled"))
    paired = paired.assign(**{f"{name}_change": paired[name] - paired[f"{name}_unsampled"] for name in _COMPARED})
    sizes = tables["populations"].rename(columns={"database": "developed_on"})[[*DEVELOPMENT, "rows", "events"]]
    changes = paired.query("sampler != @UNSAMPLED and split != 'cv'").merge(sizes, how="left")
    return {
        "imbalance": _imbalance(sizes, unsampled),
        "sampling_changes": changes[[*_EVALUATION, "events", "auroc_change", "max_f1_change", *_CALIBRATION]],
        "sampling_summary": _summary(changes, tables["models"].sampler.unique().tolist()),
        "sampler_choices": _choices(paired),
    }


def choice_of(choices: pd.DataFrame) -> Choice | None:
    if not len(changes := choices.auroc_change.dropna().to_numpy()):
        return None
    p_value = np.nan
    # The learners and remedies of one data set share its test rows, so together they are one observation.
    by_data_set = choices.groupby(list(DEVELOPMENT)).auroc_change.mean().dropna().to_numpy()
    if np.count_nonzero(by_data_set) >= _FEWEST_TO_TEST:
        from scipy.stats import wilcoxon

        p_value = wilcoxon(by_data_set).pvalue
    lower, median, upper = quartiles(changes)
    return Choice(len(changes), int((choices.sampler != UNSAMPLED).sum()), median, lower, upper, float(p_value))


def _imbalance(sizes: pd.DataFrame, unsampled: pd.DataFrame) -> pd.DataFrame:
    tested = unsampled[unsampled.split == "test"]
    tested = tested.assign(method=[described(row, METHOD) for row in tested.to_dict("records")]).pivot(
        index=list(DEVELOPMENT), columns="method", values="auroc"
    )
    ratios = sizes.assign(
        imbalance_ratio=((sizes.rows - sizes.events) / sizes.events.mask(sizes.events == 0)).astype(float)
    )
    return ratios.merge(tested.add_prefix("auroc ").reset_index().astype(DEVELOPMENT))


def _summary(changes: pd.DataFrame, samplers: list[str]) -> pd.DataFrame:
    groups = changes.groupby(["split", "learner", "sampler"], sort=False)
    columns = {"comparisons": groups.auroc_change.count()}
    for name in ("auroc_change", "max_f1_change"):
        columns |= {
            name + end: groups[name].quantile(share) for end, share in (("", 0.5), ("_lower", 0.25), ("_upper", 0.75))
        }
    table = pd.DataFrame(columns | {name: groups[name].median() for name in _CALIBRATION}).reset_index()
    table = table.sort_values("sampler", key=lambda names: names.map(samplers.index), kind="stable")
    return table.sort_values("split", ascending=False, kind="stable")


def _choices(paired: pd.DataFrame) -> pd.DataFrame:
    """Return the test changes of the samplers that did best in cross-validation. Not sampling wins a tie."""
    tuned = paired[paired.split == "cv"].dropna(subset="auroc")
    tuned = tuned[tuned.groupby(TWINS).sampler.transform("size") > 1].assign(
        is_sampled=lambda rows: rows.sampler != UNSAMPLED
    )
    best = tuned.sort_values(["auroc", "is_sampled"], ascending=[False, True]).drop_duplicates(TWINS)
    return paired[paired.split == "test"].merge(best[[*MODEL]])[[*MODEL, "auroc_change", "max_f1_change"]]
