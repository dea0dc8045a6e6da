"""The page that a running service shows its installer."""
