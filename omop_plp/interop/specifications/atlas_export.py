"""Turns the lists of an ATLAS prediction export into model designs, as OHDSI's study skeleton does."""

from itertools import product
from math import prod
from typing import Any

from omop_plp._utils.errors import InputError
from omop_plp.interop.r_models.fields import is_empty, items_of, rows_of
from omop_plp.study.base import MOST_COMBINATIONS, as_list

_SPLITTERS = {"person": "subject", "stratified": "random"}
_BUILDERS = {
    "createCovariateSettings": "getDbDefaultCovariateData",
    "createCohortCovariateSettings": "getCohortCovariateData",
}
_NUMBERED = ("populationSettingId", "covariateSettingId", "modelSettingId")


def designs_of_export(content: dict[str, Any]) -> list[dict[str, Any]]:
    targets, outcomes = as_list(content["targetIds"]), as_list(content["outcomeIds"])
    covariates = [_covariates(one, number, content) for number, one in enumerate(as_list(content["covariateSettings"]))]
    lists = [items_of(content["populationSettings"]), covariates, items_of(content["modelSettings"])]
    if prod(map(len, (targets, outcomes, *lists))) > MOST_COMBINATIONS:
        raise InputError(f"The export has more than {MOST_COMBINATIONS:,} designs, the limit. Split it.")
    chosen = list(product(targets, outcomes, *lists))
    if rows := rows_of(content.get("settings")):  # Some exports list the combinations that they want.
        numbered = {key: dict(enumerate(own, start=1)) for key, own in zip(_NUMBERED, lists, strict=True)}
        chosen = [(row["cohortId"], row["outcomeId"], *(numbered[key][row[key]] for key in _NUMBERED)) for row in rows]
    parts, shared = (
        ("targetId", "outcomeId", "populationSettings", "covariateSettings", "modelSettings"),
        _shared(content),
    )
    return [dict(zip(parts, one, strict=True)) | shared for one in chosen]


def _shared(content: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that all designs have. Any that is not renamed here is reported as unknown later."""
    limits, split = dict(content.get("getPlpDataArgs") or {}), dict(content.get("runPlpArgs") or {})
    limits["sampleSize"] = limits.pop("maxSampleSize", None) or limits.get("sampleSize")
    tidying = {"minFraction": split.pop("minCovariateFraction", None), "normalize": split.pop("normalizeData", None)}
    kind = split.pop("testSplit", None) or "person"
    split |= {"test": split.pop("testFraction", None), "seed": split.pop("splitSeed", None)}
    split |= {"train": split.pop("trainFraction", None), "verbosity": None}
    split["attr_fun"] = f"{_SPLITTERS.get(kind, kind)}Splitter"
    return {"restrictPlpDataSettings": limits, "preprocessSettings": tidying, "splitSettings": split}


def _covariates(given: Any, number: int, content: dict[str, Any]) -> list[dict[str, Any]]:
    settings = []
    for one in items_of(given):
        if "fnct" in one:
            settings += [
                own | {"attr_fun": _BUILDERS.get(one["fnct"], one["fnct"])} for own in items_of(one["settings"])
            ]
        else:
            settings.append(one)
    # ATLAS fills in the ids of a concept set when it exports a study, but not when it only saves one.
    for link in items_of(content.get("conceptSetCrossReference")):
        is_own = (link["targetName"], link["targetIndex"]) == ("covariateSettings", number)
        if is_own and is_empty(settings[0].get(link["propertyName"])):
            settings[0] = settings[0] | {"unresolvedConceptSet": link["conceptSetId"]}
    return settings
