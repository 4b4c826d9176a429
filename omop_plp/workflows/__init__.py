"""The functions of the public API, which the command calls."""
