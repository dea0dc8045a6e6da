"""What runs in each live camera's own process, which can be killed when it hangs."""
