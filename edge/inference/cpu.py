"""Running a graph on the CPU. Any number of threads may call one runner."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import openvino

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Frames in flight. One for each core beats splitting a frame among cores; more than four only costs memory.
STREAMS = min(4, CORES)
# A graph compiled for one shape runs a fifth faster, but costs half a second and its own memory.
FIXED_SHAPES = 2


class FirstCallAlone:
    """A library's bindings set up C++ statics on first use. Two threads that do so at once deadlock on the GIL."""

    def __init__(self) -> None:
        self._lock, self._is_done = threading.Lock(), False

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._is_done:
                yield
                self._is_done = True
                return
        yield


class OpenVinoRunner:
    """The first shapes seen, which are a camera's, are compiled exactly. Any others share one flexible graph."""

    _guard = FirstCallAlone()

    def __init__(self, graph: bytes, extra_outputs: Sequence[str] = ()):
        self._core = openvino.Core()
        self._model = self._core.read_model(graph)
        self._model.add_outputs(list(extra_outputs))
        self._compiled: dict[tuple[int, ...], Any] = {}
        self._compiling = threading.Lock()
        self._requests = threading.local()

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return self.all_outputs(images)[0]

    def all_outputs(self, images: np.ndarray) -> Any:
        """Arrays by index or tensor name."""
        with self._compiling:
            # The batch size stays fixed: with a free one, OpenVINO 2026.5 gets the first INT8 layer's bias wrong.
            is_fixed = images.shape in self._compiled or len(self._compiled) < FIXED_SHAPES
            shape = images.shape if is_fixed else (len(images), -1, -1, 3)
            if shape not in self._compiled:
                self._compiled[shape] = self._compile(shape)
        requests = vars(self._requests).setdefault("by_shape", {})
        if shape not in requests:
            requests[shape] = self._compiled[shape].create_infer_request()
        with self._guard():
            return requests[shape].infer(images, share_inputs=True)

    def _compile(self, shape: tuple[int, ...]) -> Any:
        model = self._model.clone()
        model.reshape(list(shape))
        # The default precision on recent CPUs is bfloat16, which would make "fp32" untrue.
        settings = {"NUM_STREAMS": STREAMS, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        return self._core.compile_model(model, "CPU", settings)


class OnnxRuntimeRunner:
    _guard = FirstCallAlone()

    def __init__(self, graph: bytes):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES // STREAMS
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def __call__(self, images: np.ndarray) -> np.ndarray:
        with self._guard():
            return self._session.run(None, {"images": images})[0]
