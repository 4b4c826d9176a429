"""Writes a problem and a way of developing its model as PatientLevelPrediction's model design."""

from collections.abc import Mapping
from datetime import date
from typing import Any, NamedTuple

from pydantic import JsonValue

from omop_plp._utils.hashing import derive_seed
from omop_plp.interop.r_models.settings import (
    COHORT_BUILDER,
    FLAGS,
    POPULATION_KEYS,
    STANDARD_BUILDER,
    START_KEYS,
    flag_of,
)
from omop_plp.omop.covariates.custom import CohortCovariate
from omop_plp.omop.covariates.families import ANY_TIME, AT_INDEX, CODED_ANSWERS, FAMILIES, OVERLAPPING
from omop_plp.omop.covariates.settings import ANALYSES, USUAL_STARTS
from omop_plp.study.base import StoredComponent
from omop_plp.study.cohort import Cohort, SubsetCohort, TableCohort
from omop_plp.study.model_key import ModelKey
from omop_plp.study.problem import CohortProblem
from omop_plp.study.settings import Method

# Far above ATLAS's ids, so that R finds no cohort by such an id, and not some other cohort.
_FIRST_MADE_UP_ID = 1_500_000_001
_ANY_TIME_DAY = -99_999
# R pastes names into SQL without escaping them. These look the same, and mean nothing to SQL or to SqlRender.
_LOOKALIKES = str.maketrans("'\\{}@", "\u2019\uff3c\uff5b\uff5d\uff20")
_SAMPLERS = {"undersample": "underSampleData", "oversample": "overSampleData"}
_LONGEST_MODEL_NAME = 50


class RCovariates(NamedTuple):
    """A problem's covariates in R's terms."""

    settings: list[dict[str, Any]]
    analysis_ids: set[int]  # of the families that R builds as we do
    covariate_ids: set[int]  # the same for cohort covariates
    reasons: dict[int, str]  # why R cannot build the others, by analysis id or covariate id

    def reason_against(self, covariate_id: int) -> str | None:
        """Return why R cannot build this covariate, or None if it can."""
        if covariate_id in self.covariate_ids:
            return None
        if reason := self.reasons.get(covariate_id) or self.reasons.get(covariate_id % 1000):
            return reason
        return None if covariate_id % 1000 in self.analysis_ids else "FeatureExtraction has nothing like it"


def name_for_r(name: str) -> str:
    """Return a name that R's SQL and a spreadsheet both take as plain text."""
    plain = name.translate(_LOOKALIKES)
    return f"_{plain}" if plain.startswith(("=", "+", "-")) or plain == "NA" else plain


def cohort_id(cohort: Cohort | None, name: str) -> int:
    """Return the cohort's own id or, if it has none, one that every site derives from its name and definition."""
    own: int | None = getattr(cohort, "id", None)
    if own is not None:
        return own
    return _FIRST_MADE_UP_ID + derive_seed(0, name, cohort and cohort.model_dump(mode="json"))


def model_name(key: ModelKey) -> str:
    return name_for_r(key.learner)[:_LONGEST_MODEL_NAME]


