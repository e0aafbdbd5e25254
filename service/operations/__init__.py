"""What the service does, free of HTTP. Unless it is a coroutine, every method may block."""
