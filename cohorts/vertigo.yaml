# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Vertigo
concepts:
  vertigo:
    include:
      - 78162  # Peripheral vertigo
      - 381035  # Vertigo of central origin
      - 439383  # Vertigo
entry:
  - condition: vertigo
