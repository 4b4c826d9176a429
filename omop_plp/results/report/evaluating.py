"""Says how the models were validated, measured, pooled, updated and monitored."""

import re
from collections.abc import Iterator

from omop_plp.evaluation.pooling import SITES_FOR_A_PREDICTION, SITES_FOR_AN_INTERVAL
from omop_plp.models.calibration.updating import FOLDS
from omop_plp.models.drift.history import ALL_FITTED, BASELINE, OPEN
from omop_plp.results.report.wording import count, listed, sentences
from omop_plp.results.report.work import Work
from omop_plp.study.external import AS_RECEIVED
from omop_plp.study.model_key import MODEL

_UPDATES = {"intercept": "a new intercept", "slope": "a new intercept and slope", "refit": "a refit"}
_REFIT = (
    "A refit recalibrated a linear model and added a lasso on the site\u2019s covariates, including those that the "
    "model lacked. It was blended with a purely local lasso in the proportion that cross-validation chose."
)


def validation(work: Work) -> Iterator[str]:
    existing = work.shared.tables["models"].query("existing_from != ''")[list(MODEL)].merge(work.metrics_of("test"))
    if names := [f"“{name}”" for name in existing.learner.unique()]:
        yield f"We scored {listed(names)}, unchanged, on the same test rows as our own models."
    if work.validated_on:
        yield f"We validated models, unchanged, on {listed(work.validated_on)}."
        yield "Rows that were recognised as a model\u2019s development data were left out of its validation."


def measures(work: Work) -> Iterator[str]:
    study = work.shared.study
    ranking = "Harrell\u2019s and Uno\u2019s C, and by the AUROC and AUPRC at the horizon"
    yield f"Discrimination was measured by {ranking if work.is_survival else 'the AUROC and AUPRC'}."
    if work.gives_risks:
        yield (
            f"Calibration{' at the horizon' if work.is_survival else ''} was measured by observed over expected "
            "events and the calibration intercept and slope, and overall error by the Brier score."
        )
    if work.has("curves"):
        yield "Decision curves give the net benefit."
    units = "persons" if work.knows_persons else "rows"
    formulas = "influence functions" + (", clustered by person" if work.knows_persons else "")
    replicates = sorted({one.evaluation.bootstrap for one in (study, *study.approaches)})
    if drawn := [count(one, "bootstrap sample") for one in replicates if one]:
        where = "Where a study asked for them, intervals" if 0 in replicates else "Intervals"
        yield f"{where} (95%) of the main measures come from {listed(drawn, 'or')} of {units}."
        yield f"Other intervals{', and those of the C index,' if work.is_survival else ''} come from {formulas}."
    else:
        yield f"Intervals (95%) come from {formulas}."
    if work.has("pairs"):
        yield (
            "Models were compared in pairs on the same test rows, with Benjamini and Hochberg\u2019s correction for "
            "the number of pairs."
        )
    if work.has("learning"):
        yield "For learning curves, development was repeated on shares of the training rows."
    if work.has("instability"):
        yield f"To see how stable the risks are, development was repeated on bootstrap samples of the training {units}."


def pooling(work: Work) -> str:
    pooled, left_out = (work.shared.tables[name].dropna(subset="value") for name in ("pooled", "left_out"))
    sites = [*pooled.sites, *left_out.sites]
    whose = ["a model\u2019s validations on several databases"] if len(pooled) else []
    whose += ["the scores of the databases that were left out"] if len(left_out) else []
    if not whose:
        return ""
    return sentences(
        f"We pooled {', and separately '.join(whose)}{',' if len(whose) > 1 else ''} by random effects (REML) on the "
        "logit AUROC, the log of observed over expected events, and the calibration slope.",
        "The spread between databases is given as τ and I².",
        "Intervals are Hartung-Knapp-Sidik-Jonkman\u2019s." if max(sites) >= SITES_FOR_AN_INTERVAL else "",
        "Prediction intervals for a new database have two fewer degrees of freedom than there were databases."
        if max(sites) >= SITES_FOR_A_PREDICTION
        else "",
        f"Fewer than {SITES_FOR_AN_INTERVAL} databases were too few for an interval."
        if min(sites) < SITES_FOR_AN_INTERVAL
        else "",
        f"Fewer than {SITES_FOR_A_PREDICTION} databases were too few for a prediction interval."
        if min(sites) < SITES_FOR_A_PREDICTION
        else "",
        "Models from different databases were compared by their mean difference in AUROC, with a paired t interval."
        if max(sites) >= SITES_FOR_AN_INTERVAL and len({*pooled.developed_on, *left_out.developed_on}) > 1
        else "",
    )


def updating(work: Work) -> str:
    if not work.has("updates"):
        return ""
    table = work.shared.tables["updates"]
    by_way = table[table["update"] != AS_RECEIVED].groupby("update", sort=False).evaluated_on.unique()
    ways = (f"{_UPDATES.get(str(way), way)} at {listed(sites)}" for way, sites in by_way.items())
    return sentences(
        f"After validation, models were updated with {listed(ways)}.",
        _REFIT if "refit" in by_way else "",
        f"Each update was evaluated by {FOLDS}-fold cross-validation.",
        "The refit was tuned anew within each fold, and compared with the received model on the same rows."
        if "refit" in by_way
        else "",
    )


def monitoring(work: Work) -> Iterator[str]:
    periods = work.shared.tables["periods"].query(f"state not in ('{BASELINE}', '{ALL_FITTED}')")
    for site, own in periods.groupby("evaluated_on", sort=False):
        lengths = dict.fromkeys(map(_length_of, own.period))
        yield f"We monitored {site} by {listed(lengths)}, from {own.period.min()} to {own.period.max()}."
    yield "Monitoring changed no model. Rows that were recognised as a model\u2019s training data were left out."
    yield (
        "Each period was compared with the profile that is saved in the model: its covariates and its risks and, once "
        "outcomes were complete, its observed over expected events and its AUROC."
        if (periods.state != OPEN).any()
        else "No period had complete outcomes, so only covariates and risks were compared with the saved profile."
    )
    yield (
        "An alert needed a change that was both large and significant after Bonferroni\u2019s correction for the "
        "number of periods and covariates. Intervals (95%) come from influence functions."
    )


def _length_of(period: str) -> str:
    return "quarter" if "Q" in period else "month" if re.search(r"\d-\d", period) else "year"
