"""What a study found: the results folder, what may be shared of it, and the report."""
