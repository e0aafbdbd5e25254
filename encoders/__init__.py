"""From a sample's content to a vector. Each type of part is one `PartEncoder`, listed in `samples.py`. Not public."""
