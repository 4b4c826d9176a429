# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Ischemic stroke in hospital
concepts:
  stroke:
    include:
      - 374060  # Acute ill-defined cerebrovascular disease
      - 4043731  # Infarction - precerebral
      - 4108356  # Cerebral infarction due to embolism of cerebral arteries
      - 4110192  # Cerebral infarction due to thrombosis of cerebral arteries
  inpatient:
    include:
      - 9201  # Inpatient Visit
entry:
  - condition: stroke
    during_visit: inpatient
