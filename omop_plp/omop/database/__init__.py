"""Connects to databases and extracts, and runs OHDSI SQL on them. No other package reads a database."""
