"""Sets the models of a few predictors beside the best model that has no such limit."""

from typing import TYPE_CHECKING

from omop_plp.study.model_key import MODEL, PROBLEM

if TYPE_CHECKING:
    import pandas as pd


def with_full_models(sizes: "pd.DataFrame", metrics: "pd.DataFrame") -> "pd.DataFrame":
    """Return the table `model_sizes` with `full_model` and `full_auroc`, which are missing where there is none.

    That is the learner with the highest cross-validated AUROC among the other models of the same problem and database.
    """
    keys, scored = ["developed_on", *PROBLEM], metrics.query("split == 'cv' and metric == 'auroc' and value == value")
    marked = scored.merge(sizes[list(MODEL)].drop_duplicates(), how="left", indicator="is_small")
    best = marked.query("is_small == 'left_only'").sort_values("value", ascending=False, kind="stable")
    named = best.drop_duplicates(keys).rename(columns={"learner": "full_model", "value": "full_auroc"})
    return sizes.merge(named[[*keys, "full_model", "full_auroc"]], how="left", on=keys)
