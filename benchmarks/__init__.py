"""Speed and accuracy, measured beside peers. See docs/performance.md."""
