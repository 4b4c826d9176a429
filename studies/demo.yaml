# A small version of yang2024.yaml, for the two simulated sites of `omop-plp demo`.
name: Demo on simulated data
target: treated_depression
outcomes:
  nausea: nausea
  insomnia: insomnia

learners: [lasso, random_forest, xgboost]
samplers:
  - none
  - undersample: 1
  - oversample: 1
