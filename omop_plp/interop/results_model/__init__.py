"""PatientLevelPrediction's results tables, in which an OHDSI network study collects its sites' results."""
