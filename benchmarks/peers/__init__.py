"""What a Python user would otherwise run. Nothing here imports omop_plp."""
