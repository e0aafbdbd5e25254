"""What a model knows of the samples that it takes, and how it finds that out from their first data."""
