"""The analyses that R's reference has no cells for, on tables worked by hand. The index day is 2015-06-01."""

import csv
import shutil

import duckdb
import pytest

import omop_plp as plp
from omop_plp.omop.covariates import score_points
from omop_plp.omop.covariates.families import FAMILIES
from omop_plp.omop.covariates.settings import ANALYSES
from tests.helpers import GI_BLEED, SIMULATED, one_person, write_cdm

LONG = "during day -365 through 0 days relative to index"


@pytest.fixture
def extract(on_engine, tmp_path):
    """A function that returns one person's value of each covariate, and the covariates' names, both by id."""

    def extracted(covariates, **tables):
        cdm = one_person(tmp_path / str(len(list(tmp_path.iterdir()))), **tables)
        data = plp.extract(GI_BLEED | {"covariates": covariates}, on_engine(cdm))
        ids = data.covariate_ids[data.matrix.indices].tolist()
        return dict(zip(ids, data.matrix.data.tolist(), strict=True)), dict(data.covariates.values.tolist())

    return extracted


def test_every_analysis_of_featureextraction_has_exactly_one_family():
    ranges = [(1, 12), (101, 108), (201, 216), (301, 304), (401, 416), (501, 504), (601, 604), (701, 716), (801, 812)]
    theirs = [number for first, last in [*ranges, (901, 926)] for number in range(first, last + 1)]
    assert sorted(number for number in ANALYSES if number <= 926) == theirs
    assert sum(len(family.analyses) for family in FAMILIES.values()) == len(ANALYSES)


def test_demographics(extract):
    families = [name for name, family in FAMILIES.items() if "" in family.analyses]
    values, names = extract(
        families,
        person=[(1, 1970, 8507, 8527, 8516, 3)],
        cohort=[(4, 1, 0, 12)],
        observation_period=[(1, -400, 90)],
        concept=[(8507, "MALE"), (8527, "White", "Race", "Race", "Race"), (8516, "Black", "Race", "Race", "Race")],
        visit_occurrence=[],
    )
    assert values == {8507001: 1, 1002: 45, 9003: 1, 8527004: 1, 2015006: 1, 6007: 1, 1008: 400, 1009: 90, 1010: 12,
                      201506011: 1, 3012: 1}  # fmt: skip
    assert [names[key] for key in (8527004, 1002, 201506011, 3012)] == [
        *("race = White", "age in years", "index year and month: 201506", "care site ID = 3")
    ]


@pytest.mark.parametrize(
    ("own", "visits", "details", "site", "known_site"),
    [
        (3, [(1, 9201, -9, -1, 4)], [], 3, 3),
        (3, [(1, 9201, -9, 5, 4), (1, 9201, 0, 0, 5), (1, 9201, 0, 0)], [(1, 6, 1, 2)], 5, 5),
        (3, [(1, 9201, -9, 5, 4)], [(1, 6, -1, 9)], 6, 6),
        (3, [(1, 9201, -9, 5, 4), (1, 9201, 0, 0)], [], 3, 4),
        (None, [(1, 9201, -9, 5, 4), (1, 9201, 0, 0)], [(1, 6, -1, 9), (1, None, 0, 0)], 4, 6),
    ],
)
def test_care_site(extract, own, visits, details, site, known_site):
    tables = {"person": [(1, 1970, 0, 0, 0, own)], "visit_occurrence": visits, "visit_detail": details}
    assert extract("care_site", **tables)[0] == {site * 1000 + 12: 1}
    assert extract({"care_site": {"skip_unknown": True}}, **tables)[0] == {known_site * 1000 + 12: 1}


def test_the_class_of_a_race_may_be_in_any_letter_case(extract):
    values, _ = extract("race", person=[(1, 1970, 0, 8527)], concept=[(8527, "White", "Race", "Race", "RACE")])
    assert values == {8527004: 1}


