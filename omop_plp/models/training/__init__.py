"""Splits the rows, tunes a model in the folds, and fits it."""
