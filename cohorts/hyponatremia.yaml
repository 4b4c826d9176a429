# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Hyponatremia, diagnosed or measured
concepts:
  hyponatremia:
    include:
      - 435515  # Hypo-osmolality and or hyponatremia
  serum_sodium:
    include:
      - 3019550  # Sodium serum/plasma
      - 3032987  # Sodium [Moles/volume] corrected for glucose in Serum or Plasma
      - 46235784  # Sodium [Moles/volume] in Serum, Plasma or Blood
entry:
  - condition: hyponatremia
  - measurement: serum_sodium
    value_between: [1, 136]
    unit: 8753  # millimoles per litre
