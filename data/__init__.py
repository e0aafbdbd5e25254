"""From bytes to checked values: samples, cells, tables and images. Not public."""
