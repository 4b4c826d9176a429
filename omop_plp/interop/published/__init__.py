"""Models that a short file states as they were published."""
