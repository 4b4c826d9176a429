"""What is said of a population, and of the models that were trained on it."""
