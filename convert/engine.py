"""Building TensorRT engines from a bundle. One strongly typed path serves TensorRT 10.3 to 11 and TensorRT-RTX."""

from pathlib import Path
from typing import Any

from edge.bundle import NETWORKS, Bundle, graph_file
from edge.inference.cuda import Cuda, GpuError
from edge.inference.engines import (
    VERIFIER_MAX_BATCH,
    EngineRecord,
    cache_folder,
    import_tensorrt,
    tensorrt_logger,
    write_engines,
)
from edge.inference.preprocess import CROP_PX, SIZE_STEP_PX

# GPUs that TensorRT-RTX builds for without one being present.
RTX_TARGETS = {"rtx20": "SM75", "rtx30": "SM86", "rtx40": "SM89", "rtx50": "SM120"}


def input_shapes(network: str, long_side_px: int) -> list[tuple[int, int, int, int]]:
    """The smallest input, the one to tune for (16:9), and the largest."""
    if network == "verifier":
        return [(batch, CROP_PX, CROP_PX, 3) for batch in (1, 1, VERIFIER_MAX_BATCH)]
    wide = long_side_px * 9 // 16
    sides = (SIZE_STEP_PX, SIZE_STEP_PX), (wide + -wide % SIZE_STEP_PX, long_side_px), (long_side_px, long_side_px)
    return [(1, height, width, 3) for height, width in sides]


def build_plan(trt: Any, graph: bytes, shapes: list[tuple[int, int, int, int]], target: str | None) -> bytes:
    builder = trt.Builder(tensorrt_logger(trt))
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, tensorrt_logger(trt))
    if not parser.parse(graph):
        raise GpuError(f"TensorRT cannot read the graph: {parser.get_error(0)}")
    profile = builder.create_optimization_profile()
    profile.set_shape("images", *shapes)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    if target:
        config.num_compute_capabilities = 1
        config.set_compute_capability(getattr(trt.ComputeCapability, RTX_TARGETS[target]), 0)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise GpuError("TensorRT could not build the engine; its own message is above")
    return bytes(plan)


def build_engines(bundle: Bundle, precision: str, long_side_px: int, target: str | None, out: Path | None) -> Path:
    """Both networks, for `target` or else for this machine's GPU. Returns their folder."""
    graphs = {network: bundle.read(graph_file(network, precision)) for network in NETWORKS}
    gpu_name = target or Cuda().name
    trt = import_tensorrt(("tensorrt_rtx",)) if target else import_tensorrt()
    plans = {name: build_plan(trt, graph, input_shapes(name, long_side_px), target) for name, graph in graphs.items()}
    record = EngineRecord(
        model=bundle.model_id, library=trt.__name__, version=trt.__version__, target=gpu_name, long_side_px=long_side_px
    )
    out = out or cache_folder(bundle, gpu_name, trt, long_side_px)
    write_engines(out, precision, record, plans)
    return out
