# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Acute liver injury in hospital
concepts:
  liver_injury:
    include:
      - 194990  # Inflammatory disease of liver
      - 196455  # Hepatorenal syndrome
      - 377604  # Hepatic coma
      - 4337543  # Hepatic necrosis
    exclude:
      - 194087  # Hepatitis due to infection
      - 196029  # Hepatic coma due to viral hepatitis
      - 200763  # Chronic hepatitis
      - 4291005  # Viral hepatitis
  other_cause:
    include:
      - 192353  # Disorder of gallbladder
      - 192956  # Cholecystitis
      - 192963  # Disorder of pancreas
      - 196456  # Gallstone
      - 197917  # Disorder of biliary tract
      - 200763  # Chronic hepatitis
      - 4130518  # Neoplasm of liver
      - 4212540  # Chronic liver disease
      - 4291005  # Viral hepatitis
  inpatient:
    include:
      - 262  # Emergency Room and Inpatient Visit
      - 9201  # Inpatient Visit
entry:
  - condition: liver_injury
    during_visit: inpatient
require:
  - {condition: other_cause, days: [-365, 60], at_most: 0}
