"""Splits, preprocessing, samplers, learners, tuning and the saved model."""
