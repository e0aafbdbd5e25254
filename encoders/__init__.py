"""From a sample's content to a vector. Each kind of input is one `Encoder`, listed in `kinds.py`. Not public."""
