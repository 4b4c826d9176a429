# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Ventricular arrhythmia or sudden cardiac death in hospital or emergency care
concepts:
  arrhythmia:
    include:
      - 321042  # Cardiac arrest
      - 437894  # Ventricular fibrillation
      - 441139  # Instantaneous death
      - 442289  # Death in less than 24 hours from onset of symptoms
      - 4103295  # Ventricular tachycardia
      - 4132309  # Sudden death
      - 4185572  # Ventricular arrhythmia
  inpatient_or_emergency:
    include:
      - 262  # Emergency Room and Inpatient Visit
      - 9201  # Inpatient Visit
      - 9203  # Emergency Room Visit
entry:
  - condition: arrhythmia
    during_visit: inpatient_or_emergency
