# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Hypotension
concepts:
  hypotension:
    include:
      - 317002  # Low blood pressure
      - 319041  # Orthostatic hypotension
      - 4120275  # Drug-induced hypotension
    exclude:
      - 314432  # Maternal hypotension syndrome
entry:
  - condition: hypotension
