# Yang et al. 2024, "Impact of random oversampling and random undersampling on the performance of prediction
# models developed using observational health data": 21 outcomes, 9 sampling strategies and 3 learners.
name: Random sampling in treated depression
seed: 42

target: treated_depression
outcomes:
  acute_liver_injury: acute_liver_injury
  acute_myocardial_infarction: acute_myocardial_infarction
  alopecia: alopecia
  constipation: constipation
  decreased_libido: decreased_libido
  delirium: delirium
  diarrhea: diarrhea
  fracture: fracture
  gastrointestinal_hemorrhage: gastrointestinal_hemorrhage
  hyponatremia: hyponatremia
  hypotension: hypotension
  hypothyroidism: hypothyroidism
  insomnia: insomnia
  ischemic_stroke: ischemic_stroke
  nausea: nausea
  open_angle_glaucoma: open_angle_glaucoma
  seizure: seizure
  suicide_and_ideation: suicide_and_ideation
  tinnitus: tinnitus
  ventricular_arrhythmia: ventricular_arrhythmia
  vertigo: vertigo

entries: {sample_persons: 100000}

population:
  first_exposure_only: true
  washout_days: 365
  exclude_prior_outcome: true
  risk_window: [1, 365]
  # As in PatientLevelPrediction, whoever leaves without the outcome is a non-event.
  leaving: no_event

covariates:
  - gender
  - age_group
  - condition_occurrence: [-365, 0]
  - drug_group_era: [-365, 0]

split: {test_fraction: 0.25, folds: 3}
preprocessing: {min_persons_in_folds: 10}

# The paper's grids are the defaults.
learners: [lasso, random_forest, xgboost]

samplers:
  - none
  - undersample: [20, 10, 2, 1]
  - oversample: [20, 10, 2, 1]

training:
  # The paper fitted every candidate on every fold, which is `exhaustive`. `fast` drops hopeless ones early.
  search: fast
  # The paper's shift of the log-odds, for every learner.
  correction: formula
  # The paper tuned on the AUROC, with glmnet's standardised columns.
  metric: auroc
  flag_penalty: sd

minimum_events: {test: 100, external: 100}
evaluation: {calibration_bins: 100}
