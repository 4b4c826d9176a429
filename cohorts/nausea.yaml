# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Nausea
concepts:
  nausea:
    include:
      - 31967  # Nausea
    exclude:
      - 30284  # Motion sickness
entry:
  - condition: nausea
