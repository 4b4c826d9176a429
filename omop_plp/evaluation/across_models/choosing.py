"""Sets each site's own model beside the other sites', the combined and the pooled, on sites that they did not see."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd

from omop_plp.evaluation.across_models.sampling import UNSAMPLED
from omop_plp.evaluation.pooling import mean_over_sites
from omop_plp.study.across_sites import WAYS, BuiltFrom
from omop_plp.study.model_key import MODEL, PROBLEM, days_trained_on

# A smaller difference in AUROC is of no use to anyone.
NEGLIGIBLE = 0.005
# Beside `combined` and `pooled`: each site's model at home, and the mean of the other sites' models there.
OWN, OTHERS = "own", "others"
ONE_SITES = "model of "  # and the name of the site
BETTER, WORSE, TIE, TOO_FEW = "better", "worse", "tie", "too few sites"
RECIPE = {name: str for name in MODEL if name != "developed_on"}
# A rounded figure comes with the least and the most that it can be.
_ENDS = ("", "_least", "_most")
_SCORES: dict[str, type] = {**RECIPE, "site": str, "model": str}
_SCORES |= {metric + end: float for metric in ("auroc", "observed_expected") for end in _ENDS} | {"note": str}
_DIFFERENCES: dict[str, type] = {**RECIPE} | dict.fromkeys(("question", "model", "against"), str) | {"sites": int}
_DIFFERENCES |= dict.fromkeys(("value", "lower", "upper"), float) | {"finding": str}


def choice_tables(tables: Mapping[str, pd.DataFrame], databases: Collection[str]) -> dict[str, pd.DataFrame]:
    """Return each candidate's scores at each site, and the differences in AUROC that decide between the candidates."""
    scores = _of_one_recipe(_scores(tables, databases), tables["metrics"])
    rows, kept = [], []
    for key, own in scores.groupby(list(RECIPE), sort=False):
        aurocs = own.pivot(index="site", columns="model", values="auroc").dropna(axis=1, how="all")
        if found := list(_differences(aurocs)):
            rows += [[*key, *row] for row in found]
            kept += own.index.tolist()
    return {
        "choice_scores": scores.loc[kept, list(_SCORES)].astype(_SCORES),
        "choice_differences": pd.DataFrame(rows, columns=list(_DIFFERENCES)).astype(_DIFFERENCES),
    }


def is_one_sites(model: str) -> bool:
    """Return whether a candidate is the model of one named site."""
    return model.startswith(ONE_SITES)


def _scores(tables: Mapping[str, pd.DataFrame], databases: Collection[str]) -> pd.DataFrame:
    """Return a row for each model and each site at which it counts, with its name as a candidate."""
    metrics, keys = tables["metrics"], [*MODEL, "evaluated_on", "split"]
    ours = tables["models"].loc[tables["models"].existing_from == "", list(MODEL)]

    def of(metric: str, *others: str) -> pd.DataFrame:
        names = {f"value{end}": metric + end for end in _ENDS}
        own = metrics[(metrics.metric == metric) & (metrics.split != "cv")]
        return own.reindex(columns=[*keys, *names, *others]).rename(columns=names)

    table = of("auroc", "note").merge(ours).merge(of("observed_expected"), how="left", on=keys)
    developers = set(ours.developed_on)

    def candidate(developed_on: str, site: str, split: str) -> str:
        way, left_out = BuiltFrom.of(developed_on, databases)
        if way == "site" and developed_on == site:
            return OWN if split == "test" else ""
        if way == "site":
            return ONE_SITES + developed_on
        # The whole model counts only at a site that cannot have helped to build it.
        is_unseen = left_out == site if left_out else site not in developers
        return way if is_unseen and split == "external" else ""

    table["model"] = list(map(candidate, table.developed_on, table.evaluated_on, table.split))
    table = table[table.model != ""].rename(columns={"evaluated_on": "site"})
    return table.drop_duplicates([*RECIPE, "site", "model"])


def _of_one_recipe(scores: pd.DataFrame, metrics: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of one learner and its steps for each problem, so that only the source of the models differs.

    It is the best in cross-validation of those with the most kinds of candidate. The scores here would flatter a pick.
    """
    kinds = scores.assign(kind=scores.model.where(scores.model.isin([OWN, *WAYS]), OTHERS))
    recipes = kinds.groupby(list(RECIPE), sort=False).kind.nunique().to_frame()
    tuned = metrics[(metrics.metric == "auroc") & (metrics.split == "cv")].groupby(list(RECIPE)).value.mean()
    recipes = recipes.join(tuned).reset_index().assign(is_unsampled=lambda table: table.sampler == UNSAMPLED)
    recipes["days"] = recipes.remedy.map(days_trained_on)
    best = recipes.sort_values(["kind", "days", "value", "is_unsampled"], ascending=False, kind="stable")
    return scores.merge(best.drop_duplicates(list(PROBLEM))[list(RECIPE)])


def _differences(aurocs: pd.DataFrame) -> Iterator[list[object]]:
    """Yield the comparisons of one problem, from its AUROCs by site and candidate."""
    unseen = aurocs.drop(columns=OWN, errors="ignore")
    # Sites differ more than models do, so a model is ranked by how it stands among the others at each site.
    standing = unseen.sub(unseen.mean(axis=1), axis=0).mean().round(9)
    ranked = sorted(unseen, key=lambda name: (-standing[name], is_one_sites(name)))
    ways, singles = [name for name in ranked if name in WAYS], [name for name in ranked if name not in WAYS]
    aurocs = aurocs.assign(**{OTHERS: unseen[singles].mean(axis=1)}) if singles else aurocs
    pairs = [("new site", ranked[0], other) for other in ranked[1:]]
    pairs += [("several sites", way, OTHERS) for way in ways if singles]
    pairs += [("own site", name, OWN) for name in (*ways, OTHERS) if {name, OWN} <= set(aurocs)]
    for question, one, other in pairs:
        gaps = (aurocs[one] - aurocs[other]).dropna().to_numpy()
        if len(gaps) or question == "new site":
            value, lower, upper = mean_over_sites(gaps)
            yield [question, one, other, len(gaps), value, lower, upper, _finding(value, lower, upper)]


def _finding(value: float, lower: float, upper: float) -> str:
    if np.isnan(lower):
        return TOO_FEW
    if lower <= 0 <= upper or abs(value) < NEGLIGIBLE:
        return TIE
    return BETTER if value > 0 else WORSE
