# Ke et al. 2024, on resampling under severe class imbalance in predicting death after surgery: 5 samplers by 5
# learners, split by time, with Bayesian tuning. It needs the `optuna` extra. The paper's data are not public; for a
# table of their size and event rate: omop-plp simulate --table surgery --persons 30619 --out surgery
name: Resampling for death within 30 days of surgery
table: {outcome: died, id: id, date: date, risk_days: 30, ignore: [true_risk]}

split: {by: time, test_fraction: 0.25, folds: 5}

learners:
  - logistic_regression
  - elastic_net: {l1_ratio: [0.1, 0.5, 0.9], n_lambdas: 30}
  - decision_tree: {max_depth: {from: 2, to: 12}, min_samples_leaf: {from: 5, to: 300, log: true}}
  - random_forest:
      {max_depth: {from: 4, to: 14}, min_samples_leaf: {from: 5, to: 100, log: true}, min_samples_split: 2, max_samples: 0.3}
  - xgboost: {n_estimators: {from: 30, to: 200}, max_depth: {from: 1, to: 6}, learning_rate: {from: 0.02, to: 0.3, log: true}}

# The ratio is tuned with the learner's settings.
samplers:
  - none
  - undersample: {tune: [1, 3, 10]}
  - near_miss: {tune: [1, 3, 10]}
  - oversample: {tune: [1, 3, 10]}
  - smote: {tune: [1, 3, 10]}

preprocessing: {min_persons_in_folds: 10}
training: {tuner: bayesian, trials: 12, metric: auroc, flag_penalty: sd, calibrate: false}
evaluation: {bootstrap: 2000, thresholds: [0.02, 0.05, 0.1, 0.5]}