def design_of(
    problem: CohortProblem, key: ModelKey, method: Method | None, learner: JsonValue = None
) -> dict[str, Any]:
    """Return the design of a model. `method` is None if it is not known how the model was developed.

    The design is the same at every site, so that R links a validation to its model. What R has no setting for goes into
    the model's parameters, so that R does not take two different designs for one.
    """
    rules, entries, covariates = problem.rules, problem.entries, covariates_for_r(problem)
    population = {theirs: getattr(rules, ours) for ours, theirs in POPULATION_KEYS.items()} | {
        "binary": True,
        "requireTimeAtRisk": rules.min_time_at_risk is not None,
        "minTimeAtRisk": rules.min_time_at_risk or 0,
        "riskWindowStart": rules.risk_window[0],
        "riskWindowEnd": rules.risk_window[1],
        "startAnchor": rules.start_anchor.replace("_", " "),
        "endAnchor": rules.end_anchor.replace("_", " "),
    }
    limits = {
        "studyStartDate": _day(entries.from_date),
        "studyEndDate": _day(entries.before_date),
        "firstExposureOnly": entries.first_only,
        "washoutPeriod": entries.washout_days,
        "sampleSize": entries.sample_persons,
    }
    names = {part: name for part, name in key._asdict().items() if part != "developed_on"}
    parameters = names | {"leaving": rules.leaving, "death": rules.death, "learnerSettings": learner}
    parameters["otherCovariates"] = sorted(set(covariates.reasons.values()))
    parameters["method"] = method and method.model_dump(mode="json", include={"preprocessing", "training"})
    # R adds any of these that is missing when it loads a folder, and would then see a second design.
    name = model_name(key)
    settings = {"modelName": name, "modelType": "binary", "saveType": "RtoJson", "requiresDenseMatrix": False}
    return {
        "targetId": cohort_id(problem.target_cohort, problem.target),
        "outcomeId": cohort_id(problem.outcome_cohort, problem.outcome),
        "restrictPlpDataSettings": _of_class("restrictPlpDataSettings", limits),
        "covariateSettings": covariates.settings,
        "populationSettings": _of_class("populationSettings", population),
        "sampleSettings": [_sampling(key)],
        "featureEngineeringSettings": [_of_class("featureEngineeringSettings", {}, "sameData")],
        "modelSettings": _of_class("modelSettings", {"param": parameters, "settings": settings, "modelName": name}),
        **_development(method),
        "attr_class": "modelDesign",
    }


def _of_class(name: str, settings: Mapping[str, Any], function: str | None = None) -> dict[str, Any]:
    return {**settings, "attr_class": name} | ({"attr_fun": function} if function else {})


def _day(day: date | None) -> str:
    return day.isoformat().replace("-", "") if day else ""


def _sampling(key: ModelKey) -> dict[str, Any]:
    name, _, ratio = key.sampler.partition(":")
    if name == "none":
        return _of_class("sampleSettings", {"numberOutcomestoNonOutcomes": 1, "sampleSeed": 1}, "sameData")
    if name in _SAMPLERS and ratio.replace(".", "", 1).isdecimal():
        return _of_class("sampleSettings", {"numberOutcomestoNonOutcomes": 1 / float(ratio)}, _SAMPLERS[name])
    return _of_class("sampleSettings", {"sampler": key.sampler}, "notInR")


def _development(method: Method | None) -> dict[str, Any]:
    tidying = {"minFraction": method.preprocessing.min_fraction if method else 0}
    tidying |= {"normalize": False, "removeRedundancy": False}
    split, search, splitter = {}, {}, None
    if method:
        rules, search = method.split, {"search": method.training.tuner, "metric": method.training.metric}
        split = {"test": rules.test_fraction, "train": 1 - rules.test_fraction, "seed": method.seed}
        split |= {"nfold": rules.folds}
        split |= rules.model_dump(mode="json", include={"test_from", "repeats", "outer_folds"}, exclude_defaults=True)
        splitter = "timeSplitter" if rules.by == "time" else "subjectSplitter"
    return {
        "preprocessSettings": _of_class("preprocessSettings", tidying),
        "splitSettings": _of_class("splitSettings", split, splitter),
        "hyperparameterSettings": _of_class("hyperparameterSettings", search),
    }


def covariates_for_r(problem: CohortProblem) -> RCovariates:
    """Return the settings by which R builds those of a problem's covariates that it would give the same values."""
    found = RCovariates([], set(), set(), {})
    for item in (one.stored() for one in problem.covariates):
        if item.name == "cohort":
            _add_cohort(found, CohortCovariate.model_validate({"name": item.name, **item.settings}), problem)
        elif item.name in FAMILIES:
            _add_family(found, item)
    return found


