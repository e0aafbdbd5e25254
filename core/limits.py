"""The service's fixed limits. docs/api.md states them; loosening one is safe, tightening one is not."""

MAX_BODY_BYTES = 32 * 2**20  # of a request, and of a stream entry
MAX_BATCH = 1000  # samples in a request
MAX_FEATURES = 4096
MAX_CLASSES = 10_000
MAX_PIXELS = 50_000_000
MAX_NAME_LENGTH = 64  # of a model
MAX_TEXT_LENGTH = 256  # of an id, a label, a group, or a feature's name
MAX_DEAD_LETTERS = 10_000  # kept for each model; all are counted
MAX_DEAD_VALUE_BYTES = 2**20
ACCURACY_WINDOW = 1000  # the samples that a model's accuracy covers
