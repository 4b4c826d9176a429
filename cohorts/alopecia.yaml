# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Alopecia
concepts:
  alopecia:
    include:
      - 133280  # Alopecia
    exclude:
      - 133959  # Syphilitic alopecia
entry:
  - condition: alopecia
