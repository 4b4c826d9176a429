"""A specification's settings mean what they do in R, and none is dropped without a word."""

import copy
import json
import random
import re
from contextlib import suppress
from itertools import product

import pytest

import omop_plp as plp
from omop_plp.models.training.recipe import recipes_of
from omop_plp.study.cohort import TableCohort
from tests.interop.specifications import (
    COHORTS,
    COVARIATES,
    DEPRESSION,
    INSOMNIA,
    LASSO,
    NAUSEA,
    atlas_export,
    design,
    learner,
    strategus,
    validation,
    write_json,
    write_score,
)

UNDERSAMPLING = [{"numberOutcomestoNonOutcomes": 0.25, "sampleSeed": 3, "attr_fun": "underSampleData"}]
OPERATORS = [
    {
        "subsetType": "CohortSubsetOperator",
        "cohortIds": [INSOMNIA],
        "negate": True,
        "startWindow": {"startDay": -30, "endDay": 0, "targetAnchor": "cohortStart"},
        "endWindow": {"startDay": 0, "endDay": 9, "targetAnchor": "cohortEnd"},
    },
    {"subsetType": "LimitSubsetOperator", "priorTime": 365, "limitTo": "earliestRemaining"},
    {"subsetType": "DemographicSubsetOperator", "ageMin": 18, "gender": [8532]},
]
SUBSETS = {
    "subsetDefs": [json.dumps({"name": "women", "definitionId": 1, "subsetOperators": OPERATORS})],
    "cohortSubsets": [{"cohortId": 11001, "subsetId": 1, "targetCohortId": DEPRESSION}],
}
MIXED = [
    design(),
    design(sampleSettings=UNDERSAMPLING),
    design(modelSettings=learner("xgboost", ntrees=5)),
    design(modelSettings=learner("xgboost", ntrees=9), preprocessSettings={"minFraction": 0.05}),
    design(splitSettings={"test": 0.4, "train": 0.6, "seed": 5, "nfold": 4}),
    design(targetId=11001, outcomeId=INSOMNIA, modelSettings=learner("randomForest")),
]


@pytest.fixture
def load(tmp_path):
    return lambda content, **options: plp.load_study(write_json(tmp_path / "spec.json", content), **options)


def models_of(study):
    return [
        (problem, approach, recipe)
        for problem in study.problems
        for approach in study.approaches_to(problem.key)
        for recipe in recipes_of(approach)
    ]


def test_what_a_design_leaves_out_has_rs_default(load):
    study = load(strategus([design()]))
    (problem,) = study.problems
    assert (problem.target, problem.outcome, problem.target_cohort.id) == ("depression", "nausea", DEPRESSION)
    assert problem.rules.model_dump(exclude_defaults=True) == {
        "first_exposure_only": False,
        "washout_days": 0,
        "min_time_at_risk": 364,
        "keep_events_with_short_follow_up": True,
        "leaving": "no_event",
    }
    assert (study.preprocessing.min_fraction, study.preprocessing.min_persons) == (0, 1)
    assert (study.training.calibrate, study.training.rounding, study.training.flag_penalty) == (False, True, "maximum")
    assert study.origin.other_modules == ("CohortMethodModule",)


def test_each_design_gives_one_model_with_its_own_settings(load):
    found = [
        (
            one.target,
            one.population,
            *recipe.labels.values(),
            own.training.metric,
            own.preprocessing.min_fraction,
            own.seed,
        )
        for one, own, recipe in models_of(load(strategus(MIXED, **SUBSETS)))
    ]
    assert sorted((*one[:4], *one[6:]) for one in found) == [
        ("depression", "days_1_to_365", "lasso", "none", "log_loss", 0, 42),
        ("depression", "days_1_to_365", "lasso", "undersample:4", "log_loss", 0, 42),
        ("depression", "days_1_to_365", "xgboost", "none", "auroc", 0, 42),
        ("depression", "days_1_to_365", "xgboost_2", "none", "auroc", 0.05, 42),
        ("depression", "days_1_to_365_2", "lasso", "none", "log_loss", 0, 5),
        ("depression_11001", "days_1_to_365", "random_forest", "none", "auroc", 0, 42),
    ]


def test_a_step_that_is_switched_off_is_not_run(load):
    steps = {"runSampleData": False, "runPreprocessData": False, "runfeatureEngineering": False}
    recorded = {"sampleSettings": UNDERSAMPLING, "featureEngineeringSettings": {"attr_fun": "own"}}
    study = load(strategus([design(**recorded, preprocessSettings={"minFraction": 0.1}, executeSettings=steps)]))
    assert ([one.label for one in study.samplers], study.preprocessing.min_fraction) == (["none"], 0)


