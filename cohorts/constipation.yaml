# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Constipation
concepts:
  constipation:
    include:
      - 75860  # Constipation
entry:
  - condition: constipation
