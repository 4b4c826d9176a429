name: Discharge from hospital
concepts:
  # These are plain ids, so that the cohort also runs on a database without the standard vocabulary.
  stay:
    ids:
      - 262  # Emergency Room and Inpatient Visit
      - 8717  # Inpatient Hospital
      - 9201  # Inpatient Visit
      - 581385  # Observation Room
  # Some databases, such as MIMIC, code a stay by the place where it began. These count only if they last overnight.
  stay_if_overnight:
    ids:
      - 8870  # Emergency Room - Hospital
      - 8883  # Ambulatory Surgical Center
entry:
  - {visit: stay, at: end}
  - {visit: stay_if_overnight, min_duration_days: 1, at: end}
