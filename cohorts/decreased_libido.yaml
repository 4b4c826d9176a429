# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Decreased libido, first ever
concepts:
  decreased_libido:
    include:
      - 436246  # Reduced libido
entry:
  - condition: decreased_libido
    first_ever: true
