"""What is stored, byte for byte. Each format carries a version."""