@pytest.mark.parametrize(
    ("table", "first"),
    [("drug_exposure", 301), ("procedure_occurrence", 501), ("device_exposure", 601), ("measurement", 701),
     ("observation", 801), ("condition_occurrence", 101)],
)  # fmt: skip
def test_each_domain_in_the_four_windows(extract, table, first):
    days = {1: -366, 2: -365, 3: -181, 4: -180, 5: -31, 6: -30, 7: 0, 8: 1, 0: 0}
    windows = [{table: [start, 0]} for start in ("any", -365, -180, -30)]
    values, names = extract(windows, **{table: [(1, *item) for item in days.items()]})
    earliest = (1, 2, 4, 6)
    assert set(values) == {c * 1000 + first + w for w, lowest in enumerate(earliest) for c in range(lowest, 8)}
    assert names[7000 + first + 1] == f"{table} {LONG}: Unknown concept"


@pytest.mark.parametrize(("kind", "base"), [("condition", 200), ("drug", 400)])
def test_eras_overlap_or_start_in_a_window(extract, kind, base):
    eras = [(1, 1, -500, -30), (1, 2, -500, -31), (1, 3, -30, 0), (1, 4, 0, 9), (1, 5, 1, 9)]
    group = (9, "Group", *(("Condition", "SNOMED") if kind == "condition" else ("Drug", "ATC")), "", "S", "A01")
    values, names = extract(
        [{f"{kind}{form}": window} for form, window in
         (("_era", [-30, 0]), ("_era", [0, 0]), ("_era_start", [-30, 0]), ("_group_era_start", [-365, 0]))],
        **{f"{kind}_era": eras},
        concept=[group],
        concept_ancestor=[(9, 3, 1), (441840, 9, 3), (8, 1, 1)],
    )  # fmt: skip
    expected = {4: (1, 3, 4), 5: (3, 4), 8: (3, 4), 14: (9,)}
    assert set(values) == {c * 1000 + base + analysis for analysis, found in expected.items() for c in found}
    assert names[9000 + base + 14] == f"{kind}_era group ({kind.title()}GroupEraStartLongTerm) {LONG}: Group"


def test_inpatient_conditions(extract):
    values, names = extract(
        "condition_inpatient",
        condition_occurrence=[(1, 1, -21), (1, 2, -20), (1, 3, -10), (1, 4, -9), (1, 5, -3)],
        visit_occurrence=[(1, 77, -20, -10), (1, 9202, -3, -3)],
        concept_ancestor=[(9201, 77, 1)],
    )
    assert set(values) == {2106, 3106}
    assert names[2106] == f"condition_occurrence {LONG}: Unknown concept (inpatient)"


RESULTS = [
    *((1, 10, -5, 7.5, 8753), (1, 10, -5, 7.1, 8753), (1, 10, -6, 1.0, 8753), (1, 10, -1, None, 8753)),
    *((1, 10, 1, 9.0, 8753), (1, 10, -9, 0.0, 8840), (1, 11, -2, 4.0, None), (1, 12, -2, -3.0, 0)),
]


@pytest.mark.parametrize(("table", "analysis"), [("measurement", 706), ("observation", 810)])
def test_the_latest_value_for_each_unit(extract, table, analysis):
    tables = {table: RESULTS, "concept": [(10, "Sodium"), (8753, "mmol/L")]}
    values, names = extract(f"{table}_value", **tables)
    assert values == {10_753_000 + analysis: 7.1, 10_840_000 + analysis: 0.0, 12_000_000 + analysis: -3.0}
    assert names[10_753_000 + analysis] == f"{table} value {LONG}: Sodium (mmol/L)"
    assert names[12_000_000 + analysis].endswith("(Unknown unit)")

    tables[table] = [*RESULTS, (1, 10, -3, 99.0, 9753)]
    with pytest.raises(plp.InputError, match=f"unit 8753 and concept 10 in unit 9753 .* '{table}_value_by_unit'"):
        extract(f"{table}_value", **tables)
    assert sorted(extract(f"{table}_value_by_unit", **tables)[0].values()) == [-3.0, 0.0, 4.0, 7.1, 99.0]


