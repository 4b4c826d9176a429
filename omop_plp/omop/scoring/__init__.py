"""The SQL that decides which entries get a risk, and that computes a linear model's risks inside a database."""
