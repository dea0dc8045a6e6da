"""The TensorRT runner on a simulated GPU.

Device memory is host memory and a plan is an ONNX graph, so this checks the runner's names, shapes and buffers, and
the choice of back end. It shows nothing about a real GPU.
"""

import ctypes
import logging
from unittest.mock import NonCallableMock

import numpy as np
import pytest
import tensorrt_rtx as trt
from cuda.bindings import driver

from edge.bundle import NETWORKS, Bundle, graph_file
from edge.config.schema import ModelConfig
from edge.errors import UserError
from edge.inference.backends import open_backend
from edge.inference.cpu import OnnxRuntimeRunner
from edge.inference.engines import EngineRecord, cache_folder, engine_path, write_engines


class SimulatedGpu:
    def __init__(self, monkeypatch):
        self.memory, self.spoil = {}, lambda output: output
        calls = {
            "cuDeviceGet": lambda _index: [0],
            "cuDeviceGetName": lambda _length, _device: [b"Simulated GPU\0\0"],
            "cuDevicePrimaryCtxRetain": lambda _device: [1],
            "cuStreamCreate": lambda _flags: [driver.CUstream(2)],
            "cuMemAlloc": lambda size: [driver.CUdeviceptr(self.allocate(size))],
            "cuMemFree": lambda pointer: [self.memory.pop(pointer)],
            "cuMemcpyHtoDAsync": lambda to, source, size, _stream: [ctypes.memmove(self.fit(to, size), source, size)],
            "cuMemcpyDtoHAsync": lambda to, source, size, _stream: [ctypes.memmove(to, self.fit(source, size), size)],
            **dict.fromkeys(["cuInit", "cuCtxSetCurrent", "cuStreamSynchronize"], lambda _argument: []),
        }
        for name, call in calls.items():
            monkeypatch.setattr(driver, name, lambda *args, call=call: (driver.CUresult.CUDA_SUCCESS, *call(*args)))
        runtime = NonCallableMock(trt.Runtime)
        runtime.deserialize_cuda_engine = self.engine
        monkeypatch.setattr(trt, "Runtime", lambda _logger: runtime)

    def allocate(self, size):
        block = np.empty(size, np.uint8)
        self.memory[block.ctypes.data] = block
        return block.ctypes.data

    def fit(self, pointer, size):
        assert size <= len(self.memory[pointer])
        return pointer

    def engine(self, plan):
        infer, shapes, addresses = OnnxRuntimeRunner(plan), {}, {}

        def execute(_stream):
            images = self.memory[addresses["images"]][: np.prod(shapes["images"])].reshape(shapes["images"])
            output = self.spoil(infer(images)).view(np.uint8).ravel()
            self.memory[addresses["output"]][: len(output)] = output
            return True

        context, engine = NonCallableMock(trt.IExecutionContext), NonCallableMock(trt.ICudaEngine)
        context.set_input_shape.side_effect = lambda name, shape: shapes.update({name: shape}) is None
        context.get_tensor_shape.side_effect = lambda _: trt.Dims(infer(np.zeros(shapes["images"], np.uint8)).shape)
        context.set_tensor_address.side_effect = addresses.__setitem__
        context.execute_async_v3.side_effect = execute
        engine.create_execution_context.return_value = context
        return engine


@pytest.fixture
def gpu(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    return SimulatedGpu(monkeypatch)


def store_engines(folder, precision="fp32", **changes):
    bundle = Bundle.open()
    record = {"model": bundle.model_id, "library": "tensorrt_rtx", "version": "1", "target": "any", "long_side_px": 640}
    plans = {network: bundle.read(graph_file(network, precision)) for network in NETWORKS}
    write_engines(folder, precision, EngineRecord(**record | changes), plans)


def test_cached_engines_are_preferred_and_reuse_their_buffers(gpu, fire_frames):
    store_engines(cache_folder(Bundle.open(), "Simulated GPU", trt, 640), "fp16")
    backend = open_backend(ModelConfig(), "uav")
    assert backend.description == f"tensorrt_rtx {trt.__version__} FP16 on Simulated GPU"
    pointers = set(gpu.memory)
    assert "fire" in backend.detect_above(0.3)(fire_frames[9]).labels
    assert set(gpu.memory) == pointers
    assert backend.verifier(np.zeros((5, 64, 64, 3), np.uint8)).shape == (5, 1024)
    assert len(gpu.memory) == len(pointers)


def test_the_bundled_int8_graphs_pass_the_engine_check(gpu, tmp_path):
    store_engines(tmp_path, "int8")
    assert "INT8 on Simulated GPU" in open_backend(ModelConfig(backend="tensorrt", engines=tmp_path), "uav").description


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda output: output - 9 if output.ndim == 3 else output, "the detector engine finds only 0"),
        (lambda output: output * np.nan if output.ndim == 2 else output, "the verifier engine's embedding"),
    ],
)
def test_an_engine_that_runs_but_is_wrong_gives_way_to_the_cpu(gpu, tmp_path, caplog, spoil, cause):
    store_engines(tmp_path)
    gpu.spoil = spoil
    assert "CPU" in open_backend(ModelConfig(engines=tmp_path), "uav").description
    assert cause in caplog.text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"model": "other"}, "built from model other"), ({"long_side_px": 320}, "built for smaller"), ({}, "damaged")],
)
def test_foreign_and_damaged_engines_are_named(gpu, tmp_path, changes, cause):
    store_engines(tmp_path, **changes)
    if not changes:
        engine_path(tmp_path, "verifier", "fp32").write_bytes(b"cut")
    with pytest.raises(UserError, match=cause):
        open_backend(ModelConfig(backend="tensorrt", engines=tmp_path), "uav")
