"""The bundled cohorts against Circe's rows, and against boundary days worked by hand."""

import pandas as pd
import pytest

import omop_plp as plp
from omop_plp._utils import bundled
from tests.helpers import DAY_0, assert_same_rows, rows_of, write_cdm

ATLAS_STEMS = {
    "treated_depression": "target_MDD_treated",
    "acute_myocardial_infarction": "Acute_MI",
    "acute_liver_injury": "acute_liver_injury_inpatient",
    "hyponatremia": "hypoatremia",
    "hypothyroidism": "hypothyoidism",
    "ischemic_stroke": "ischemic_stroke_inpatient",
    "open_angle_glaucoma": "openangle_glaucoma",
    "ventricular_arrhythmia": "ventricular_arrhythmia_and_sudden_cardiac_death_inpatient",
}
BUNDLED = sorted(file.stem for file in bundled.COHORTS.glob("*.yaml"))


def test_the_paper_study_uses_all_22_bundled_cohorts():
    assert sorted([*plp.load_study("yang2024").outcomes, "treated_depression"]) == BUNDLED
    assert len(BUNDLED) == 22


@pytest.mark.parametrize("name", BUNDLED)
def test_bundled_cohort_selects_circes_rows(shared, on_engine, name):
    expected = pd.read_csv(shared / "data/atlas/expected_rows.csv.gz")
    definition = f"depression/plp_task_{ATLAS_STEMS.get(name, name)}.json"
    assert (shared / "data/atlas" / definition).exists()
    assert_same_rows(rows_of(name, on_engine(shared / "data/atlas/cdm")), expected[expected.definition == definition])


def test_every_simulated_person_enters_the_target_and_common_outcomes_find_people(sites):
    data = plp.extract("yang2024", sites["site1"])
    assert len(data.rows) == 4_000
    assert all(len(data.outcomes[name].row) for name in ("nausea", "seizure", "hyponatremia", "open_angle_glaucoma"))


DEPRESSION, MILD_DEPRESSION, RETIRED, SSRI, MANIA, DEMENTIA_ALONE, ITS_CHILD = (
    4152280,
    1,
    2,
    21604686,
    436665,
    374623,
    3,
)
INFARCTION, OLD_INFARCTION, LIVER, HEPATITIS, LIBIDO, THYROID, GLAUCOMA = (
    4329847,
    314666,
    377604,
    192956,
    436246,
    140673,
    441284,
)
SODIUM, MMOL, SUICIDE, SEIZURE, STROKE, INPATIENT, EMERGENCY = 3019550, 8753, 440925, 377091, 374060, 9201, 9203
CONCEPTS = [DEPRESSION, MILD_DEPRESSION, SSRI, MANIA, DEMENTIA_ALONE, ITS_CHILD, INFARCTION, OLD_INFARCTION, LIVER]
CONCEPTS += [HEPATITIS, LIBIDO, THYROID, GLAUCOMA, SODIUM, SUICIDE, SEIZURE, STROKE, INPATIENT, EMERGENCY]
CHILDREN = [
    (DEPRESSION, MILD_DEPRESSION),
    (DEPRESSION, RETIRED),
    (DEMENTIA_ALONE, ITS_CHILD),
    (INFARCTION, OLD_INFARCTION),
]


def person(expected, conditions=(), observed=((-2000, 2000),), **records):
    return expected, {"condition_occurrence": conditions, "observation_period": observed, **records}


def treated(expected, conditions=((DEPRESSION, 0),), drug_day=0, **records):
    return person(expected, conditions, drug_exposure=[(SSRI, drug_day)], **records)


def admitted(expected, conditions, stays=((INPATIENT, -1500, 1500),), **records):
    return person(expected, conditions, visit_occurrence=stays, **records)


