"""Grows the trees of forests, single trees, gradient boosting and the extra-trees selector."""
