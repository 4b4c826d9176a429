"""The decision curves that set a study's own models beside its existing ones."""

import pandas as pd

from omop_plp.evaluation.across_models.sampling import UNSAMPLED
from omop_plp.results.tables import EVALUATION, POPULATION
from omop_plp.study.model_key import METHOD, MODEL, PROBLEM, described

PLOT = "decision_existing"
_PLOTTED = ("risk_from", "net_benefit", "net_benefit_all")


def existing_curves(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Return the curves of each population that has an existing model. All of one population's are of the same rows.

    They are of its test rows if it has any, and otherwise of the validations there. Of the models that differ only in
    their sampler, the unsampled or the first one is kept. A curve that is too coarse to be true is left out.
    """
    curves = tables["curves"][tables["curves"].is_drawn].merge(tables["models"][[*MODEL, "existing_from"]])
    sizes = tables["metrics"].query("metric == 'auroc'").set_index(list(EVALUATION)).rows
    curves = curves.join(sizes.rename("evaluated_rows"), list(EVALUATION))
    parts = [curves.assign(model="")[:0]]
    for _, own in curves.groupby(["evaluated_on", *PROBLEM], sort=False) if (curves.existing_from != "").any() else ():
        tested = own[own.split == "test"]
        # A model that knows some of a database's rows is validated on fewer than the others.
        own = tested if len(tested) else own[own.evaluated_rows == own.evaluated_rows.max()]
        own = own.assign(home=own.developed_on.where(own.existing_from == "", ""))
        models = own.sort_values("sampler", key=lambda names: names != UNSAMPLED, kind="stable")
        models = models.drop_duplicates(["home", *METHOD])[[*MODEL, "home"]]
        if (models.home == "").any():
            has_homes = models.home.nunique() > 2
            labels = [
                described(row, METHOD) + (f", from {row['home']}" if has_homes and row["home"] else "")
                for row in models.to_dict("records")
            ]
            own = own.merge(models.assign(model=labels))
            # Each model's counts are rounded apart, so flagging everyone is drawn from one event rate.
            rate = own.groupby("model").net_benefit_all.max().median()
            parts.append(own.assign(net_benefit_all=(rate - own.risk_from) / (1 - own.risk_from)))
    found = pd.concat(parts, ignore_index=True)
    return found.assign(database=found.evaluated_on)[
        [*dict.fromkeys([*MODEL, *POPULATION]), "split", "model", *_PLOTTED]
    ]


def compared_populations(tables: dict[str, pd.DataFrame]) -> list[tuple[int, tuple]]:
    """Return each population that has such curves, with its number and its split."""
    splits = tables["existing_curves"].drop_duplicates(list(POPULATION))[[*POPULATION, "split"]]
    numbered = tables["populations"][list(POPULATION)].assign(number=range(len(tables["populations"])))
    return [(row.number, row) for row in numbered.merge(splits).itertuples()]
