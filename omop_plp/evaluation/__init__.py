"""Pure functions from labels and scores to tables. A score is a log-odds, so that high risks never tie."""
