"""Frames from recordings and live cameras."""
