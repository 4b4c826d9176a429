# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Seizure in hospital or emergency care
concepts:
  seizure:
    include:
      - 377091  # Seizure
      - 4029498  # Seizure disorder
    exclude:
      - 380533  # Convulsions in the newborn
      - 45757050  # Epilepsy in mother complicating pregnancy
  inpatient_or_emergency:
    include:
      - 262  # Emergency Room and Inpatient Visit
      - 9201  # Inpatient Visit
      - 9203  # Emergency Room Visit
entry:
  - condition: seizure
    during_visit: inpatient_or_emergency
