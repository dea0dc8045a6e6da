"""One map of every device's fires."""
