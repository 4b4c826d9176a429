# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Delirium in hospital or emergency care
concepts:
  delirium:
    include:
      - 373995  # Delirium
    exclude:
      - 377830  # Alcohol withdrawal delirium
  inpatient_or_emergency:
    include:
      - 262  # Emergency Room and Inpatient Visit
      - 9201  # Inpatient Visit
      - 9203  # Emergency Room Visit
entry:
  - condition: delirium
    during_visit: inpatient_or_emergency
