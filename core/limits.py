"""The service's fixed limits. The manual states them. Loosening one is safe, tightening one is not."""

MAX_BODY_BYTES = 32 * 2**20  # of a request, and of a stream entry
MAX_BATCH = 1000  # samples in a request
MAX_COMPARED = 2_000_000  # rows of a file that are compared with a model at once
MAX_FEATURES = 4096
MAX_UNZIPPED_BYTES = 2**30  # of a gzipped file or a workbook
MAX_CELLS = 50_000_000  # of a workbook or a Parquet file
MAX_UPLOADED_CELLS = 2_000_000  # of a table that the service reads for the dashboard
MAX_CLASSES = 10_000
MAX_LABELS = 512  # of a model that predicts several at once
MAX_TEXT_CHARACTERS = 32_768  # of a sample's text, and of a cell in a column of text
MAX_TEXT_COLUMNS = 8
MAX_WEIGHT = 1_000_000  # of a sample, and of a class
MAX_PIXELS = 50_000_000
MAX_NAME_LENGTH = 64  # of a model
MAX_TEXT_LENGTH = 256  # of an id, a label, a group, or a feature's name
MAX_DEAD_LETTERS = 10_000  # kept for each model; all are counted
MAX_JSON_VALUES = 5_000_000  # counted as commas
MAX_JSON_CONTAINERS = 500_000  # counted as opening brackets
MAX_BODIES_BYTES = 8 * MAX_BODY_BYTES  # of all requests that a process has in hand
ORIGINALS_FACTOR = 4  # A model's originals may take this many times its `memory_mb` in the store.
EVICTED_FACTOR, MAX_EVICTED_KEPT = 2, 50_000  # Those of evicted samples may take this many times more, and be so many.
COVERAGE, MAX_COVERAGE = 0.9, 0.995  # of an interval: unless another is asked for, and at most
ACCURACY_WINDOW = 1000  # the samples that a model's accuracy covers
MAX_METADATA_BYTES = 2048  # of one sample's, as JSON
MAX_EXPLAINED = 32  # samples in a request that asks for reasons
MAX_SUSPECTS = 10_000  # in one reply
