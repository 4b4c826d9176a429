"""A model over calendar time, set against its development data."""
