"""What a recipient can and cannot get from the written files: no small count, and the pooled estimates."""

from itertools import permutations

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import omop_plp as plp
from omop_plp.evaluation.pooling import pool
from omop_plp.results.sharing.disclosure.counts import least_to_split
from omop_plp.results.tables import EVALUATION
from omop_plp.workflows.gathering import gathered
from tests.helpers import TABLE, mixed_table
from tests.results.recipient import Recipient, tables_of_export, tables_of_report
from tests.results.subgroup_recipient import SubgroupRecipient

# By time or at random; the covariates; the number of people; and the intercept of their risk.
STUDIES = [
    (True, "many", 1400, -2.6),
    (True, "flag", 1100, -2.0),
    (True, "many", 700, -2.6),
    (False, "many", 900, -2.6),
    (False, "flag", 800, -2.4),
    (False, "flag", 500, -3.2),
    (False, "many", 330, -3.6),
]


def write_site(folder, seed, size, intercept, men=0.1):
    """One entry a day. The outcome `mild` is `any` but for a few events, and a few people are excluded.

    A few more people have `any` after 45 days.
    """
    rng, person = np.random.default_rng(seed), np.arange(size)
    day = person + rng.integers(3000)  # or two sites with one flag would hold many of the same rows
    has = rng.random((6, size)) < np.array([[men], *[[0.3]] * 5])
    ill = person[rng.random(size) < expit(intercept + [1.6, 0.6, -0.6, 0.5, 0.4, -0.5] @ has)]
    mild = rng.permutation(ill)[rng.integers(1, 5) :]
    cohort = [(4, one, day[one]) for one in person] + [(1, one, day[one] + 9) for one in ill]
    cohort += [(2, one, day[one] + 9) for one in mild]
    cohort += [(1, one, day[one] + 45) for one in rng.permutation(np.setdiff1d(person, ill))[: rng.integers(1, 4)]]
    concept, holder = has.nonzero()
    tables = {
        "person": {"person_id": person, "year_of_birth": rng.integers(1930, 1980, size)}
        | {"gender_concept_id": np.where(has[0], 8507, 8532)},
        "observation_period": {"person_id": person, "observation_period_end_date": 9000}
        | {"observation_period_start_date": np.where(person < rng.integers(1, 6), -100, -900)},
        "cohort": pd.DataFrame(cohort, columns=["cohort_definition_id", "subject_id", "cohort_start_date"]).eval(
            "cohort_end_date = cohort_start_date"
        ),
        "condition_occurrence": {"person_id": holder, "condition_concept_id": concept + 1}
        | {"condition_start_date": day[holder] - 5},
        "concept": {"concept_id": np.arange(6) + 1, "concept_name": "a condition"},
    }
    folder.mkdir()
    for name, columns in tables.items():
        table = pd.DataFrame(columns)
        dates = {key: pd.Timestamp("2000-01-01") + pd.to_timedelta(table[key], "D") for key in table if "_date" in key}
        duckdb.from_df(table.assign(**dates)).write_parquet(str(folder / f"{name}.parquet"))
    return folder


def small_counts(folder, seed, by_time, covariates, size, intercept, with_report=False):
    """Run a study, and yield each of its counts from 1 to 9 with the values that fit the written files."""
    study = {
        "target": {"table": "cohort", "id": 4},
        "outcomes": {"any": {"table": "cohort", "id": 1}, "mild": {"table": "cohort", "id": 2}},
        "population": {"risk_window": [1, 30]},
        "covariates": ["gender"] if covariates == "flag" else ["age", "condition_occurrence"],
        "split": {"by": "time" if by_time else "person"},
        "learners": [{"ridge": {"n_lambdas": 4}}],
        "remedies": ["none", {"recent_window": int(size * (0.75 if by_time else 1)) - 45}],
    }
    sites = {name: write_site(folder / name, [seed, number], size, intercept) for number, name in enumerate("ab")}
    results = plp.run(study, sites, folder / "out", report=with_report, quiet=True)
    plp.export(results, folder / "export.zip")
    written = [tables_of_export(folder / "export.zip")]
    written += [tables_of_report(folder / "out/report.html")] if with_report else []
    for tables in written:
        for site in sites:
            for name, true, fitting in counts_of_site(results, tables, site, by_time, covariates == "flag"):
                assert true in fitting, f"the recipient misread {name} at {site}"
                if 1 <= true <= 9:
                    yield f"{name} at {site}", true, sorted(fitting)


