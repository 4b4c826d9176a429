"""From entries to a sparse matrix, with FeatureExtraction's ids and names."""
