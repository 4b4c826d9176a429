"""YAML cohorts, and the bundled ones above all, against Circe's rows, and against boundary days worked by hand."""

import duckdb
import pandas as pd
import pytest

import omop_plp as plp
from omop_plp._utils import bundled
from tests.helpers import DAY_0, GI_BLEED, assert_same_rows, day, metric, rows_of, write_cdm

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
HOSPITAL = {"hospital_admission", "hospital_discharge", "death"}
BUNDLED = sorted({file.stem for file in bundled.COHORTS.glob("*.yaml")} - HOSPITAL)


def test_the_paper_study_uses_all_22_other_bundled_cohorts():
    assert sorted([*(one.outcome for one in plp.load_study("yang2024").problems), "treated_depression"]) == BUNDLED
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
    expected = [(person_id, *row) for person_id, (rows, _) in enumerate(CASES[name]) for row in rows]
    assert days_of(name, on_engine(cdm)) == expected


def days_of(cohort, location):
    """Return a cohort's rows as (person, start, end), with the dates as days from DAY_0."""
    rows = rows_of(cohort, location).itertuples(index=False)
    return [(person_id, (start.date() - DAY_0).days, (end.date() - DAY_0).days) for person_id, start, end in rows]


EMERGENCY_ROOM, CLINIC = 8870, 9202
STAYS = [
    *((1, INPATIENT, *days) for days in [(0, 3), (3, 8), (9, 9), (39, 41), (72, 75)]),
    (2, EMERGENCY_ROOM, 0, 0),
    (2, EMERGENCY_ROOM, 10, 11),
    (2, CLINIC, 20, 22),
    (2, INPATIENT, 30, 35),
    (3, INPATIENT, -105, -95),
    (3, INPATIENT, 95, 105),
    (4, INPATIENT, 0, 5),
    (5, INPATIENT, 7, 7),
]


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    """Five persons who are observed from day -100 to day 100, in a database without a vocabulary."""
    folder = write_cdm(
        tmp_path_factory.mktemp("hospital"),
        person=[(person_id, 1950, 8507) for person_id in range(1, 6)],
        observation_period=[(person_id, -100, 100) for person_id in range(1, 6)],
        concept=[],
        visit_occurrence=STAYS,
        procedure_occurrence=[(1, 7, 2), (1, 8, 5), (2, 7, 34), (4, 7, 6)],
        drug_era=[(1, 7, 0, 10), (1, 7, 50, 120), (2, 8, 0, 10)],
        drug_exposure=[(1, 7, 0, 4, 30), (2, 7, 0, None, 30), (3, 7, 0), (4, 7, 9, 8)],
        condition_occurrence=[(1, 7, 0, None, 6), (2, 7, 0)],
    )
    dates = {number: f"DATE '{day(number)}'" for number in (4, 6, 7, 9, 35, 36)}
    deaths = f"VALUES (2, {dates[35]}), (2, {dates[36]}), (4, {dates[6]}), (5, {dates[7]})"
    duckdb.sql(f"FROM ({deaths}) t(person_id, death_date)").write_parquet(str(folder / "death.parquet"))
    devices = f"VALUES (1, 7, {dates[4]}, {dates[9]}), (2, 8, {dates[4]}, NULL)"
    columns = "person_id, device_concept_id, device_exposure_start_date, device_exposure_end_date"
    duckdb.sql(f"FROM ({devices}) t({columns})").write_parquet(str(folder / "device_exposure.parquet"))
    return folder


def rule(entry, **settings):
    return {"concepts": {"seven": {"ids": 7}, "stay": {"ids": INPATIENT}}, "entry": entry, **settings}


def on_days(person_id, *days):
    return [(person_id, number, number) for number in days]


