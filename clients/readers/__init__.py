"""Finding samples in files, folders and archives."""
