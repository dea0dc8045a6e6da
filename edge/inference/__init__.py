"""From a frame to boxes and embeddings, on the CPU or with TensorRT."""