def test_a_grid_is_the_same_in_each_of_rs_forms(load):
    grid = {"ntrees": [10, 20], "maxDepth": [4, None], "mtries": ["log2"], "maxSamples": [None], "seed": [1]}
    every = [dict(zip(grid, one, strict=True)) for one in product(*grid.values())]
    old = {str(number): one for number, one in enumerate(every, 1)} | {"attr_settings": {"name": "Random forest"}}
    new, before = (
        load(strategus([design(modelSettings=one)])) for one in (learner("randomForest", **grid), {"param": old})
    )
    assert new.learners == before.learners
    assert new.learners[0].space == {
        "n_estimators": (10, 20),
        "max_depth": (4, 1000),
        "min_samples_split": (2, 5),
        "min_samples_leaf": (1, 10),
        "max_samples": (1,),
        "max_features": ("log2",),
        "bootstrap": (True,),
    }
    del old["4"]
    with pytest.raises(plp.InputError, match="not every combination"):
        load(strategus([design(modelSettings={"param": old})]))


def test_the_layouts_give_the_same_study(load):
    new = strategus([design()])
    old = copy.deepcopy(new)
    old["moduleSpecifications"][2]["settings"] = [design()]
    names, expressions = zip(*COHORTS.values(), strict=True)
    table = {"id": list(COHORTS), "name": names, "json": list(map(json.dumps, expressions)), "sql": ["DROP"] * 3}
    saved = {"plpVersion": "6.0", "analyses": [design()], "cohortDefinitions": table}
    assert load(new).resolved() == load(old).resolved() == load(saved).resolved()
    assert load(saved | {"cohortDefinitions": None}).problems[0].target_cohort == TableCohort(table="cohort", id=11)


def test_an_atlas_export_has_every_combination_or_those_that_it_lists(load):
    study = load(atlas_export())
    assert [(one.outcome, one.population, one.rules.end_anchor) for one in study.problems] == [
        (outcome, *population)
        for outcome in ("nausea", "insomnia")
        for population in (("days_1_to_90", "cohort_start"), ("days_1_to_end+5", "cohort_end"))
    ]
    assert (study.seed, study.split.by, study.split.test_fraction, study.split.folds) == (9, "time", 0.3, 4)
    assert (study.problems[0].entries.sample_persons, study.problems[0].entries.washout_days) == (500, 30)
    assert study.preprocessing.min_fraction == 0.01
    listed = {"cohortId": 11, "outcomeId": 13, "populationSettingId": 2, "modelSettingId": 1, "covariateSettingId": 1}
    (problem,) = load(atlas_export(settings=listed)).problems
    assert (problem.outcome, problem.rules.risk_window) == ("insomnia", (1, 5))


def test_numbers_may_be_written_as_text_or_with_a_point(load):
    usual, text, pointed = (
        load(strategus([design(populationSettings={"riskWindowEnd": days}, splitSettings={"test": share}), design()]))
        for days, share in ((90, 0.3), ("90", "0.3"), (90.0, 0.3))
    )
    assert usual.resolved() == text.resolved() == pointed.resolved()


def test_a_subset_applies_its_operators_in_order(load):
    women = load(strategus([design(targetId=11001)], **SUBSETS)).problems[0].target_cohort
    limited = women.cohort
    (excluded,) = limited.cohort.not_in_cohort
    assert (women.id, women.age, women.gender) == (11001, (18, 99999), (8532,))
    assert (limited.limit, limited.observed_days_before) == ("earliest_remaining", 365)
    assert [(one.days, one.anchor, one.other_anchor) for one in excluded.windows] == [
        ((-30, 0), "cohort_start", "cohort_start"),
        ((0, 9), "cohort_end", "cohort_end"),
    ]
    assert (excluded.cohort[0].id, limited.cohort.cohort.id) == (INSOMNIA, DEPRESSION)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"modelSettings": learner("ResNet")}, "learner 'ResNet'"),
        ({"modelSettings": learner("xgboost", alpha=[0, 1])}, "'alpha' in its modelSettings is 1"),
        ({"modelSettings": learner("xgboost", gamma=2)}, "'gamma' in its modelSettings is not known"),
        ({"modelSettings": learner("xgboost", ntrees=-4)}, "n_estimators"),
        ({"modelSettings": LASSO | {"param": LASSO["param"] | {"priorCoefs": {"betas": 1}}}}, "'priorCoefs'"),
        ({"covariateSettings": {"attr_fun": "Study::own"}}, "R function 'Study::own'"),
        ({"covariateSettings": COVARIATES | {"Frailty": True}}, "'Frailty' in its covariateSettings"),
        ({"covariateSettings": COVARIATES | {"temporal": True}}, "temporal"),
        ({"populationSettings": {"riskWindowStart": 400}}, "starts after it ends"),
        ({"populationSettings": {"riskWindowEnd": {"days": 3}}}, "risk_window"),
        ({"restrictPlpDataSettings": {"studyEndDate": "20201345"}}, "before_date"),
        ({"featureEngineeringSettings": [{"attr_fun": "iterativeImpute"}]}, "'iterativeImpute'"),
        ({"sampleSettings": UNDERSAMPLING * 2}, "more than once"),
        ({"splitSettings": {"test": 0.25, "train": 0.5}}, "only a part"),
        ({"splitSettings": {"attr_fun": "existingSplitter"}}, "'existingSplitter'"),
        ({"modelSettings": learner("xgboost"), "hyperparameterSettings": {"search": "custom"}}, "R code"),
        ({"weights": "ipw"}, "'weights' in its design"),
        ({"outcomeId": 99}, "cohort 99"),
        ({"outcomeId": DEPRESSION}, "its target is also its outcome"),
    ],
)
def test_a_design_that_cannot_be_honoured_is_skipped_by_name(load, settings, reason):
    study = load(strategus([design(outcomeId=INSOMNIA), design(**settings)]))
    assert [one.outcome for one, *_ in models_of(study)] == ["insomnia"]
    (skipped,) = study.origin.skipped
    assert reason in skipped.reason
    with pytest.raises(plp.InputError, match=re.escape(reason)):
        load(strategus([design(**settings)]))


