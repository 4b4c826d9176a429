# On admission to hospital, who will die before discharge?
name: Death in hospital
target: hospital_admission
outcomes:
  death: death

# Every stay counts, from the day of admission to the day of discharge.
population:
  first_exposure_only: false
  washout_days: 0
  risk_window: [0, 0]
  end_anchor: cohort_end

# The windows end on the day before admission, because many databases give discharge diagnoses the date of admission.
covariates:
  - gender
  - age
  - condition_occurrence: [-365, -1]
  - drug_exposure: [-365, -1]
  - procedure_occurrence: [-365, -1]
  - visit_count: [-365, -1]

# Nested cross-validation tests on every row, which helps if a hospital has few events.
split: {outer_folds: 5}
