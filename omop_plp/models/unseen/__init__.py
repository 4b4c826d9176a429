"""Which rows of a dataset a model was developed on, so that they are never scored as unseen."""
