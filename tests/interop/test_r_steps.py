"""R's models with feature engineering, LightGBM or AdaBoost give R's risks, or are refused by name."""

import json

import lightgbm
import numpy as np
import pytest
from scipy.special import logit
from sklearn.ensemble import AdaBoostClassifier

import omop_plp as plp
from omop_plp.interop.r_models.fields import Fields, Unsupported
from omop_plp.interop.specifications.methods import recipe_of
from tests.helpers import DAY_0, GI_BLEED, write_cdm
from tests.interop.test_r_folders import FILES, r_folder

AGES, IS_MALE = np.array([3, 25, 40, 57, 71, 110]), np.array([1, 0, 1, 0, 1, 0])
DESIGN = {"covariateSettings": FILES["modelDesign"]["covariateSettings"] | {"DemographicsAge": True}}


def step(function, own, **learnt):
    return {"funct": function, "settings": {"featureEngineeringSettings": own | {"attr_fun": function}, **learnt}}


# As PatientLevelPrediction 6.6.0 saved them.
SPLINE = step(
    "splineCovariates", {"continousCovariateId": 1002, "analysisId": 683}, knots=[20, 27.8633, 50.2733, 87.82]
)
MINMAX = step("minMaxNormalize", {"attr_minMaxs": [{"covariateId": 1002, "max": 89, "min": 20}]})
QUARTILES = {"attr_quantiles": [{"covariateId": 1002, "median": 37, "iqr": 34.75}]}
ROBUST = step("robustNormalize", QUARTILES | {"settings": {"clip": False}})
RARE = step("removeRareFeatures", {"attr_rareFeatures": 8507001})
SELECTED = step("univariateFeatureSelection", {"k": 1}, covariateIdsInclude=1002)
WITHOUT_GENDER = [0.0779153181661, 0.107140339420, 0.132255756891, 0.166568493265, 0.199894075347, 0.317514587444]


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    people = range(len(AGES))
    return write_cdm(
        tmp_path_factory.mktemp("cdm"),
        person=[(one, DAY_0.year - int(AGES[one]), 8507 if IS_MALE[one] else 8532) for one in people],
        observation_period=[(one, -9, 90) for one in people],
        cohort=[(1, one, 0, 0) for one in people],
        concept=[],
    )


def glm_folder(folder, steps, **tidying):
    ids, betas = [1002, 8507001], [1.1, 0.5]
    if steps is SPLINE:
        ids, betas = [11683, 12683, 13683, 14683, 15683, 8507001], [0.3, -0.4, 0.9, 0.2, 1.1, 0.5]
    model = {"intercept": -2.2, "coefficients": {"covariateId": ids, "coefficient": betas}}
    preprocessing = {"featureEngineering": steps, "tidyCovariates": tidying}
    return r_folder(folder / "model", model=model, modelDesign=DESIGN, preprocessing=preprocessing)


def risks(folder, cdm):
    return plp.predict(folder, cdm, quiet=True).sort_values("subject_id").risk.to_numpy()


@pytest.mark.parametrize(
    ("steps", "from_r"),
    [
        (SPLINE, [9.75001491955e-08, 0.112438065831, 0.160520191433, 0.147759180318, 0.233384900608, 0.910640704090]),
        ({"a": MINMAX}, [0.122279962048, 0.10714033942, 0.20082285632, 0.166568493265, 0.291738293572, 0.317514587444]),
        ({"a": ROBUST}, [0.0586206597631, 0.0704461523957, 0.1672789448, 0.1726578455, 0.3489310966, 0.5276695445]),
        ({"a": RARE, "b": MINMAX}, WITHOUT_GENDER),
        ([SELECTED, MINMAX], WITHOUT_GENDER),
    ],
    ids=["spline", "minmax", "robust", "rare", "selected"],
)
def test_feature_engineering_gives_the_risks_of_predict_plp(cdm, tmp_path, steps, from_r):
    np.testing.assert_allclose(risks(glm_folder(tmp_path, steps), cdm), from_r, rtol=1e-7)


def test_tidying_divides_what_the_normaliser_gives(cdm, tmp_path):
    folder = glm_folder(tmp_path, [ROBUST], normFactors={"covariateId": [1002, 8507001], "maxValue": [1.5, 1]})
    np.testing.assert_allclose(logit(risks(folder, cdm)), -2.2 + 1.1 * (AGES - 37) / 34.75 / 1.5 + 0.5 * IS_MALE)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([step("simpleImpute", {})], "'simpleImpute' exists only in R"),
        ([step("robustNormalize", QUARTILES | {"settings": {"clip": True}})], "'robustNormalize' clips"),
        ([MINMAX, SPLINE], "combines 'minMaxNormalize'"),
        (SPLINE | {"funct.1": "splineCovariates"}, "R repeats only 'splineCovariates'"),
        ([step("minMaxNormalize", {"attr_minMaxs": [{"covariateId": 1002, "max": 2e-4, "min": 0}]})], "few digits"),
    ],
)
def test_other_steps_are_refused_by_name(tmp_path, steps, message):
    with pytest.raises(plp.InputError, match=message):
        plp.load_model(glm_folder(tmp_path, steps))


def training_rows():
    """Ages 1 either side of those that are scored, so that thresholds fall on them."""
    rng = np.random.default_rng(0)
    matrix = np.c_[rng.choice(AGES, 600) + rng.choice([-1, 1], 600), rng.integers(2, size=600)]
    return matrix, 1 * (rng.random(600) < 0.1 + 0.3 * (matrix[:, 0] > 40) + 0.4 * matrix[:, 1])