ENTERS, NO = [(0, 0)], []
# For each cohort, persons as (the start and end days expected, their records).
CASES = {
    "treated_depression": [
        treated(ENTERS, observed=[(-365, 30)]),
        treated(NO, observed=[(-364, 30)]),
        treated(NO, observed=[(-365, 29)]),
        treated(ENTERS, drug_day=-30),
        treated(ENTERS, drug_day=30),
        treated(NO, drug_day=-31),
        treated(NO, drug_day=31),
        treated(ENTERS, [(MILD_DEPRESSION, 0), (DEPRESSION, 0), (DEPRESSION, 10)]),
        treated(NO, [(RETIRED, 0)]),
        treated(NO, [(DEPRESSION, -3000), (DEPRESSION, 0)]),  # first ever, even before observation
        treated(ENTERS, [(DEPRESSION, 0), (MANIA, 0)]),
        treated(NO, [(DEPRESSION, 0), (MANIA, -1)]),
        treated(NO, [(DEPRESSION, 0), (MANIA, -2000)]),
        treated(ENTERS, [(DEPRESSION, 0), (MANIA, -2001)]),
        treated(NO, [(DEPRESSION, 0), (DEMENTIA_ALONE, -5)]),
        treated(ENTERS, [(DEPRESSION, 0), (ITS_CHILD, -5)]),
    ],
    "acute_myocardial_infarction": [
        admitted([(0, 1)], [(INFARCTION, 0), (INFARCTION, 365)]),
        admitted([(0, 1), (366, 367)], [(INFARCTION, 0), (INFARCTION, 366)]),
        admitted([(0, 1)], [(INFARCTION, -10), (INFARCTION, 0)], [(INPATIENT, 0, 0)]),
        admitted(NO, [(OLD_INFARCTION, 0)]),
        admitted(ENTERS, [(INFARCTION, 0)], [(INPATIENT, -2, 0)], observed=[(-100, 0)]),
        admitted(
            [(-100, -99)],
            [(INFARCTION, -100), (INFARCTION, 0)],
            [(INPATIENT, -100, -100), (INPATIENT, 0, 0)],
            observed=[(-200, -50), (-10, 50)],
        ),
    ],
    "acute_liver_injury": [
        admitted(expected, [(LIVER, 0), (HEPATITIS, when)])
        for when, expected in [(-366, ENTERS), (-365, NO), (60, NO), (61, ENTERS)]
    ],
    "seizure": [
        admitted(expected, [(SEIZURE, 0)], [(EMERGENCY, *stay)])
        for stay, expected in [((0, 0), ENTERS), ((-3, -1), NO), ((1, 3), NO), ((-2001, 0), NO), ((0, 2001), NO)]
    ],
    "ischemic_stroke": [admitted(ENTERS, [(STROKE, 0)]), admitted(NO, [(STROKE, 0)], [(EMERGENCY, 0, 0)])],
    "decreased_libido": [person(ENTERS, [(LIBIDO, 0), (LIBIDO, 9)]), person(NO, [(LIBIDO, -2001), (LIBIDO, 0)])],
    "hypothyroidism": [
        person(expected, [(THYROID, 0), (THYROID, again)]) for again, expected in [(0, ENTERS), (90, ENTERS), (91, NO)]
    ],
    "open_angle_glaucoma": [
        person(expected, [(GLAUCOMA, 0), (GLAUCOMA, again, provider)])
        for again, provider, expected in [(0, 1, NO), (1, 1, ENTERS), (365, 1, ENTERS), (366, 1, NO), (9, 2, NO)]
    ],
    "hyponatremia": [
        person(expected, measurement=[(SODIUM, 0, value, unit)])
        for value, unit, expected in [
            (136, MMOL, ENTERS),
            (136.1, MMOL, NO),
            (1, MMOL, ENTERS),
            (0.9, MMOL, NO),
            (120, 0, NO),
        ]
    ],
    "suicide_and_ideation": [person([(0, 0), (1, 1)], [(SUICIDE, 0)], observation=[(SUICIDE, 0), (SUICIDE, 1)])],
}


@pytest.mark.parametrize("name", CASES)
def test_boundary_days(on_engine, tmp_path, name):
    tables = {table: [] for table in ("drug_exposure", "visit_occurrence", "measurement", "observation")}
    for person_id, (_, records) in enumerate(CASES[name]):
        for table, rows in records.items():
            tables.setdefault(table, []).extend((person_id, *row) for row in rows)
    cdm = write_cdm(
        tmp_path,
        concept=[(concept,) for concept in CONCEPTS] + [(RETIRED, *[None] * 6, "D")],
        concept_ancestor=CHILDREN,
        provider=[(1, 38004463), (2, 38004446)],
        **tables,
    )
    found = [
        (person_id, (start.date() - DAY_0).days, (end.date() - DAY_0).days)
        for person_id, start, end in rows_of(name, on_engine(cdm)).itertuples(index=False)
    ]
    assert found == [(person_id, *row) for person_id, (expected, _) in enumerate(CASES[name]) for row in expected]
