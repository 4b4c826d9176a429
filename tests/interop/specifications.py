"""Specifications in the forms that OHDSI's tools write, with cohorts that simulated sites fill."""

import json

from omop_plp.simulate import concepts
from tests.omop.test_extraction import atlas_definition

DEPRESSION, NAUSEA, INSOMNIA = 11, 12, 13
COHORTS = {
    DEPRESSION: ("[Study] Depression", atlas_definition("ConditionOccurrence", concepts.MAJOR_DEPRESSION)),
    NAUSEA: ("Nausea", atlas_definition("ConditionOccurrence", 31967)),
    INSOMNIA: ("Insomnia", atlas_definition("ConditionOccurrence", 436962)),
}
LASSO = {
    "param": {"priorParams": {"priorType": "laplace", "variance": 0.01, "exclude": 0}, "upperLimit": 20},
    "settings": {"modelName": "lassoLogisticRegression", "crossValidationInPrior": True},
}
COVARIATES = {"DemographicsGender": True, "DemographicsAge": True, "attr_fun": "getDbDefaultCovariateData"}


def learner(name, **grid):
    return {"param": grid, "settings": {"modelName": name}}


def design(**settings):
    return {
        "targetId": DEPRESSION,
        "outcomeId": NAUSEA,
        "covariateSettings": COVARIATES,
        "modelSettings": LASSO,
    } | settings


def strategus(designs=(), validations=(), **resources):
    cohorts = [
        {"cohortId": number, "cohortName": name, "cohortDefinition": json.dumps(expression)}
        for number, (name, expression) in COHORTS.items()
    ]
    modules = [
        {"module": "CohortGeneratorModule", "settings": {}},
        {"module": "CohortMethodModule", "settings": {}},
        {"module": "PatientLevelPredictionModule", "settings": {"modelDesignList": list(designs)}},
        {"module": "PatientLevelPredictionValidationModule", "settings": {"validationList": list(validations)}},
    ]
    return {"sharedResources": [{"cohortDefinitions": cohorts} | resources], "moduleSpecifications": modules}


def atlas_export(**settings):
    return {
        "skeletonType": "PatientLevelPredictionStudy",
        "cohortDefinitions": [
            {"id": number, "name": name, "expression": own} for number, (name, own) in COHORTS.items()
        ],
        "targetIds": [DEPRESSION],
        "outcomeIds": [NAUSEA, INSOMNIA],
        "populationSettings": [{"riskWindowEnd": 90}, {"riskWindowEnd": 5, "addExposureDaysToEnd": True}],
        "covariateSettings": [COVARIATES | {"Chads2": False}],
        "modelSettings": [{"LassoLogisticRegressionSettings": {"seed": None, "variance": 0.01}}],
        "getPlpDataArgs": {"maxSampleSize": 500, "washoutPeriod": 30},
        "runPlpArgs": {
            "nfold": 4,
            "minCovariateFraction": 0.01,
            "splitSeed": 9,
            "testSplit": "time",
            "testFraction": 0.3,
        },
    } | settings


def validation(model="models/score", first="", last="", **settings):
    return {
        "targetId": DEPRESSION,
        "outcomeId": NAUSEA,
        "plpModelList": [{"type": "package", "modelFolder": model, "package": "Study"}],
        "restrictPlpDataSettings": {"studyStartDate": first, "studyEndDate": last},
    } | settings


def write_score(folder, mapping="function(x) system('touch evaluated')"):
    """Write a score from R, with a point for being a woman and two for any earlier insomnia."""
    cohorts = {"covariateCohorts": {"cohortId": INSOMNIA, "cohortName": "Insomnia", "attr_class": "data.frame"}}
    cohorts |= {"analysisId": 668, "startDay": "anyTimePrior", "attr_fun": "getDbCohortBasedCovariatesData"}
    coefficients = {"covariateId": [8532001, INSOMNIA * 1000 + 668], "coefficient": [1, 2]}
    files = {
        "attributes": {"class": "plpModel", "modelType": "binary"},
        "model": {"intercept": 0, "coefficients": coefficients, "mapping": mapping},
        "preprocessing": {},
        "trainDetails": {"analysisId": "existingGLM"},
        "modelDesign": design(covariateSettings=[COVARIATES, cohorts], populationSettings={"requireTimeAtRisk": False}),
    }
    for name, content in files.items():
        write_json(folder / f"{name}.json", content)
    (folder / "covariateImportance.csv").write_text("covariateId\n")
    return folder


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")
    return path