def test_sql_needs_consent_before_it_is_run_or_written_out(load, tmp_path):
    content = strategus([design()])
    content["sharedResources"][0]["cohortDefinitions"][1] = {"cohortId": NAUSEA, "sql": "SELECT 1 AS subject_id"}
    with pytest.raises(plp.InputError, match="SELECT 1 AS subject_id") as error:
        load(content)
    with pytest.raises(plp.InputError, match="holds SQL"):
        plp.init(tmp_path / "ours.yaml", specification=tmp_path / "spec.json")
    code = re.search(r"--allow-sql (\w+)", str(error.value))[1]
    written = plp.init(tmp_path / "ours.yaml", specification=tmp_path / "spec.json", allow_sql=code)
    assert plp.load_study(written).problems == load(content, allow_sql=code).problems


def test_the_study_file_that_is_written_is_the_same_study(load, tmp_path):
    write_score(tmp_path / "models/score")
    mappings = {"score": {"table": {0: 0.01, 2: 0.2}}}
    designs = [*MIXED, design(modelSettings=learner("Own\nseed: 1"))]
    study = load(strategus(designs, [validation(first="20150101")], **SUBSETS), mappings=mappings)
    written = plp.init(tmp_path / "ours.yaml", specification=tmp_path / "spec.json", mappings=mappings)
    again = plp.load_study(written)
    assert (again.problems, again.external_models) == (study.problems, study.external_models)
    assert again.resolved() == study.resolved()
    assert "# skipped: The design" in written.read_text()
    assert sorted(one.name for one in (tmp_path / "ours_cohorts").iterdir()) == ["11.json", "12.json", "13.json"]
    written.unlink()
    with pytest.raises(plp.InputError, match="ours_cohorts exists"):
        plp.init(written, specification=tmp_path / "spec.json")


def test_models_are_sought_only_within_the_folder_and_never_mixed_up(load, tmp_path):
    for name in ("given/a/model", "given/model", "outside"):
        write_score(tmp_path / name)
    paths = ["C:\\study\\a\\model", "/home/study/b/model", "../outside"]
    study = load(strategus(validations=[validation(plpModelList=paths)]), models=tmp_path / "given")
    ((found,),) = study.external_models.values()
    assert (found.label, found.model) == ("a/model", tmp_path / "given/a/model")
    assert [(one.learner, "--models DIR" in one.reason) for one in study.origin.skipped] == [
        ("b/model", True),
        ("outside", True),
    ]
    with pytest.raises(plp.InputError, match="Did you mean 'a/model'"):
        plp.load_study(tmp_path / "spec.json", models=tmp_path / "given", mappings={"a/modle": (0, 1)})


def test_names_in_another_encoding_do_no_harm(tmp_path):
    text = json.dumps(atlas_export(name="Ménière"), ensure_ascii=False)
    (tmp_path / "spec.json").write_bytes(text.encode("cp1252"))
    assert len(plp.load_study(tmp_path / "spec.json").problems) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (strategus(), "no prediction design. Its modules are for other tools: CohortMethodModule"),
        ({"skeletonType": "ComparativeEffectStudy"}, "Give the export of a prediction study"),
        ({"targetIds": [1]}, "is damaged"),
    ],
)
def test_another_kind_of_file_is_named(load, content, message):
    with pytest.raises(plp.InputError, match=message):
        load(content)


def test_a_damaged_file_gives_an_input_error_or_a_study(load, tmp_path):
    write_score(tmp_path / "models/score")
    generator, loaded = random.Random(0), 0
    for content in [strategus(MIXED[1::4], [validation()], **SUBSETS), atlas_export(outcomeIds=[12])] * 40:
        part = damaged = copy.deepcopy(content)
        while True:
            key = generator.choice(list(part) if isinstance(part, dict) else range(len(part)))
            if not (isinstance(part[key], dict | list) and part[key] and generator.random() < 0.85):
                break
            part = part[key]
        part[key] = generator.choice([None, -1, "x", [], {}, [[1]], {"a": 1}, True, 1e300])
        with suppress(plp.InputError):
            loaded += bool(load(damaged).problems)
    assert 10 < loaded < 80
