"""TCA-YOLO and ABPNet."""
