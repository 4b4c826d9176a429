# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Insomnia
concepts:
  insomnia:
    include:
      - 436962  # Insomnia
      - 439708  # Disorders of initiating and maintaining sleep
      - 4305303  # Sleep deprivation
entry:
  - condition: insomnia