def test_range_groups(extract):
    results = [(1, 2.9), (1, 5.1), (2, 3.0), (3, 5.0), (4, None), (6, float("nan"))]
    measurements = [*((1, concept, -1, value, 0, 3, 5) for concept, value in results), (1, 5, -1, 9.0, 0, None, 5)]
    values, names = extract(["measurement_range_group", "measurement_known_range"], measurement=measurements)
    assert set(values) == {11710, 13710, 22710, 32710, 42710, 62710, 11960, 13960, 22960, 32960}
    assert names[13710] == f"measurement above normal range {LONG}: Unknown concept"


@pytest.mark.parametrize(("table", "analysis", "gap"), [("measurement", 714, 4), ("observation", 806, 2)])
def test_coded_answers(extract, table, analysis, gap):
    def hashed(concept, answer):
        k = 2654435769
        return (concept * k // 4096) % 2**20 * 4194304000 + (answer * k // 1024) % 2**22 * 1000 + analysis

    # 2^32 apart, two answers share a hash.
    pairs = [(2_000_000_123, 45877994), (7, 9), (7, 9 + 2**32), (7, 0), (7, None)]
    records = [(1, concept, -1, *[None] * gap, answer) for concept, answer in pairs]
    values, names = extract(f"{table}_value_concept", **{table: records}, concept=[(7, "Smoker"), (9, "Yes")])
    assert set(values) == {hashed(*pairs[0]), hashed(7, 9)}
    assert names[hashed(7, 9)] == f"{table} {LONG}: Smoker = Yes"


def test_counts(extract):
    twice = [(1, 1, -3), (1, 1, -2), (1, 2, -1), (1, 3, -366), (1, 0, -1)]
    eras = [(1, 1, -400, -365), (1, 2, -400, -366)]
    values, names = extract(
        [name for name in FAMILIES if name.endswith("_count")],
        **dict.fromkeys(("procedure_occurrence", "measurement"), twice),
        observation=[],
        condition_era=eras,
        drug_era=[*eras, (1, 3, 0, 0)],
        visit_occurrence=[(1, 9201, -370, -365), (1, 9202, -1, -1), (1, 9202, -1, -1), (1, 0, -1, -1)],
    )
    assert values == {1905: 1, 1908: 2, 1911: 2, 1914: 2, 1920: 3, 9201923: 1, 9202923: 2}
    assert (
        names[1905] == "condition_era distinct concept count during day -365 through 0 concept_count relative to index"
    )


def test_scores_from_concepts(extract):
    # Diabetes of both grades, a stroke twice, an excluded kind of hypertension, and a heart failure after the index.
    recorded = {1: [201820], 2: [443767], 3: [381591, 4043731], 4: [434056], 5: [320128, 197930], 6: [316139]}
    values, _ = extract(
        ["charlson", "charlson_hierarchy", "chads2", "chads2vasc"],
        person=[(1, 1940, 8532)],
        condition_era=[*((1, concept, -5000, -5000) for concept in (1, 2, 3, 4, 5, 134057)), (1, 6, 1, 1)],
        concept_ancestor=[(above, concept, 1) for concept, ancestors in recorded.items() for above in ancestors],
        concept=[(134057, "Vascular")],
    )
    assert values == {1901: 1 + 2 + 1, 1963: 2 + 1, 1903: 1 + 2 + 1, 1904: 1 + 2 + 1 + 2 + 1}


def test_scores_from_icd_codes(extract):
    codes = [("ICD9CM", code) for code in ("250.51", "362.02", "354.5", "356.0", "440.230")]
    codes += [("ICD10", "F00.1"), ("ICD10", "F00.2"), ("ICD10", "R50"), ("ICD10CM", "G81.1")]
    values, _ = extract(
        ["dcsi", "hfrs"],
        condition_era=[(1, 100 + number, -9, -9) for number in range(len(codes))],
        concept=[(number, "", "", vocabulary, "", None, code) for number, (vocabulary, code) in enumerate(codes)]
        + [(100 + number, "", "", "SNOMED", "", "S", "x") for number in range(len(codes))],
        concept_relationship=[(number, 100 + number, "Maps to") for number in range(len(codes))],
    )
    assert values == {1902: 2 + 1 + 1, 1926: 7.2}


def test_the_points_are_featureextractions(shared):
    tables = {"charlson": score_points.CHARLSON, "chads2": score_points.CHADS2, "dcsi": score_points.DCSI}
    tables |= {"chads2vasc": score_points.CHADS2_VASC, "hfrs": score_points.FRAILTY}

    def facts(weight, codes, below, less):
        codes = {code for code in codes.split() if f"{code}*" not in codes.split()} - set(below.split())
        return float(weight), sorted(codes), sorted(below.split()), sorted(less.split())

    with (shared / "reference/risk_scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    for score, points in tables.items():
        own = [row for row in rows if row["score"] == score]
        theirs = [facts(r["weight"], r["codes"], r["with_descendants"], r["without_descendants"]) for r in own]
        ours = [facts(p.weight, p.codes + p.concepts, p.descendants_of, p.less_descendants_of) for p in points]
        assert sorted(ours) == sorted(theirs)
        assert len({p.category for p in points}) == len({row["category"] for row in own})


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({"exclude_exactly": [10]}, {8507001, 9003, 1402, 2402, 3402, 20410, 30410}),
        ({"exclude": [10, 8507]}, {9003, 3402, 30410}),
        ({"include": [10], "exclude_exactly": 2}, {9003, 1402, 10410}),
        ({"include_exactly": [10, 20, 3]}, {9003, 3402}),
        ({"covariate_ids": [20410, 8507001]}, {20410, 8507001}),
    ],
)
def test_filters(extract, selection, expected):
    values, _ = extract(
        ["gender", "age_group", "drug_era", "drug_group_era", {"filter": selection}],
        drug_era=[(1, drug, 0, 0) for drug in (1, 2, 3)],
        concept=[(group, "", "Drug", "ATC", "", "C", "A") for group in (10, 20, 30)],
        concept_ancestor=[(10, 1), (10, 2), (20, 2), (30, 3)],
    )
    assert set(values) == expected


