"""The two networks in PyTorch, and their training."""
