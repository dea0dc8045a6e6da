"""Checkpoints to ONNX bundles, and bundles to TensorRT engines."""
