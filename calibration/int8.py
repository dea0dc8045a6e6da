"""INT8 graphs from the ranges that real pictures produce."""

import json
from pathlib import Path

import numpy as np
import onnx
from tqdm import tqdm

from calibration.qdq import Range, quantize, scale_groups
from edge.bundle import NETWORKS, Bundle, graph_file
from edge.cameras.recordings import sample_pictures
from edge.inference.cpu import OpenVinoRunner
from edge.inference.preprocess import crop_box, shrink_crop
from edge.inference.vision import detect

MAX_PICTURES = 500
# A range covers all of this share of the pictures. Stretching it for the rarest would coarsen every other value.
COVERED_SHARE = 0.9


def ranges_file(network: str) -> str:
    return f"{network}.ranges.json"


class RangeMeter:
    """Runs a network, and notes the extremes of each tensor that will be quantized."""

    def __init__(self, graph: bytes):
        self._tensors = sorted(set().union(*scale_groups(onnx.load_from_string(graph).graph)))
        self._runner = OpenVinoRunner(graph, self._tensors)
        self._extremes: list[list[Range]] = []

    def __call__(self, images: np.ndarray) -> np.ndarray:
        outputs = self._runner.all_outputs(images)
        self._extremes.append([(values.min(), values.max()) for values in (outputs[name] for name in self._tensors)])
        return outputs[0]

    def ranges(self) -> dict[str, Range]:
        extremes = np.array(self._extremes)
        lows, highs = (
            np.quantile(extremes[..., 0], 1 - COVERED_SHARE, 0),
            np.quantile(extremes[..., 1], COVERED_SHARE, 0),
        )
        return {name: (float(low), float(high)) for name, low, high in zip(self._tensors, lows, highs, strict=True)}


def calibrate_int8(bundle: Bundle, pictures: Path, long_side_px: int) -> dict[str, bytes]:
    """The bundle's INT8 files. Ranges that it has are only widened, since a site's pictures seldom hold fire."""
    meters = {network: RangeMeter(bundle.read(graph_file(network, "fp32"))) for network in NETWORKS}
    for picture in tqdm(sample_pictures(pictures, MAX_PICTURES), "calibrating", unit=" pictures", disable=None):
        found = detect(meters["detector"], picture, long_side_px, bundle.manifest.thresholds.min_score)
        meters["verifier"]((crop_box(picture, found.boxes_xyxy[0]) if len(found) else shrink_crop(picture))[None])
    files = {}
    for network, meter in meters.items():
        ranges = meter.ranges()
        if ranges_file(network) in bundle:
            known = json.loads(bundle.read(ranges_file(network)))
            ranges = {
                name: (min(low, known[name][0]), max(high, known[name][1])) for name, (low, high) in ranges.items()
            }
        files[ranges_file(network)] = json.dumps(ranges).encode()
        model = onnx.load_from_string(bundle.read(graph_file(network, "fp32")))
        for precision in ("int8", "int8-cpu"):
            quantized = quantize(model, ranges, unsigned=precision == "int8-cpu")
            files[graph_file(network, precision)] = quantized.SerializeToString()
    return files
