"""The store contract, its two implementations, and the formats of what is stored. Not public."""
