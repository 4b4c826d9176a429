"""A received linear model is refitted to a site, and is then a model like any other."""

import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import omop_plp as plp
from benchmarks.borrowing import scores
from omop_plp.cli import main
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.training.change import ChangeFitter, Received
from tests.helpers import SIMULATED, SMALL_TREES, TABLE, mixed_table, trainer_for
from tests.workflows.test_unseen import QUIETLY, assert_skipped, scored

STUDY = {"table": TABLE["table"] | {"ignore": "truth"}}


def local_table(seed, rows=1500):
    """The sender's effects, but for x1, and a strong one of a column that the sender lacks."""
    rng, table = np.random.default_rng([seed, 1]), mixed_table(seed, rows)
    table["marker"] = rng.normal(5, 1, rows).round(2)
    table["truth"] = expit(-1.2 + (table.x0 - 50) / 12 + (table.kind == "b") + (table.marker - 5))
    return table.assign(y=1 * (rng.random(rows) < table.truth))


def updates(results):
    return results.table("updates").set_index(["update", "metric"])


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sent")
    study = STUDY | {"preprocessing": {"splines": "x0"}}
    plp.package(plp.run(study, {"a": mixed_table(0, 1500)}, folder / "a", **QUIETLY), folder / "a.zip")
    return folder / "a.zip"


@pytest.fixture(scope="module")
def refit(sent):
    return plp.validate(sent, {"b": local_table(1)}, sent.parent / "b", update="refit", **QUIETLY)


def test_a_refit_is_about_as_good_as_the_better_of_the_received_and_a_local_model(tmp_path):
    found = pd.DataFrame(scores(3, (300, 4000), ("the same", "shifted"), tmp_path))
    auroc, excess = (found.pivot(index=["effects", "rows"], columns="model", values=one) for one in ("auroc", "excess"))
    # Each of the two is clearly the worse somewhere, so neither would pass in the refit's place.
    assert (auroc.received - auroc.local).max() > 0.03 and (auroc.local - auroc.received).max() > 0.02
    assert (auroc.refit > auroc[["received", "local"]].max(axis=1) - 0.01).all()
    # One parameter that is fitted in vain costs a log-loss of up to 2 / rows, 19 times in 20.
    chance = 2 / excess.index.get_level_values("rows")
    assert (excess.refit < excess[["received", "local"]].min(axis=1) + chance).all()


def test_a_local_column_comes_in_and_the_estimate_holds_on_new_rows(refit):
    model, table, new = plp.load_model(refit.folder), updates(refit), local_table(2, 5000)
    assert "marker" in model.covariate_names and "truth" not in model.covariate_names
    risks = plp.predict(model, new).risk
    assert np.abs(risks - new.truth).mean() < 0.045
    assert table.lower["refit", "auroc"] < roc_auc_score(new.y, risks) < table.upper["refit", "auroc"]
    assert table.value["none", "auroc"] == refit.metrics.query("metric == 'auroc'").value.item()
    gain = table.value["refit", "auroc"] - table.value["none", "auroc"]
    assert table.value["refit", "auroc_gain"] == pytest.approx(gain) and table.lower["refit", "auroc_gain"] > 0.05


def test_noise_is_not_learnt_from_the_rows_that_score_it(sent, tmp_path):
    rng, table = np.random.default_rng(0), mixed_table(5, 300, signal=0)
    table = table.join(pd.DataFrame(rng.normal(size=(300, 150))).add_prefix("noise"))
    # Each person has the same row three times, so a refit that saw one of them would know the others.
    results = plp.validate(sent, {"b": pd.concat([table] * 3)}, tmp_path, update="refit", **QUIETLY)
    assert updates(results).value["refit", "auroc"] < 0.58


def test_only_the_predictors_that_a_study_lists_can_come_in(sent, tmp_path):
    study = {"table": TABLE["table"] | {"predictors": {"marker": "numbers"}}}
    plp.validate(sent, {"b": local_table(1, 600)}, tmp_path, study=study, update="refit", **QUIETLY)
    assert set(plp.load_model(tmp_path).design.predictors) - set(plp.load_model(sent).design.predictors) == {"marker"}


def test_a_refitted_model_has_seen_both_sites_and_can_be_sent(refit, tmp_path):
    assert len(plp.package(refit, tmp_path / "b.zip").models) == 1
    (moved := tmp_path / "moved").mkdir()
    shutil.copy(refit.model_files[0], moved)
    for model in (refit.folder, moved):
        for table in (mixed_table(0, 1500).assign(marker=local_table(9).marker), local_table(1)):
            assert_skipped(model, table, tmp_path / "out", "c")
        assert scored(plp.validate(model, {"c": local_table(3)}, tmp_path / "out", **QUIETLY))[0][0] == 1500


def test_a_model_that_is_updated_again_has_seen_all_three_sites(refit, tmp_path):
    plp.package(refit, tmp_path / "b.zip")
    again = plp.validate(tmp_path / "b.zip", {"c": local_table(3)}, tmp_path / "c", update="intercept", **QUIETLY)
    for table in (mixed_table(0, 1500).assign(marker=local_table(9).marker), local_table(1), local_table(3)):
        assert_skipped(plp.package(again, tmp_path / "c.zip").path, table, tmp_path / "out", "d")


