"""Frozen, validated settings, and the files that hold them."""
