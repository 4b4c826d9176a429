# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Tinnitus
concepts:
  tinnitus:
    include:
      - 377575  # Tinnitus
entry:
  - condition: tinnitus
