# Kagerbauer et al. 2024, on AutoML under drift: an automatic search tuned on the AUPRC with oversampling, tested
# before and after a sudden change, with each remedy. The paper's data are not public; for a table that changes:
#   omop-plp simulate --table surgery --persons 100000 --drift sudden --drift-from 2019-07-01 --out surgery
name: Remedies for drift in death after surgery
table: {outcome: died, id: id, date: date, risk_days: 30, ignore: [true_risk]}

split: {by: time, test_from: 2019-01-01}
evaluation: {before_and_after: 2019-07-01}

learners:
  - automl: {trials: 8}
samplers:
  - oversample: 1
preprocessing: {min_persons_in_folds: 10}
training: {metric: auprc, flag_penalty: sd, calibrate: false}

remedies:
  - none
  - recent_weights
  - recent_window: 183
  - standardise: [training, quarter]
  - recalibrate: 183
