"""Turns a learner's scores into risks."""
