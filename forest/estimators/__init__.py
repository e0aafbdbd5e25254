"""The forest as scikit-learn and river expect a classifier to be."""
