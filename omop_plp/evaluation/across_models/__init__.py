"""Statistics over many models. Each takes tables of results and returns tables."""
