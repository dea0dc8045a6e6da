"""Speed and accuracy runs."""
