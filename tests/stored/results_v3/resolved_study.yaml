name: study
covariate_sets:
  full: ['*']
  two: [x0, x1]
survival: null
table:
  outcome: y
  event: null
  event_below: null
  competing: null
  time: null
  id: id
  date: null
  risk_days: null
  ignore: []
  categorical: []
  predictors: null
problems:
- {outcome: y, target: default, population: default, covariate_set: full}
- outcome: y
  target: default
  population: default
  covariate_set: two
  learners:
  - logistic_regression:
      called: null
      samplers: null
      C: [100.0]
learners:
- points:
    called: null
    samplers: null
    max_predictors: 3
    min_predictors: 1
    always: []
    max_points: 5
- best_subset:
    called: null
    samplers: null
    max_predictors: 2
    min_predictors: 1
    always: []
    splines: null
- adaboost:
    called: null
    samplers: null
    n_estimators: [5]
    learning_rate: [1.0]
samplers:
- none: {}
selectors:
- none: {}
remedies:
- none: {}
seed: 42
split: {by: person, test_fraction: 0.25, test_from: null, folds: 3, repeats: 1, outer_folds: null}
preprocessing:
  min_fraction: 0.001
  min_persons: 10
  min_persons_in_folds: null
  scaling: standard
  splines:
  - covariates: [all]
    knots: 4
    basis: restricted
training: {search: fast, tuner: grid, trials: 20, metric: log_loss, average: pooled,
  correction: auto, flag_penalty: sqrt_sd, calibrate: true, rounding: true, min_leaf_persons: 10}
minimum_events: {training: 10, test: 0, external: 0}
evaluation:
  calibration_bins: 3
  thresholds: [0.2]
  bootstrap: 0
  learning_curve: []
  before_and_after: null
  subgroups: [flag]
  table_one: null
  instability: 0
