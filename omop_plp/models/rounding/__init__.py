"""Rounding a trained model, so that its parameters cannot be solved for a count of people."""
