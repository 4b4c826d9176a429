"""A published model's file gives the risks that its paper's formula does, and refuses what it cannot score."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit

import omop_plp as plp
from tests.helpers import blocks, write_cdm, write_yaml

CHADS, SURGERY = map(yaml.safe_load, blocks("existing-models.md", "yaml")[:2])
FIBRILLATION, FAILURE, HYPERTENSION, DIABETES, INFARCTION = 313217, 316139, 316866, 201820, 443454
TIA, HEART_ATTACK, ARTERIES, TYPE_2, CREATININE = 373503, 4329847, 321052, 201826, 3016723
KNOWN = [FIBRILLATION, FAILURE, HYPERTENSION, DIABETES, INFARCTION, TIA, HEART_ATTACK, ARTERIES, TYPE_2, CREATININE, 77]
# Each person's age in 2015, gender, conditions by day, and the score worked out by hand.
PERSONS = [
    (64, 8507, {}, 0),
    (65, 8507, {}, 1),
    (74, 8532, {TYPE_2: -800}, 3),
    (75, 8507, {FAILURE: 0, HYPERTENSION: 1}, 3),
    (50, 8507, {INFARCTION: -5, TIA: -300, ARTERIES: -2, HEART_ATTACK: -9}, 3),
    (80, 8532, {FAILURE: -1, HYPERTENSION: -1, DIABETES: -1, TIA: -1, ARTERIES: -1}, 9),
    (80, 8507, {FAILURE: -1, HYPERTENSION: -1, DIABETES: -1, TIA: -1, ARTERIES: -1}, 8),
]


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    numbered = list(enumerate(PERSONS, start=1))
    return write_cdm(
        tmp_path_factory.mktemp("cdm"),
        person=[(n, 2015 - age, gender) for n, (age, gender, *_) in numbered] + [(99, 1950, 8507)],
        observation_period=[(n, -900, 900) for n in (*range(1, 8), 99)],
        condition_occurrence=[(n, FIBRILLATION, 0) for n, _ in numbered],
        condition_era=[(n, one, day, day) for n, own in numbered for one, day in own[2].items()],
        procedure_occurrence=[(99, 77, 5)],
        measurement=[(1, CREATININE, -9, 3.0, 8840), (1, CREATININE, -2, 2.0, 8840), (2, CREATININE, -2, 90, 8749)],
        cohort=[(1, 2, -10, -5), (1, 3, -500, -400), (2, 99, 0, 0)],
        concept=[(one, f"concept {one}") for one in KNOWN],
        concept_ancestor=[(one, one, 0) for one in KNOWN] + [(DIABETES, TYPE_2, 1)],
    )


def with_terms(path, terms, base=CHADS, **changes):
    return write_yaml(path / "model.yaml", base | {"terms": terms, "risk": {"intercept": 0}} | changes)


def test_the_manuals_score_equals_cases_worked_by_hand(cdm, tmp_path, on_engine):
    found = plp.predict(write_yaml(tmp_path / "chads.yaml", CHADS), on_engine(cdm), explain=1)
    assert found.risk.tolist() == pytest.approx([CHADS["risk"]["table"][one[3]] for one in PERSONS])
    assert (found.covariate_1[4], found.contribution_1[4]) == ("Stroke or TIA", 2)


def test_values_cohorts_and_terms_that_only_others_have(cdm, tmp_path, on_engine):
    creatinine = {"covariate": "measurement_value", "concepts": CREATININE, "unit": 8840, "window": [-30, 0]}
    terms = {
        "creatinine": creatinine | {"bands": {2: 1, 3: 5}, "if_missing": 1},
        "admitted": {"cohort": {"table": "cohort", "id": 1}, "window": [-365, 0], "coefficient": 2},
        "operated": {"covariate": "procedure_occurrence", "concepts": 77, "window": ["any", 0], "coefficient": 9},
        "dialysis": {"cohort": {"table": "cohort", "id": 2}, "window": [-365, 0], "coefficient": 9},
    }
    found = plp.predict(with_terms(tmp_path, terms), on_engine(cdm))
    assert found.risk.tolist() == pytest.approx(expit([1, 2, 0, 0, 0, 0, 0]))


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ({"covariate": "condition_era", "concepts": [FAILURE, 31613]}, "concept 31613, which is not in the vocabulary"),
        ({"covariate": "condition_era", "concepts": 77}, "matches no record of anyone"),
        ({"covariate": "measurement_value", "concepts": CREATININE, "unit": 5, "if_missing": 1}, "matches no record"),
        ({"cohort": {"concepts": {"a": {"include": 77}}, "entry": {"condition": "a"}}}, "matches no record"),
    ],
)
def test_a_term_that_matches_nothing_is_an_error(cdm, tmp_path, term, words):
    term = term | {"window": [-365, 0], "points": 1}
    with pytest.raises(plp.InputError, match=f"term 'odd' .*{words}"):
        plp.predict(with_terms(tmp_path, {"odd": term}), cdm)
    if "record" in words:
        assert plp.predict(with_terms(tmp_path, {"odd": term | {"may_be_absent": True}}), cdm).risk.notna().all()


@pytest.fixture(scope="module")
def surgery(tmp_path_factory):
    table = pd.read_csv(plp.simulate_sites(1500, 1, tmp_path_factory.mktemp("surgery"), table="surgery")[0])
    return table.assign(measure_2=table.measure_2.mask(table.id % 7 == 0), emergency=table.emergency.mask(table.id < 9))


def surgery_sums(table):
    decades, time = (table.age - 60) / 10, np.log(table.measure_2.fillna(10).clip(2, 30)) - 2.3
    return (
        0.45 * decades + 0.03 * decades**2 + 0.7 * time + 0.1 * (table.sex == "male") + 1.2 * (table.emergency == "yes")
    )


@pytest.mark.parametrize(
    ("risk", "formula"),
    [
        ({"intercept": -4.9}, lambda total: expit(total - 4.9)),
        ({"baseline_survival": 0.98, "intercept": -0.5}, lambda total: 1 - 0.98 ** np.exp(total - 0.5)),
        ({"table": {-9: 0.01, 1: 0.2}}, lambda total: np.where(total < 1, 0.01, 0.2)),
    ],
)
def test_transformations_and_each_form_of_risk(surgery, tmp_path, risk, formula):
    found = plp.predict(write_yaml(tmp_path / "model.yaml", SURGERY | {"risk": risk}), surgery)
    assert found.risk.tolist() == pytest.approx(list(formula(surgery_sums(surgery))))


def test_a_row_that_the_model_refuses_gets_a_reason_and_stops_a_validation(surgery, tmp_path):
    file, table = write_yaml(tmp_path / "model.yaml", SURGERY), surgery.copy()
    table.loc[0, "age"], table.loc[1, "age"], table.loc[2, "sex"], table.loc[3, "sex"] = np.nan, 660, "M", None
    found = plp.predict(file, table)
    assert [reason.split(": ")[1] for reason in found.reason[:4]] == ["Age", "Age", "Sex", "Sex"]
    assert found.risk.isna().tolist() == [True] * 4 + [False] * (len(table) - 4)
    with pytest.raises(plp.InputError, match="outside the model's range: Age"):
        plp.validate(file, {"a": table}, tmp_path / "out", report=False)
    with pytest.raises(plp.InputError, match="no column 'sex'"):
        plp.predict(file, table.drop(columns="sex"))


def test_a_file_takes_its_problem_from_a_study_and_travels_in_a_package(surgery, tmp_path):
    file = write_yaml(tmp_path / "score.yaml", {key: SURGERY[key] for key in ("terms", "risk")})
    for command in (
        lambda: plp.validate(file, {"a": surgery}, tmp_path),
        lambda: plp.convert(file, tmp_path / "a.csv"),
    ):
        with pytest.raises(plp.InputError, match="--study"):
            command()
    assert plp.predict(file, surgery).risk.notna().all()
    study = {"table": SURGERY["table"]}
    assert "'died'" in plp.convert(file, tmp_path / "a.csv", study=study).read_text()
    package = plp.package(file, tmp_path / "score.zip").path
    results = plp.validate(package, {"a": surgery}, tmp_path / "out", study=study, update="slope", report=False)
    risks = results.predictions(learner="score", developed_on="published").set_index("subject_id").risk
    assert risks[surgery.id].tolist() == pytest.approx(list(expit(surgery_sums(surgery) - 4.9)))
    assert plp.predict(results.model_files[0], surgery).risk.mean() == pytest.approx(surgery.died.mean(), abs=0.005)


AGE = {"covariate": "age", "coefficient": 1, "if_missing": 50}
FLAG = {"covariate": "drug_era", "concepts": 1, "window": [-9, 0], "points": 1}


@pytest.mark.parametrize(
    ("term", "changes", "words"),
    [
        ({"covariate": "age", "coefficient": 1}, {}, "say what a missing value counts as"),
        (AGE | {"coefficent": 1}, {}, r"unknown key.*coefficient"),
        (AGE | {"bands": {1: 1}}, {}, "with one of 'coefficient'"),
        (AGE | {"coefficient": "exp(age)"}, {}, "valid number"),
        (AGE | {"log": True, "if_missing": 0}, {}, "no value at 0"),
        (FLAG | {"log": True}, {}, "only present or absent"),
        (FLAG | {"window": None}, {}, "say which days count"),
        (FLAG | {"window": [-9, 1]}, {}, "reaches into the risk window"),
        (FLAG | {"covariate": "drug_eras"}, {}, "drug_era"),
        (FLAG | {"covariate": "measurement_value"}, {}, "its 'unit'"),
        (AGE, {"population": {}}, "say when the outcome counts"),
        (AGE, {"risk": {"table": {0: 2.2, 1: 3.2}}}, "less than 1"),
        (AGE, {"risk": {}}, "give either"),
    ],
)
def test_a_fault_in_the_file_is_named_with_its_line(tmp_path, term, changes, words):
    with pytest.raises(plp.InputError, match=rf"model.yaml, line \d+: .*{words}"):
        plp.load_model(with_terms(tmp_path, {"a": term}, **changes))


def test_a_stated_risk_reaches_a_threshold_of_the_same_value(surgery, tmp_path):
    risks = [0.02, 0.03, 0.05, 0.06, 0.1]
    terms = {"Age": {"column": "age", "bands": {55: 1, 60: 2, 70: 3, 80: 4}, "if_missing": "refuse"}}
    file = write_yaml(tmp_path / "score.yaml", {"terms": terms, "risk": {"table": dict(enumerate(risks))}})
    study = {"table": SURGERY["table"], "evaluation": {"thresholds": risks}}
    flagged = (
        plp.validate(file, {"a": surgery}, tmp_path / "out", study=study, report=False).table("thresholds").flagged
    )
    assert flagged.tolist() == pytest.approx([(surgery.age >= age).mean() for age in (0, 55, 60, 70, 80)])
