"""What can be read from grown trees: diagnostics, neighbours and triplets."""