def counts_of_site(results, tables, site, by_time, has_one_flag):
    exact, events = results.table("populations").query("database == @site").set_index("outcome"), {}
    for outcome, true in exact.iterrows():
        recipient = Recipient(tables, site, own := f"outcome == '{outcome}'", by_time)
        splits = recipient.splits()
        if true.events >= 45:  # A validation may give this away, so the recipient is told it.
            splits = splits[splits.events // 5 == true.events // 5]
        for kind in ("rows", "events"):
            true[f"dropped_{kind}"] = true[kind] - true[f"training_{kind}"] - true[f"test_{kind}"]
        yield from ((f"{name} of {outcome}", true[name], set(splits[name])) for name in splits)
        entries = results.table("attrition").query(f"{own} and database == @site").entries
        yield f"exclusions of {outcome}", entries.iloc[0] - true.rows, set(recipient.excluded(splits))
        for model in (
            results.table("models").query(f"{own} and developed_on == @site and remedy != 'none'").itertuples()
        ):
            windows = recipient.windows(splits)
            yield f"old rows of {outcome}", true.training_rows - model.training_rows, set(windows.old_rows)
            yield f"old events of {outcome}", true.training_events - model.training_events, set(windows.old_events)
        if has_one_flag:
            flag = results.table("covariates").query(f"{own} and database == @site")
            flag = flag.loc[flag.having_without.idxmin()]
            one = {
                name: table.query(f"covariate_id == {flag.covariate_id}")
                for name, table in tables.items()
                if name == "covariates"
            }
            cells = Recipient(tables | one, site, own, by_time).flagged_events(splits)
            yield f"flagged events of {outcome}", flag.having_with, set(cells.ill)
            splits = splits.merge(cells[["rows", "events"]].drop_duplicates())
        events[outcome] = splits
    for name in ("events", *(("training_events", "test_events") if by_time else ())):
        differences = np.subtract.outer(events["any"][name].unique(), events["mild"][name].unique())
        yield (
            f"{name} of any but not mild",
            exact[name]["any"] - exact[name]["mild"],
            set(differences[differences >= 0]),
        )


@pytest.mark.parametrize("seed", range(len(STUDIES)))
def test_no_small_count_or_difference_is_pinned_to_fewer_than_three_values(tmp_path, seed):
    found = list(small_counts(tmp_path, seed, *STUDIES[seed], with_report=seed == 0))
    assert len(found) >= 6
    assert [one for one in found if len(one[2]) < 3] == []


@pytest.mark.parametrize(("seed", "size", "intercept"), [(0, 500, -3.0), (1, 700, -2.2)])
def test_nested_targets_windows_and_covariate_sets_pin_no_difference(tmp_path, seed, size, intercept):
    """The recipient is even told every model's exact mean risk, which near-equal models all but give away."""
    everyone = {"table": "cohort", "id": 4}
    study = {
        "targets": {"all": everyone, "women": {"cohort": everyone, "gender": [8532]}},
        "outcomes": {"any": {"table": "cohort", "id": 1}},
        "population": {"leaving": "no_event"},
        "populations": {"30d": {"risk_window": [1, 30]}, "60d": {"risk_window": [1, 60]}},
        "covariate_sets": {"full": ["age", "condition_occurrence"], "age": ["age_group"]},
        "learners": [{"ridge": {"n_lambdas": 4}}],
    }
    sites = {name: write_site(tmp_path / name, [seed, n], size, intercept, men=0.01) for n, name in enumerate("ab")}
    results = plp.run(study, sites, tmp_path / "out", report=False, quiet=True)
    plp.export(results, tmp_path / "export.zip")
    tables = tables_of_export(tmp_path / "export.zip")
    risks = results.metrics.query("metric == 'mean_risk'").rename(columns={"value": "exact_mean_risk"})
    tables["metrics"] = tables["metrics"].merge(risks[[*EVALUATION, "exact_mean_risk"]])
    assert tables["metrics"].query("metric == 'observed_expected' and split == 'external'").value.count() >= 8
    found = []
    for site, exact in results.table("populations").query("covariate_set == 'full'").groupby("database"):
        fitting = [
            (
                row,
                Recipient(
                    tables, site, f"target == '{row.target}' and population == '{row.population}'", False
                ).splits(),
            )
            for row in exact.itertuples()
        ]
        for name in ("rows", "events", "training_events", "test_events"):
            found += [(name, getattr(row, name), set(splits[name])) for row, splits in fitting]
            for (row, splits), (other, other_splits) in permutations(fitting, 2):
                gaps = np.subtract.outer(splits[name].unique(), other_splits[name].unique())
                is_nested = row.target in ("all", other.target) and row.population >= other.population
                true = getattr(row, name) - getattr(other, name)
                found.append((f"difference in {name}", true, set(gaps[gaps >= 0] if is_nested else gaps.ravel())))
    assert [one for one in found if one[1] not in one[2]] == []
    small = [one for one in found if 1 <= one[1] <= 9]
    assert len(small) >= 20
    assert [one for one in small if len(one[2]) < 3] == []


def test_nested_outcomes_with_nearly_equal_models_pin_no_difference(tmp_path):
    """The recipient is told every model's exact mean risk."""
    study = {
        "target": {"table": "cohort", "id": 4},
        "outcomes": {"any": {"table": "cohort", "id": 1}, "mild": {"table": "cohort", "id": 2}},
        "population": {"risk_window": [1, 30], "leaving": "no_event"},
        "covariates": ["age", "condition_occurrence"],
        "learners": [{"ridge": {"n_lambdas": 4}}],
    }
    sites = {name: write_site(tmp_path / name, [3, number], 600, -2.6) for number, name in enumerate("ab")}
    results = plp.run(study, sites, tmp_path / "out", report=False, quiet=True)
    plp.export(results, tmp_path / "export.zip")
    tables = tables_of_export(tmp_path / "export.zip")
    risks = results.metrics.query("metric == 'mean_risk'").rename(columns={"value": "exact_mean_risk"})
    tables["metrics"] = tables["metrics"].merge(risks[[*EVALUATION, "exact_mean_risk"]])
    for site, exact in results.table("populations").groupby("database"):
        events = exact.set_index("outcome").events
        broad, narrow = (Recipient(tables, site, f"outcome == '{name}'", False).splits() for name in ("any", "mild"))
        gaps = np.subtract.outer(broad.events.unique(), narrow.events.unique())
        assert events["any"] - events["mild"] in set(gaps[(gaps >= 1) & (gaps <= 9)])
        assert len(set(gaps[gaps >= 0])) >= 5


def test_a_validation_does_not_narrow_the_events_of_a_site_that_also_develops(tmp_path):
    """A model needs 13 events, so a count that is shown as 10 would leave 3 for the test set."""
    study, options = TABLE | {"learners": {"ridge": {"n_lambdas": 4}}}, {"report": False, "quiet": True}
    theirs, shown = plp.run(study, {"a": mixed_table(0)}, tmp_path / "a", **options), []
    for events in (13, 24):
        site = {"b": mixed_table(1).assign(y=1 * (np.arange(600) < events))}
        own = plp.run(study, site, tmp_path / f"run{events}", **options)
        validated = plp.validate(theirs.folder, site, tmp_path / f"validated{events}", **options)
        assert (len(own.table("models")), len(validated.table("evaluations"))) == (1, 1)
        for number, folders in enumerate(([own, validated], [validated])):
            plp.export(folders, export := tmp_path / f"{events}-{number}.zip")
            tables = tables_of_export(export)
            assert tables["metrics"].value.isna().all()
            shown.append(
                {name: table.filter(like="events").to_csv() for name, table in tables.items() if "events" in table}
            )
    assert shown[:2] == shown[2:]


GROUPINGS, THRESHOLDS = ["race", "smokes", "ever"], [0.1, 0.19, 0.2]


def overlapping_groups(seed, rows):
    """Those who ever smoked are the smokers and a few more, and the fourth race is rare."""
    table, rng = mixed_table(seed, rows), np.random.default_rng(seed)
    smokes = rng.random(rows) < 0.45
    ever = smokes | (rng.random(rows) < 16 / rows)
    race = rng.choice(list("pqrs"), rows, p=[0.5, 0.3, 0.2 - 8 / rows, 8 / rows])
    return table.assign(race=race, smokes=np.where(smokes, "now", "not"), ever=np.where(ever, "once", "never"))


@pytest.fixture(scope="module")
def with_subgroups(tmp_path_factory):
    return developed_with_subgroups(tmp_path_factory.mktemp("subgroups"))


def developed_with_subgroups(folder):
    study = {"table": TABLE["table"] | {"ignore": GROUPINGS}, "learners": {"ridge": {"n_lambdas": 4}}}
    study["evaluation"] = {"subgroups": GROUPINGS, "thresholds": THRESHOLDS}
    return plp.run(study, {"a": overlapping_groups(0, 800)}, folder, report=False, quiet=True).folder


def subgroup_bounds(developed, folder, seed, rows):
    """Return the small counts of a validation, with the range that its export leaves each, and the export."""
    people, model = overlapping_groups(seed, rows), plp.load_model(developed)
    plp.export(plp.validate(developed, {"b": people}, folder / "out", report=False, quiet=True), folder / "export.zip")
    tables, risks = tables_of_export(folder / "export.zip"), model.predict(plp.extract(model.study, people))
    return list(SubgroupRecipient(tables, people.assign(risk=risks), GROUPINGS, THRESHOLDS).small_counts()), tables


@pytest.mark.parametrize(("seed", "rows"), [(1, 400), (2, 900), (3, 2500)])
def test_overlapping_subgroups_thresholds_and_table_one_pin_no_count(with_subgroups, tmp_path, seed, rows):
    found, tables = subgroup_bounds(with_subgroups, tmp_path, seed, rows)
    assert len(found) > 50
    assert tables["subgroup_metrics"].dropna(subset="threshold").value.count() > 20
    assert [one for one in found if one[2] - one[1] < 2] == []


def test_nearly_equal_subgroups_do_not_give_away_their_difference_by_observed_over_expected(with_subgroups, tmp_path):
    """With 46 or with 54 events among the smokers, the rounded counts are the same."""
    shown, people = [], overlapping_groups(5, 700)
    for events in (46, 54):
        smokers = people.index[people.smokes == "now"]
        site = people.assign(y=people.y.where(people.ever == "never", 0).mask(people.index.isin(smokers[:events]), 1))
        results = plp.validate(with_subgroups, {"b": site}, tmp_path / str(events), report=False, quiet=True)
        shown.append(gathered(results, None).tables["subgroups"].set_index("group").observed_expected[["now", "once"]])
    # Exact ratios would differ by 0.1.
    np.testing.assert_allclose(shown[0], shown[1], atol=0.025)


@pytest.mark.parametrize("fraction", [0.1, 0.2, 0.25, 0.3, 0.5])
def test_a_shown_total_leaves_three_values_for_the_test_sets_share(fraction):
    least = least_to_split(fraction, 10)
    totals = pd.Series(np.arange(10, 400))
    totals = totals[totals - (totals * fraction + 1e-9).astype(int) >= 10]  # there is a model
    tested = (totals * fraction + 1e-9).astype(int)
    for _, fitting in tested.groupby(((totals + 5) // 10).mask(totals < least, 0)):
        assert fitting.nunique() >= 3 or fitting.min() >= 10


def pooling_errors(folder, seed, rows):
    """Return an export's pooled figures, with how many standard errors each is from the pooling of the exact ones.

    The models have many distinct risks, at most six, or two.
    """
    sites = {name: mixed_table([seed, number], rows + 37 * number) for number, name in enumerate("abcd")}
    sites = {name: table.assign(is_b=1 * (table.kind == "b")) for name, table in sites.items()}
    sets = {"many": "*", "six": ["kind", "flag"], "two": ["is_b"]}
    study = TABLE | {"learners": {"ridge": {"n_lambdas": 4}}, "covariate_sets": sets}
    results = plp.run(study, sites, folder / "out", report=False, quiet=True)
    plp.export(results, folder / "export.zip")
    shared, keys = gathered(folder / "export.zip", None).tables, ["developed_on", "covariate_set", "metric"]
    shown = shared["metrics"].query("split == 'external' and standard_error > 0")
    by_model = results.metrics.merge(shown[[*EVALUATION, "metric"]]).groupby(keys)
    scales = {"auroc": (logit, lambda x: x * (1 - x)), "observed_expected": (np.log, np.abs)}

    def error(row):
        exact = by_model.get_group(tuple(row[keys]))
        onto, unit = scales.get(row.metric, (np.asarray, np.ones_like))
        variances = (exact.standard_error / unit(exact.value)).to_numpy() ** 2
        pooled = pool(np.asarray(onto(exact.value)), variances)
        return abs(onto(row.value) - pooled.value) * np.sqrt((1 / (variances + pooled.tau**2)).sum())

    return shared["pooled"].assign(error=shared["pooled"].apply(error, axis=1))


# The smallest site has about 35, 110, 900 and 9,000 events.
@pytest.mark.parametrize(("rows", "kept"), [(150, {}), (500, {"many"}), (4000, {"many"}), (40_000, {"many"})])
def test_pooling_of_exports_is_within_a_tenth_of_a_standard_error_or_is_withheld(tmp_path, rows, kept):
    pooled = pooling_errors(tmp_path, 0, rows)
    assert len(pooled.query("covariate_set == 'many'")) >= 4 * 2
    assert 0 < pooled.error.max() < 0.1
    assert pooled[pooled.covariate_set.isin(kept)].value.notna().all()
    assert rows < 40_000 or pooled.query("covariate_set == 'six' and metric == 'observed_expected'").value.count() > 0
    assert pooled[pooled.value.isna()].note.str.contains("withheld: the sites' rounding").all()
