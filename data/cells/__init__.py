"""What one cell means: numbers, dates and categories as people write them."""
