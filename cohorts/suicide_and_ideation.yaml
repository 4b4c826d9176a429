# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Suicide or suicidal ideation
concepts:
  suicide:
    include:
      - 439235  # Self inflicted injury
      - 440925  # Suicide
      - 444362  # Suicidal deliberate poisoning
      - 4181216  # Self-administered poisoning
      - 4273391  # Suicidal thoughts
entry:
  - condition: suicide
  - observation: suicide
