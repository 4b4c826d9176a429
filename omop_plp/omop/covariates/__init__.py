"""Computes the covariates of a cohort's entries as a sparse matrix, with FeatureExtraction's ids and names."""
