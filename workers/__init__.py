"""The live model, and the extractor, learner and tuner that work on it. Not public."""
