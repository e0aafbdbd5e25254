"""The pretrained trunk, the trainable head, and its training on triplets. Not public."""
