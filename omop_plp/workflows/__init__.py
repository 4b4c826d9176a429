"""The verbs of the package. The command is a thin layer over them."""
