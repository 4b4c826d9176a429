# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Gastrointestinal hemorrhage in hospital or emergency care
concepts:
  hemorrhage:
    include:
      - 28779  # Bleeding esophageal varices
      - 192671  # Gastrointestinal hemorrhage
      - 198798  # Dieulafoy's vascular malformation
      - 4112183  # Esophageal varices with bleeding, associated with another disorder
      - 4280942  # Acute gastrojejunal ulcer with perforation
      - 4338225  # Peptic ulcer with perforation
    include_exactly:
      - 194382  # External hemorrhoids
      - 196436  # Internal hemorrhoids
    exclude:
      - 194158  # Perinatal gastrointestinal hemorrhage
  inpatient_or_emergency:
    include:
      - 262  # Emergency Room and Inpatient Visit
      - 9201  # Inpatient Visit
      - 9203  # Emergency Room Visit
entry:
  - condition: hemorrhage
    during_visit: inpatient_or_emergency
