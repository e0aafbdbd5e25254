"""A model as its readers have it: arrays in one buffer, which its learner's changes keep up to date."""
