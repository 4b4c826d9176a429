# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Diarrhea
concepts:
  diarrhea:
    include:
      - 80141  # Functional diarrhea
      - 196523  # Diarrhea
entry:
  - condition: diarrhea
