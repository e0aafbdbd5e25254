"""From the feature log to the feed and the checkpoints."""
