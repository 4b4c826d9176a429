"""PatientLevelPrediction's model folders and designs, read and written."""
