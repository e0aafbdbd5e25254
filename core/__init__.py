"""liveforest: a classifier that learns while it serves."""
