"""The shared tables that describe the models themselves."""

import json

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import round_within, short_settings, significant
from omop_plp.results.sharing.disclosure.estimates import (
    POOLED_STEP,
    relative_error,
)
from omop_plp.results.sharing.disclosure.gate import Gate
from omop_plp.results.sharing.disclosure.small_models import SOLVABLE_SIZE
from omop_plp.results.tables import AGREEMENTS
from omop_plp.study.model_key import MODEL, ModelKey

# Of a model's checksum, enough to notice nearly every refit, and too little to confirm a guess at its counts.
_SHORT_FIT = 2
_AS_IN_THE_MODEL = ("coefficient", "log hazard coefficient", "score coefficient", "points")


def models(gate: Gate) -> pd.DataFrame:
    table = gate.with_sides(gate.exact_models, "training")
    slope, intercept = table.correction_slope, table.correction_intercept
    return table.assign(
        correction_intercept=intercept.where(table.is_as_trained, round_within(intercept, 0.5)).where(table.is_safe),
        correction_slope=slope.where(table.is_as_trained, slope.round(1)).where(table.is_safe),
        settings=[_settings(one, None) for one in table.settings],
        fit=table.fit.where(table.is_as_trained & table.is_safe, table.fit.str[:_SHORT_FIT]),
        seconds=significant(table.seconds, 2),
        note=table.note.str.replace(r"\b\d[\d,.]*\b", "some", regex=True),
    )


def importance(gate: Gate) -> pd.DataFrame:
    table = gate.of_supported(gate.results.table("importance"))
    table = table.merge(gate.exact_models[[*MODEL, "is_safe", "is_as_trained"]])
    # The others are shares of a whole, from which no risk can be worked out.
    is_parameter = ~table.measure.str.startswith("share of")
    is_unaltered = table.is_as_trained & table.measure.isin(_AS_IN_THE_MODEL)
    is_intercept = table["rank"] == 0
    coarse = significant(table.importance, np.where(is_parameter, 1, 2))
    coarse = coarse.mask(is_intercept, round_within(table.importance, 0.5))
    return table.assign(
        importance=table.importance.where(is_unaltered | (is_intercept & table.is_as_trained), coarse),
        value_if_missing=table.value_if_missing.where(is_unaltered, significant(table.value_if_missing, 2)),
        weight=significant(table.weight, np.where(is_parameter, 1, 2)),
    )[table.is_safe | ~is_parameter]


def tuning(gate: Gate) -> pd.DataFrame:
    table = gate.of_split("tuning", "cv")
    # These are in the table model_sizes, with fewer digits.
    sizes = pd.Series([json.loads(one).get("predictors") for one in table.settings], table.index, float)
    table = table[~(sizes <= SOLVABLE_SIZE) | (gate.minimum == 1)]
    penalties = pd.Series([json.loads(one).get("lambda") for one in table.settings], table.index, float)
    largest = penalties.groupby(table.evaluation).transform("max")
    keys = map(ModelKey.of, table.to_dict("records"))
    metric = pd.Series([gate.study.method_of(key.problem, key.learner).training.metric for key in keys], table.index)
    # An empty model's score is a function of the event rate: its entropy, or the rate itself.
    shown, exact = (_entropy(rate).where(metric == "log_loss", rate) for rate in (table.shown_rate, table.rate))
    score = table.score.where(metric == "auroc", table.score * shown / exact)
    width = table.auroc_step.where(
        metric == "auroc", POOLED_STEP * score * relative_error(table.shown_rate, table.shown_rows)
    )
    return table.assign(
        settings=list(map(_settings, table.settings, largest)),
        cv_auroc=round_within(table.cv_auroc, table.auroc_step),
        score=round_within(score, width),
    )


def permutation(gate: Gate) -> pd.DataFrame:
    table = gate.of_supported(gate.of_split("permutation", "test"))
    return table.assign(auroc_lost=round_within(table.auroc_lost, table.auroc_step))


def overlap(gate: Gate) -> pd.DataFrame:
    return gate.results.table("overlap")


def agreement(gate: Gate) -> pd.DataFrame:
    return gate.results.table("agreement").round(dict.fromkeys(AGREEMENTS, 2))


def _entropy(rate: pd.Series) -> pd.Series:
    return -rate * np.log(rate) - (1 - rate) * np.log1p(-rate)


def _settings(text: str, largest_penalty: float | None) -> str:
    """Return a model's settings with its penalty as a share of the largest one tried, or else as a power of ten.

    The largest is a function of the strongest covariate's counts, and the others are known shares of it.
    """
    settings = json.loads(text)
    if (penalty := settings.get("lambda", 0)) > 0:
        del settings["lambda"]
        if largest_penalty:
            settings["share_of_largest_lambda"] = penalty / largest_penalty
        else:
            settings["lambda_about"] = 10.0 ** round(np.log10(penalty))
    return json.dumps(short_settings(settings))
