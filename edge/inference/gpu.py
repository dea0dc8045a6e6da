"""Running a TensorRT engine, in TensorRT 10.3 to 11 or TensorRT-RTX."""

import threading
from typing import Any

import numpy as np

from edge.inference.cuda import Cuda, GpuError
from edge.inference.engines import tensorrt_logger


class TensorRtRunner:
    """Calls take turns, so that one thread prepares its frame while another's is on the GPU."""

    def __init__(self, trt: Any, cuda: Cuda, plan: bytes):
        self._cuda = cuda
        self._runtime = trt.Runtime(tensorrt_logger(trt))
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        self._context = self._engine.create_execution_context() if self._engine is not None else None
        if self._context is None:
            raise GpuError(f"{trt.__name__} {trt.__version__} cannot load the engine on {cuda.name}")
        self._buffers: dict[str, tuple[int, int]] = {}
        self._turn = threading.Lock()

    def __call__(self, images: np.ndarray) -> np.ndarray:
        images, context = np.ascontiguousarray(images), self._context
        assert context is not None
        with self._turn:
            self._cuda.bind_thread()
            if not context.set_input_shape("images", images.shape):
                raise GpuError(f"the engine was not built for input of shape {images.shape}")
            output = np.empty(tuple(context.get_tensor_shape("output")), np.float32)
            pointers = {
                "images": self._buffer("images", images.nbytes),
                "output": self._buffer("output", output.nbytes),
            }
            for name, pointer in pointers.items():
                context.set_tensor_address(name, pointer)
            self._cuda.upload(pointers["images"], images)
            if not context.execute_async_v3(self._cuda.stream):
                raise GpuError("TensorRT could not run the engine")
            self._cuda.download(output, pointers["output"])
        return output

    def _buffer(self, name: str, size_bytes: int) -> int:
        """Device memory that only grows, so a steady camera allocates once."""
        pointer, capacity_bytes = self._buffers.get(name, (0, 0))
        if size_bytes > capacity_bytes:
            if pointer:
                self._cuda.free(pointer)
            pointer = self._cuda.allocate(size_bytes)
            self._buffers[name] = pointer, size_bytes
        return pointer
