"""Turns a plain table, from a file or a DataFrame, into a dataset."""
