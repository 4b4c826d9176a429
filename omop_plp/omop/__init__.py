"""Turns an OMOP database into a dataset. This is the only package that runs SQL."""
