"""Results tables as HTML, figures and text."""
