"""Models to and from other tools: PatientLevelPrediction's folders, and SQL."""
