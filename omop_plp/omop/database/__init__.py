"""Connections, dialects and extracts. The only room that talks to a database."""
