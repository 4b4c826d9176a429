"""Turns cohort definitions into rows."""
