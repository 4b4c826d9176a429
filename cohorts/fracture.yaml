# Concept ids from the study of Yang et al. 2024 (mi-erasmusmc/RandomSamplingPrediction, Apache 2.0).
name: Fracture
concepts:
  fracture:
    include:
      - 73571  # Pathological fracture
      - 433856  # Fracture of neck of femur
      - 435093  # Closed fracture of femur
      - 439166  # Closed fracture of radius
      - 441422  # Closed fracture of humerus
      - 441974  # Closed fracture of forearm
      - 442619  # Fracture of humerus
      - 4131595  # Fracture of radius
      - 4230399  # Closed fracture of hip
      - 4278672  # Fracture of forearm
entry:
  - condition: fracture
