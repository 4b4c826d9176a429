"""OHDSI's study specifications: those of Strategus, and the prediction exports of ATLAS."""
