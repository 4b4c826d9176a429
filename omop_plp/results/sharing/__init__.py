"""Packages, disclosure control and pooling: what passes between sites."""