EVENT_CASES = [
    (
        "hospital_admission",
        [
            (1, 0, 3),
            (1, 3, 8),
            (1, 9, 9),
            (1, 39, 41),
            (1, 72, 75),
            (2, 10, 11),
            (2, 30, 35),
            (3, 95, 100),
            (4, 0, 5),
            (5, 7, 7),
        ],
    ),
    (
        "hospital_discharge",
        on_days(1, 3, 8, 9, 41, 75) + on_days(2, 11, 35) + on_days(3, -95) + on_days(4, 5) + on_days(5, 7),
    ),
    ("death", [(2, 35, 35), (4, 6, 6), (5, 7, 7)]),
    # By default, stays that share a day are merged, and stays that only adjoin are not.
    (
        rule(
            {"visit": "stay"}, until_event_end=True, require=[{"drug_era": "seven", "days": ["any", 9], "at_least": 1}]
        ),
        [(1, 0, 8), (1, 9, 9), (1, 39, 41), (1, 72, 75)],
    ),
    (rule({"visit": "stay", "min_duration_days": 5}), [(1, 3, 3), (2, 30, 30), (3, 95, 95), (4, 0, 0)]),
    (
        rule({"visit": "stay", "at": "end", "first_ever": True}, duration_days=1),
        [(1, 3, 4), (2, 35, 36), (3, -95, -94), (4, 5, 6), (5, 7, 8)],
    ),
    (rule({"procedure": "seven", "during_visit": "stay"}), [(1, 2, 2), (2, 34, 34)]),
    (rule({"device": "seven"}, until_event_end=True, duration_days=2), [(1, 4, 11)]),
    (rule({"drug_era": "seven"}, until_event_end=True), [(1, 0, 10), (1, 50, 100)]),
    (rule({"drug_era": "seven", "at": "end"}), [(1, 10, 10)]),
    # A missing end is the end of the days' supply, or the next day. An end before the start is a broken row.
    (rule({"drug": "seven", "at": "end"}), [(1, 4, 4), (2, 30, 30), (3, 1, 1)]),
    (
        rule([{"condition": "seven"}, {"death": True}], until_event_end=True),
        [(1, 0, 6), (2, 0, 1), *on_days(2, 35, 36), (4, 6, 6), (5, 7, 7)],
    ),
    (
        rule({"death": True}, require=[{"visit": "stay", "at": "end", "days": [-1, -1], "at_least": 1}]),
        [(2, 36, 36), (4, 6, 6)],
    ),
    (rule({"procedure": "seven"}, require=[{"death": True, "days": [0, 0], "at_most": 0}]), [(1, 2, 2), (2, 34, 34)]),
]


def test_visits_procedures_devices_eras_and_deaths(on_engine, hospital):
    for cohort, expected in EVENT_CASES:
        assert days_of(cohort, on_engine(hospital)) == expected, cohort


@pytest.mark.parametrize(
    ("cohort", "message"),
    [
        (rule({"procedure": "seven", "at": "end"}), "procedure records have no end date"),
        (rule({"death": True}, until_event_end=True), "no entry event has an end date"),
        (rule({"death": True, "visit": "stay"}), "exactly one of"),
        (rule({"death": False}), "write 'death: true'"),
        (rule({"drug_era": "seven", "provider_specialty": 1}), "a drug_era has no provider"),
        (rule({"visit": "stays"}), "no concept set 'stays'. Did you mean 'stay'"),
    ],
)
def test_a_setting_that_does_not_suit_the_event_is_refused(cohort, message):
    with pytest.raises(plp.InputError, match=message):
        plp.load_study(GI_BLEED | {"target": cohort})


def labels_of(study, location):
    """Return the label of each row of a bundled study, by its person and its date."""
    settings = plp.load_study(study).resolved() | {"covariates": ["gender"]}
    data = plp.extract(settings, location)
    rows = data.population(*data.outcomes)
    return {(row.subject_id, row.cohort_start_date.date()): row.outcome_count for row in rows.itertuples()}


def test_the_hospital_studies_label_hand_worked_stays(hospital):
    # From day 9, day 39 is the window's last. From day 41, day 72 is one day too late. Persons 2 and 5 die in a stay.
    readmitted = {(1, 3): 1, (1, 8): 1, (1, 9): 1, (1, 41): 0, (1, 75): 0, (2, 11): 1, (3, -95): 0, (4, 5): 0}
    # Person 4 dies on the day after discharge.
    died = {(person_id, start): 0 for person_id, start, _ in EVENT_CASES[0][1]} | {(2, 30): 1, (5, 7): 1}
    for study, labels in (("readmission", readmitted), ("hospital_death", died)):
        assert labels_of(study, hospital) == {(who, day(when)): label for (who, when), label in labels.items()}


def test_the_hospital_studies_on_mimic_equal_pandas(shared):
    folder = shared / "data/mimic_demo"
    visits = pd.read_csv(folder / "visit_occurrence.csv", parse_dates=["visit_start_date", "visit_end_date"])
    stays = visits[visits.visit_concept_id != 38004207]  # the only kind of outpatient visit there
    deaths = pd.read_csv(folder / "death.csv", parse_dates=["death_date"]).set_index("person_id").death_date
    readmitted, died = {}, {}
    for who, start, end in stays[["person_id", "visit_start_date", "visit_end_date"]].itertuples(index=False):
        death = deaths.get(who, pd.Timestamp.max)
        died[who, start.date()] = max(start <= death <= end, died.get((who, start.date()), False))
        if death > end:
            gaps = (stays.visit_start_date[stays.person_id == who] - end).dt.days
            readmitted[who, end.date()] = gaps.between(1, 30).any()
    assert (sum(readmitted.values()), sum(died.values())) == (52, 15)
    assert labels_of("readmission", folder) == readmitted
    assert labels_of("hospital_death", folder) == died


@pytest.mark.parametrize("study", ["readmission", "hospital_death"])
def test_the_hospital_studies_develop_a_model_on_mimic(shared, tmp_path, study):
    results = plp.run(study, {"mimic": shared / "data/mimic_demo"}, tmp_path, report=False, quiet=True)
    assert metric(results, "observed_expected") == pytest.approx(1, abs=0.2)
