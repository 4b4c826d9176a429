# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Hypothyroidism, recorded twice
concepts:
  hypothyroidism:
    include:
      - 140673  # Hypothyroidism
entry:
  - condition: hypothyroidism
require:
  # The entry itself is one of the two.
  - {condition: hypothyroidism, days: [0, 90], at_least: 2}
