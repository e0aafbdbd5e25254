"""Child processes, leases and health checks."""
