name: study
seed: 42
target: {table: cohort, id: 4}
outcomes:
  gi_bleed: {table: cohort, id: 3}
entries: {first_only: false, from_date: null, before_date: null, washout_days: 0,
  sample_persons: null}
population:
  first_exposure_only: true
  washout_days: 365
  exclude_prior_outcome: true
  prior_outcome_lookback_days: 99999
  risk_window: [1, 365]
  start_anchor: cohort_start
  end_anchor: cohort_start
  restrict_to_cohort_end: false
  min_time_at_risk: null
  keep_events_with_short_follow_up: false
  count_outcomes: false
covariates:
- gender: {analysis_id: 1}
- age: {analysis_id: 2}
- age_group: {analysis_id: 3}
- condition_occurrence:
    window: [-365, 0]
    analysis_id: 102
- drug_group_era:
    window: [-365, 0]
    analysis_id: 410
- condition_count:
    window: [-365, 0]
    analysis_id: 905
split: {test_fraction: 0.25, folds: 3}
preprocessing: {min_fraction: 0.001, min_persons: 10}
learners:
- lasso: {called: null, solver: native, l1_ratio: 1.0, n_lambdas: 100, lambda_min_ratio: null}
- random_forest:
    called: null
    n_estimators: [5]
    max_depth: [4]
    min_samples_split: [2, 5]
    min_samples_leaf: [1, 10]
    max_samples: [1.0]
- xgboost:
    called: null
    n_estimators: [10, 20]
    max_depth: [3]
    learning_rate: [0.1, 0.3]
    min_child_weight: [2.0]
samplers:
- undersample: {ratio: 2.0}
training: {search: fast, correction: auto, min_leaf_persons: 10}
minimum_events: {training: 10, test: 0, external: 0}
evaluation:
  calibration_bins: 10
  thresholds: [0.01, 0.05, 0.1, 0.2]
  bootstrap: 0
  learning_curve: []