def test_a_family_that_a_site_cannot_supply_is_refused_or_noted(sites, tmp_path):
    with duckdb.connect(site := shutil.copy(sites["site1"], tmp_path)) as db:
        db.execute("DELETE FROM device_exposure; DELETE FROM concept WHERE vocabulary_id = 'ICD9CM'")
    results = plp.run(SIMULATED | {"covariates": {"broad": {"end_day": -1}}}, {"a": site}, tmp_path / "out")
    assert "device_exposure [-365, -1]" in " ".join(results.table("notes").note)
    assert "maps no ICD9CM code" in (tmp_path / "out/report.html").read_text()
    cdm = one_person(tmp_path / "cdm", drug_era=[(1, 1, 0, 0)], concept_ancestor=[])
    with pytest.raises(plp.InputError, match="'concept_ancestor', which is empty"):
        plp.extract(GI_BLEED | {"covariates": "drug_group_era"}, cdm)


def test_an_id_that_would_overflow_is_refused(tmp_path):
    cdm = write_cdm(tmp_path, person=[(1, 1970, 2**62)], observation_period=[(1, 0, 0)], cohort=[(4, 1, 0, 0)])
    with pytest.raises(plp.InputError, match="too long to fit a covariate id"):
        plp.extract(GI_BLEED | {"covariates": "gender"}, cdm)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"charlson": [-365, 0]}, "Write its window as .any, 0."),
        ({"age": {"exclude": [1]}}, "no concepts to include or exclude"),
        ({"drug_era": {"analysis_id": 502}}, "belongs to 'procedure_occurrence'"),
        ({"filter": {"exclude": [1]}}, "only a filter"),
        ({"function": "os.system"}, "cannot name code"),
    ],
)
def test_settings_that_would_mislead_are_refused(item, message):
    with pytest.raises(plp.InputError, match=message):
        plp.load_study(GI_BLEED | {"covariates": [item]})
