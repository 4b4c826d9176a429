"""The steps that are learnt from training rows before a learner is fitted."""
