"""Being a Label Studio project's ML backend."""
