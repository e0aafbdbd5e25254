"""From the feed to the models that a process serves."""
