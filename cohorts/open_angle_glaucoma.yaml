# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Open-angle glaucoma, confirmed by an eye specialist
concepts:
  glaucoma:
    include:
      - 441284  # Open-angle glaucoma
      - 441561  # Low tension glaucoma
    exclude:
      - 432908  # Glaucomatocyclitic crisis
      - 4072218  # Secondary open-angle glaucoma
      - 4216823  # Open angle with borderline findings
entry:
  - condition: glaucoma
require:
  - {condition: glaucoma, provider_specialty: [38004463, 38004481, 38004701], days: [1, 365], at_least: 1}
