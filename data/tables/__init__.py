"""From a table's file to samples."""
