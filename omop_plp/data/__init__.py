"""A matrix, its rows and columns, and the population of each outcome."""