def test_an_export_rounds_the_received_models_figures_only_once(refit, tmp_path):
    plp.write_report(refit, tmp_path)
    shown, metrics = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("updates", "metrics"))
    both = shown.query("update == 'none'").merge(metrics, on="metric")
    assert len(both) == 6 and both.value_x.tolist() == both.value_y.tolist()
    (gain,) = shown.query("metric == 'auroc_gain'").value
    assert 0 < abs(gain - updates(refit).value["refit", "auroc_gain"]) < 0.005


def test_the_command_says_why_a_model_is_not_refitted(tmp_path, capsys):
    plp.run(TABLE | {"learners": ["lasso", SMALL_TREES[0]]}, {"a": mixed_table(0)}, tmp_path / "a", **QUIETLY)
    mixed_table(1).to_csv(tmp_path / "b.csv", index=False)
    mixed_table(2, 30).to_csv(tmp_path / "c.csv", index=False)
    sites = [f"--db={name}={tmp_path / name}.csv" for name in "bc"]
    assert not main(["validate", str(tmp_path / "a"), *sites, f"--out={tmp_path}/b", "--update=refit", "--no-report"])
    said = capsys.readouterr().out
    assert "AUROC as received" in said and "'random_forest' is not linear" in said
    assert "on c: it was not updated: the training rows have" in said
    assert [file.name for file in plp.Results(tmp_path / "b").model_files] == ["a.y.lasso.b.none.zip"]


def test_a_refit_allows_for_people_who_leave(tmp_path):
    def followed(seed, effect, leaving):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"id": range(5000), "x": rng.normal(size=5000).round(2), "z": rng.integers(0, 2, 5000)})
        hazard = 0.2 * np.exp(0.5 * table.x + effect * table.z)
        onset, left = rng.exponential(1 / hazard), np.minimum(rng.exponential(1 / (1e-9 + leaving * table.z)), 2)
        return table.assign(y=1 * (onset <= left), time=np.minimum(onset, left)), -np.expm1(-hazard)

    study = {"table": TABLE["table"] | {"time": "time"}, "survival": {"horizon": 1}}
    plp.run(study | {"learners": ["lasso"]}, {"a": followed(0, 0, 0)[0]}, tmp_path / "a", **QUIETLY)
    table, truth = followed(1, 0.7, 1.2)
    plp.validate(tmp_path / "a", {"b": table}, tmp_path / "b", update="refit", **QUIETLY)
    risks, leaves = plp.predict(plp.load_model(tmp_path / "b"), table).risk, table.z == 1
    assert (table.y * (table.time <= 1))[leaves].mean() < 0.7 * truth[leaves].mean()
    for group in (leaves, ~leaves):
        assert risks[group].mean() == pytest.approx(truth[group].mean(), rel=0.1)


@pytest.mark.parametrize(("effect", "size"), [(-0.7, 40), (0.0, 20), (0.5, 20), (1.5, 100), (2.5, 40)])
def test_the_difference_from_the_received_model_pins_no_small_count(effect, size):
    """The recipient knows everything but how many of the people with a flag had the event, and tries each count."""
    flag, penalty = np.arange(1000) < size, 1.5  # in events
    received = Received(-2.5 + effect * flag, Inputs(np.arange(1), np.zeros(1)))

    def sent_with(events):
        labels = (np.arange(1000) < events) | (np.arange(1000) >= 920 + events)
        level = brentq(lambda level: expit(level + received.log_odds).sum() - 80, -9, 9)
        fitted = np.clip(expit(level + received.log_odds[flag]).sum(), events - penalty, events + penalty)
        exact = round(logit(fitted / size) - logit((80 - fitted) / (1000 - size)) - effect, 9)
        trainer = trainer_for(1.0 * flag[:, None], labels, split={"test_fraction": 0})
        change = ChangeFitter(trainer.split, trainer.design, received).rounded(1.0, np.array([exact]))
        return tuple(change.coefficients)

    found = [sent_with(events) for events in range(18)]
    sharing = Counter(found)
    assert len(sharing) > 2 and min(sharing[one] for one in found[1:10]) >= 3


def test_a_refit_on_omop_converts_and_predicts(tmp_path):
    north, south = plp.simulate_sites(3000, 2, tmp_path, 3)
    plp.run(SIMULATED | {"split": {"test_fraction": 0.7}}, {"north": north}, tmp_path / "a", **QUIETLY)
    plp.validate(tmp_path / "a", {"south": south}, tmp_path / "b", update="refit", **QUIETLY)
    received, model = plp.load_model(tmp_path / "a"), plp.load_model(tmp_path / "b")
    assert set(model.covariate_ids) > set(received.covariate_ids)
    data, terms = plp.extract(model.study, south), model.coefficients.set_index("covariate_id").coefficient
    by_hand = expit(terms[0] + data.matrix @ terms.reindex(data.covariate_ids, fill_value=0).to_numpy())
    assert model.predict(data) == pytest.approx(by_hand)
    assert plp.predict(model, south).risk.dropna().round(6).isin(by_hand.round(6)).all()
    for name in ("model.sql", "model.html", "model.csv", "for_r"):
        plp.convert(model, tmp_path / name)
    assert plp.load_model(tmp_path / "for_r").predict(data) == pytest.approx(by_hand)
