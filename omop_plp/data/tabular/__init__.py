"""Plain tables: from a file or a DataFrame to a dataset."""