def tree_folder(folder, content, function, **changes):
    folder = r_folder(folder / "model", attributes={"predictionFunction": function}, modelDesign=DESIGN, **changes)
    (folder / "model.json").write_text(content if isinstance(content, str) else json.dumps(content))
    (folder / "covariateImportance.csv").write_text("covariateId,columnId\n8507001,2\n1002,1\n")
    return folder


def lightgbm_model(**settings):
    settings = {"objective": "binary", "verbosity": -1, "num_threads": 1} | settings
    return lightgbm.train(settings, lightgbm.Dataset(*training_rows()), 8)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_lightgbm_model(cdm, tmp_path, is_wrapped):
    text = (booster := lightgbm_model()).model_to_string()
    content = {"modelType": "lightGBM", "modelFormat": "lightgbm_txt", "model": text} if is_wrapped else text
    found = risks(tree_folder(tmp_path, content, "predictLightGBM"), cdm)
    np.testing.assert_allclose(found, booster.predict(np.c_[AGES, IS_MALE]))


@pytest.mark.parametrize(
    ("settings", "steps", "message"),
    [
        ({"objective": "regression"}, None, "do not add up to log-odds"),
        ({"sigmoid": 2}, None, "do not add up to log-odds"),
        ({"zero_as_missing": True}, None, "take 0 for missing"),
        ({"linear_tree": True}, None, "linear leaves"),
        ({}, [MINMAX], "'minMaxNormalize' is read only for a linear model"),
    ],
)
def test_other_lightgbm_models_are_refused(tmp_path, settings, steps, message):
    text, preprocessing = lightgbm_model(**settings).model_to_string(), {"featureEngineering": steps}
    with pytest.raises(plp.InputError, match=message):
        plp.load_model(tree_folder(tmp_path, text, "predictLightGBM", preprocessing=preprocessing))


def test_an_adaboost_model(cdm, tmp_path):
    fitted = AdaBoostClassifier(n_estimators=12).fit(*training_rows())
    states = (one.tree_.__getstate__() for one in fitted.estimators_)
    saved = {  # as sklearnToJson writes it
        "meta": "adaboost",
        "estimators_": [{"tree_": {part: one[part].tolist() for part in ("nodes", "values")}} for one in states],
        "n_features_in_": 2,
        "n_classes_": 2,
        "params": fitted.get_params(),
        "classes_": [0.0, 1.0],
        "estimator_weights_": fitted.estimator_weights_.tolist(),
    }
    found = risks(folder := tree_folder(tmp_path, saved, "predictSklearn"), cdm)
    np.testing.assert_allclose(found, fitted.predict_proba(np.c_[AGES, IS_MALE])[:, 1])
    (folder / "model.json").write_text(json.dumps(saved | {"params": {"algorithm": "SAMME.R"}}))
    with pytest.raises(plp.InputError, match=r"SAMME\.R"):
        plp.load_model(folder)


def translated(name, param, steps=(), normalize=True):
    """The study of a design with this learner and this feature engineering, and how it differs from R's."""
    design = {
        "modelSettings": {"param": param, "settings": {"modelName": name}},
        "featureEngineeringSettings": list(steps),
        "preprocessSettings": {"normalize": normalize},
    }
    recipe = recipe_of(Fields(design, "design"))
    study = plp.load_study(GI_BLEED | recipe.fitting | {"learners": [{recipe.learner.name: recipe.learner.settings}]})
    return study, " ".join(recipe.differences)


def test_designs_with_lightgbm_and_adaboost():
    grid = {"numIterations": [50, 80], "numLeaves": 9, "maxDepth": -1, "minDataInLeaf": 7, "learningRate": 0.2}
    grid |= {"lambdaL1": 1, "lambdaL2": 2, "isUnbalance": True, "scalePosWeight": 1, "earlyStopRound": 25}
    study, differences = translated("lightGBM", grid)
    assert list(study.learners[0].space.values()) == [(50, 80), (9,), (-1,), (7,), (0.2,), (1,), (2,), (1,), (True,)]
    assert "does not stop early" in differences
    study, _ = translated("adaboost", {"nEstimators": [10, 20], "seed": [1]})
    assert study.learners[0].space == {"n_estimators": (10, 20), "learning_rate": (1, 0.5, 0.1)}
    with pytest.raises(Unsupported, match=r"'algorithm'.*SAMME\.R"):
        translated("AdaBoost", {"algorithm": ["SAMME.R"]})


def test_designs_with_splines_and_normalisers():
    spline = {"continousCovariateId": 1002, "knots": 5, "analysisId": 683, "attr_fun": "splineCovariates"}
    stated = spline | {"continousCovariateId": 3013682000705, "knots": [1, 2.5, 4]}
    minmax = {"type": "minmax", "attr_fun": "minMaxNormalize"}
    robust = {"type": "robust", "settings": {"clip": False}, "attr_fun": "robustNormalize"}
    study, differences = translated("adaboost", {}, [spline, stated, minmax])
    assert study.preprocessing.model_dump(mode="json", include={"scaling", "splines"}) == {
        "scaling": "minmax",
        "splines": [
            {"covariates": ["1002"], "knots": 5, "basis": "cubic"},
            {"covariates": ["3013682000705"], "knots": [1, 2.5, 4], "basis": "cubic"},
        ],
    }
    assert "Only linear and Cox models get splines" in differences
    scalings = [translated("adaboost", {}, [robust], again)[0].preprocessing.scaling for again in (False, True)]
    assert scalings == ["robust", "standard"]
    refused = {"'clip'": [robust | {"settings": {"clip": True}}], "more than once": [minmax, robust]}
    for message, steps in (refused | {"normalised first": [minmax, stated]}).items():
        with pytest.raises(Unsupported, match=message):
            translated("adaboost", {}, steps)
