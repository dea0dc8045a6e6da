"""Supervised training of TCA-YOLO."""
