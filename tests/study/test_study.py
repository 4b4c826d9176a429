"""Study files: what they mean, and how their faults are worded."""

import codecs

import pytest

import omop_plp as plp
from omop_plp.study.comparison import first_difference
from tests.helpers import GI_BLEED, write_yaml

HEAD = "target: {table: cohort, id: 4}\noutcomes:\n  y: {table: cohort, id: 3}\n"


def test_a_minimal_study_has_the_papers_defaults():
    minimal, full = plp.load_study(GI_BLEED), plp.load_study("yang2024")
    (ours,), (theirs, *_) = minimal.problems, full.problems
    # The paper counts people who leave early as non-events.
    assert ours.rules.model_dump(exclude={"leaving"}) == theirs.rules.model_dump(exclude={"leaving"})
    assert (ours.covariates, minimal.split) == (theirs.covariates, full.split)
    assert [item.label for item in minimal.learners + minimal.samplers] == ["lasso", "none"]
    assert [len(learner.candidates()) for learner in full.learners[1:]] == [8, 24]


def test_a_resolved_study_reads_back_the_same(tmp_path):
    study = plp.load_study("yang2024")
    assert plp.load_study(write_yaml(tmp_path / "resolved.yaml", study.resolved())) == study


def test_the_starter_shows_the_real_defaults_and_never_overwrites(tmp_path):
    starter = plp.load_study(plp.init(tmp_path / "study.yaml"))
    assert starter == plp.load_study({"target": "treated_depression", "outcomes": {"insomnia": "insomnia"}})
    with pytest.raises(plp.InputError, match="exists"):
        plp.init(tmp_path / "study.yaml")


@pytest.mark.parametrize(
    "saved", [codecs.BOM_UTF8 + HEAD.encode(), HEAD.encode("utf-16"), HEAD.replace("\n", "\r\n").encode()]
)
def test_a_study_as_windows_saves_it(tmp_path, saved):
    (tmp_path / "study.yaml").write_bytes(saved)
    assert plp.load_study(tmp_path / "study.yaml").problems[0].outcome_cohort.id == 3


def test_leading_zeros_are_not_octal(tmp_path):
    (tmp_path / "study.yaml").write_text(HEAD + "population: {washout_days: 0365}")
    assert plp.load_study(tmp_path / "study.yaml").problems[0].rules.washout_days == 365


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learner: [lasso]", "line 4: learner: unknown key. Did you mean 'learners'?"),
        ("population:\n  washout: 30", "line 5: population.washout: unknown key. Did you mean 'washout_days'?"),
        ("learners:\n  - lasso\n  - xgbost", "line 6: learners[1].xgbost: unknown name. Did you mean 'xgboost'?"),
        ("learners:\n  - xgboost: {depth: 3}", "learners[0].xgboost.depth: unknown key. Did you mean 'max_depth'?"),
        ("learners: [lasso, lasso]", "'lasso' is listed twice"),
        ("learners: []", "the list is empty"),
        ("samplers: [{undersample: 0.5}]", "ratio: This should be greater than or equal to 1"),
        ("covariates: [{drug_group_era: [0, -365]}]", "the window starts on day 0, after it ends on day -365"),
        ("covariates: [{gender: [-365, 0]}]", "'gender' has no window"),
        ("covariates: [" + ", ".join(f"{{condition_occurrence: [-{n}, 0]}}" for n in range(1, 5)) + "]", "would share"),
        ("split: {test_fraction: 25}", "line 4: split.test_fraction: This should be less than 1"),
        ("entries: {from_date: 2020-02-30}", "entries.from_date"),
        ("problems: [{}, {}]", "the problem 'y' is listed twice for 'lasso'"),
        ("problems: [{}, {learners: ridge, seed: 1}]", "the problem 'y' is given two splits or seeds"),
        ("problems: [{}, {learners: ridge, entries: {first_only: true}}]", "the problem 'y' is listed twice. Remove"),
        ("problems: [{split: {fold: 4}}]", "line 4: problems[0].split.fold: unknown key. Did you mean 'folds'?"),
        ("problems: [{training: {rounding: false}}]", "this is for the whole study"),
        ("problems: [{validate: theirs, learners: ridge}]", "an item that validates develops no model"),
        ("problems: [{validate: {model: a, mapping: {slope: 2}}}]", "give both 'intercept' and 'slope'"),
        ("problems: [{validate: {model: a, mapping: {table: {0: 0.2, 1: 0.1}}}}]", "the risk falls at 1 points"),
        ("problems: [{validate: {model: a, mapping: {table: {0: 4, 1: 9}}}}]", "should be less than 1"),
        ("  y: nausea", "line 4: not valid YAML: 'y' is given twice"),
        ("  z: nausia", "outcomes.z: no bundled cohort is called 'nausia'. Did you mean 'nausea'?"),
        ("  z: gone.yaml", "there is no file"),
        ("  z: {concepts: {a: {include: 1}}, entry: {condition: b}}", "there is no concept set 'b'"),
        ("\tseed: 1", "line 4: not valid YAML"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(HEAD + text)
    with pytest.raises(plp.InputError) as error:
        plp.load_study(tmp_path / "study.yaml")
    assert str(error.value).startswith(str(tmp_path / "study.yaml"))
    assert message in str(error.value)


def test_an_items_own_settings_are_laid_over_the_studys_and_read_back():
    items = [{}, {"learners": ["ridge"], "samplers": [{"undersample": 2}], "training": {"metric": "auroc"}}]
    study = plp.load_study(GI_BLEED | {"training": {"trials": 7}, "problems": items})
    (key,) = (one.key for one in study.problems)
    assert [study.method_of(key, name).training.metric for name in ("lasso", "ridge")] == ["log_loss", "auroc"]
    assert study.method_of(key, "ridge").training.trials == 7
    assert plp.load_study(study.resolved()).resolved() == study.resolved()
    other = plp.load_study(GI_BLEED | {"training": {"trials": 7}, "problems": [{}, items[1] | {"samplers": "none"}]})
    assert (first_difference(study, study), first_difference(study, other)) == (None, "samplers")


def test_the_schema_names_every_key():
    schema, of_many = plp.study_schema(), {"targets", "populations", "covariate_sets", "problems"}
    assert schema["properties"].keys() == plp.load_study(GI_BLEED).resolved().keys() | of_many | {"across_sites"} | {
        "table",
        "existing_models",
    }
    assert {"required": ["table"]} in schema["oneOf"]
