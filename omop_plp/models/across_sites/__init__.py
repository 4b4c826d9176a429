"""One model from several sites: combined from their models, or trained on their pooled rows."""
