"""From producers to the feature log: the extractor, and the Kafka worker before it."""
