"""What gets installed on a board, and the commands that install it."""
