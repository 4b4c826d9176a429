# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Acute myocardial infarction in hospital
concepts:
  infarction:
    include:
      - 438172  # Atrial septal defect due to and following acute myocardial infarction
      - 4108678  # Hemopericardium due to and following acute myocardial infarction
      - 4108680  # Thrombosis of atrium, auricular appendage, and ventricle due to and following acute...
      - 4124687  # Cardiac rupture due to and following acute myocardial infarction
      - 4329847  # Myocardial infarction
      - 37109910  # Ventricular aneurysm due to and following acute myocardial infarction
      - 37109911  # Pulmonary embolism due to and following acute myocardial infarction
      - 37109912  # Arrhythmia due to and following acute myocardial infarction
      - 45766212  # Mitral valve regurgitation due to and following acute myocardial infarction
    exclude:
      - 314666  # Old myocardial infarction
  inpatient:
    include:
      - 262  # Emergency Room and Inpatient Visit
      - 9201  # Inpatient Visit
entry:
  - condition: infarction
    during_visit: inpatient
require:
  - {condition: infarction, during_visit: inpatient, days: [-365, -1], at_most: 0, outside_observation: true}
duration_days: 1