def _add_cohort(found: RCovariates, item: CohortCovariate, problem: CohortProblem) -> None:
    number, (start, end) = getattr(item.cohort, "id", None), item.window
    if number is None:
        found.reasons[item.id] = f"R knows a cohort by its id, and '{item.called}' has none"
    elif isinstance(item.cohort, TableCohort) and item.cohort.table != _table_of(problem.target_cohort, item.cohort):
        found.reasons[item.id] = f"R reads one cohort table, and '{item.called}' is not in the target's"
    elif item.value == "log_age" and not _nobody_is_aged_0(problem):
        found.reasons[item.id] = (
            f"R fails on the log age of '{item.called}' at age 0, which the target allows "
            "(a target with 'age: [1, any]' does not)"
        )
    else:
        settings = {
            "covariateName": name_for_r(item.called),
            "covariateId": item.id,
            "cohortIds": number,
            "startDay": _ANY_TIME_DAY if start is None else start,
            "endDays": end,
            "count": item.value == "count",
            "ageInteraction": item.value == "age",
            "lnAgeInteraction": item.value == "log_age",
            "analysisId": item.analysis_id,
        }
        found.settings.append(_of_class("covariateSettings", settings, COHORT_BUILDER))
        found.covariate_ids.add(item.id)


def _table_of(target: Cohort, otherwise: TableCohort) -> str:
    return (target if isinstance(target, TableCohort) else otherwise).table


def _nobody_is_aged_0(problem: CohortProblem) -> bool:
    """R builds covariates before it applies the population's rules, so those do not count."""
    target = problem.target_cohort
    return problem.entries.washout_days >= 366 or (isinstance(target, SubsetCohort) and (target.age[0] or 0) > 0)


def _add_family(found: RCovariates, item: StoredComponent) -> None:
    own: dict[str, Any] = item.settings
    analysis_id, (start, end) = own["analysis_id"], own.get("window") or (None, 0)
    if reason := _reason_against_family(item.name, own):
        found.reasons[analysis_id] = reason
        return
    settings: dict[str, Any] = {key: USUAL_STARTS[term] for term, key in START_KEYS.items()} | {"endDays": end}
    if key := START_KEYS.get(ANALYSES[analysis_id][1]):
        settings[key] = _ANY_TIME_DAY if start is None else start
    for way in ("include", "exclude"):
        settings[f"{way}dCovariateConceptIds"] = own.get(way) or own.get(f"{way}_exactly", [])
        settings[f"addDescendantsTo{way.title()}"] = way in own
    # R's SQL for coded answers fails if it is given ids. The model reads only its own anyway.
    settings["includedCovariateIds"] = [] if analysis_id in CODED_ANSWERS else own.get("covariate_ids", [])
    alike = next((one for one in found.settings if settings.items() <= one.items()), None)
    if alike is None:
        alike = _of_class("covariateSettings", {"temporal": False, "temporalSequence": False} | settings)
        found.settings.append(alike)
    alike |= {flag_of(analysis_id): True, "attr_fun": STANDARD_BUILDER}
    found.analysis_ids.add(analysis_id)


def _reason_against_family(name: str, own: dict[str, Any]) -> str | None:
    analysis_id, (start, end) = own["analysis_id"], own.get("window") or (None, 0)
    if analysis_id not in FLAGS.values():
        return f"FeatureExtraction has nothing like '{name}' with the analysis id {analysis_id}"
    if own.get("skip_unknown"):
        return "FeatureExtraction has nothing like 'care_site' with 'skip_unknown'"
    term = ANALYSES[analysis_id][1]
    if term not in (AT_INDEX, *START_KEYS) and start != {ANY_TIME: None, OVERLAPPING: end}[term]:
        return f"analysis {analysis_id} has another window in FeatureExtraction"
    both = (way for way in ("include", "exclude") if way in own and f"{way}_exactly" in own)
    return next((f"R cannot have both '{way}' and '{way}_exactly' for '{name}'" for way in both), None)
