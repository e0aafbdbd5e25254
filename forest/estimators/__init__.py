"""The forest as scikit-learn and river expect an estimator to be."""
