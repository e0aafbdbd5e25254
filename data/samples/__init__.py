"""A sample and its label, however it arrives."""
