# On the day of a discharge from hospital, who will be admitted again within thirty days?
name: Readmission within thirty days
target:
  cohort: hospital_discharge
  not_in_cohort: {cohort: death, days: [any, 0]}  # only those who leave alive
outcomes:
  readmission: hospital_admission

# Every discharge counts. An admission on the day of discharge is usually a transfer, so the window starts on day 1.
population:
  first_exposure_only: false
  washout_days: 0
  exclude_prior_outcome: false
  risk_window: [1, 30]

covariates:
  - gender
  - age
  - condition_occurrence: [-365, 0]
  - drug_exposure: [-365, 0]
  - procedure_occurrence: [-365, 0]
  - visit_count: [-365, 0]

# Nested cross-validation tests on every row, which helps if a hospital has few events.
split: {outer_folds: 5}
