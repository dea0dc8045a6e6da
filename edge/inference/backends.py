"""Choosing what runs the two networks: a TensorRT engine where there is a GPU, and otherwise the CPU."""

import logging
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from edge.bundle import NETWORKS, Bundle, graph_file
from edge.config.schema import ModelConfig
from edge.errors import UserError
from edge.inference.cpu import STREAMS, OnnxRuntimeRunner, OpenVinoRunner
from edge.inference.cuda import Cuda, GpuError
from edge.inference.detector import Detector, Infer
from edge.inference.engine_check import check_engines
from edge.inference.engines import cache_folder, import_tensorrt, read_engines, record_path
from edge.inference.gpu import TensorRtRunner
from edge.profiles import PROFILES, Profile

log = logging.getLogger(__name__)

CPU_RUNNERS: dict[str, tuple[str, Callable[[bytes], Infer]]] = {
    "openvino": ("OpenVINO", OpenVinoRunner),
    "onnxruntime": ("ONNX Runtime", OnnxRuntimeRunner),
}


@dataclass(frozen=True)
class Backend:
    bundle: Bundle
    profile: Profile
    description: str
    detector: Infer
    verifier: Infer

    def detect_above(self, min_score: float) -> Detector:
        return Detector(self.detector, self.profile.long_side_px, min_score)


def open_backend(model: ModelConfig, profile: str) -> Backend:
    """With `auto`, whatever stops the GPU is named and the CPU takes over."""
    bundle = Bundle.open(model.bundle)
    if model.backend in CPU_RUNNERS:
        backend = _open_cpu(bundle, profile, model.backend, model.precision)
    else:
        try:
            backend = _open_gpu(bundle, profile, model.precision, model.engines)
        except GpuError as error:
            if model.backend == "tensorrt":
                raise UserError(f"cannot use TensorRT: {error}") from error
            log.info("not using TensorRT: %s", error)
            backend = _open_cpu(bundle, profile, "openvino", model.precision)
    log.info("model %s, %s profile: %s", bundle.model_id, profile, backend.description)
    return backend


def _open_cpu(bundle: Bundle, profile: str, name: str, precision: str | None) -> Backend:
    has_int8 = all(graph_file(network, "int8-cpu") in bundle for network in NETWORKS)
    precision = precision or ("int8" if has_int8 else "fp32")
    title, runner = CPU_RUNNERS[name]
    graphs = (bundle.read(graph_file(network, precision.replace("int8", "int8-cpu"))) for network in NETWORKS)
    description = f"{title} {precision.upper()} on the CPU, {STREAMS} frames at a time"
    return Backend(bundle, PROFILES[profile], description, *map(runner, graphs))


def _open_gpu(bundle: Bundle, profile: str, precision: str | None, folder: Path | None) -> Backend:
    cuda, long_side_px = Cuda(), PROFILES[profile].long_side_px
    if folder is None:
        folder, precision = cache_folder(bundle, cuda.name, import_tensorrt(), long_side_px), precision or "fp16"
        if not record_path(folder, precision).exists():
            _build(bundle, profile, precision)
    precision = precision or next((p for p in ("fp16", "int8", "fp32") if record_path(folder, p).exists()), "fp16")
    record, plans = read_engines(folder, precision)
    if record.model != bundle.model_id:
        raise GpuError(f"{folder}: built from model {record.model}, not {bundle.model_id}; run `emberwatch convert`")
    if record.long_side_px < long_side_px:
        raise GpuError(f"{folder}: built for smaller input; run `emberwatch convert --profile {profile}`")
    trt = import_tensorrt((record.library,))
    detector, verifier = (TensorRtRunner(trt, cuda, plans[network]) for network in NETWORKS)
    reference = _open_cpu(bundle, profile, "openvino", "fp32")
    check_engines((detector, verifier), (reference.detector, reference.verifier), long_side_px)
    description = f"{record.library} {trt.__version__} {precision.upper()} on {cuda.name}"
    return Backend(bundle, PROFILES[profile], description, detector, verifier)


def _build(bundle: Bundle, profile: str, precision: str) -> None:
    log.info("building %s engines for this GPU, once; this can take minutes", precision.upper())
    options = ["--bundle", str(bundle.folder), "--profile", profile, "--precision", precision]
    # Its report goes to stderr, because stdout is for alerts.
    if subprocess.run([sys.executable, "-m", "edge", "convert", *options], stdout=2).returncode:
        raise GpuError("`emberwatch convert` failed")
