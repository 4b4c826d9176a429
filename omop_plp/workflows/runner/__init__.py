"""Plans tasks, executes them and stores their results."""
